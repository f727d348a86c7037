"""Clips from play that seeks out novelty, and which two of them to compare next."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

import numpy as np

from llmrl.agents.q_learning import QLearning
from llmrl.core.arrays import Floats
from llmrl.core.errors import BadInput
from llmrl.envs.interface import World
from llmrl.presets.language.hierarchy import Guidance, GuidedAgent
from llmrl.presets.language.phrasebook import Caption, Phrasebook
from llmrl.presets.language.preset import Clip, Comparison
from llmrl.trainers.gym import play
from llmrl.trainers.plan import closed

_EXPLORER = QLearning(
    learning_rate=0.3, discount=0.98, epsilon_start=1.0, epsilon_end=0.1, epsilon_decay=0.97,
    initial_value=0.0, double_q=False, replay=0, curiosity=0.0, count_bonus=0.0, ucb=0.0, bins=6,
)  # fmt: skip

MOST_CLIPS = 300
_CHALLENGE_EVERY = 3


def gather_clips(
    world: World, book: Phrasebook, steps: int, length: int, most: int, seed: int
) -> list[Clip]:
    """Up to `most` different clips of `length` steps. One that ends early repeats its ending.

    Steady clips come first, as they make the plainest questions, but every clause seen has a clip.
    """
    found: dict[frozenset[tuple[int, int]], tuple[Caption, ...]] = {}
    window: list[Caption] = []
    for caption, ended, cut in islice(_captions(world, book, seed), steps):
        window = [*window, caption][-length:]
        tails = range(length) if ended else range(1)
        for clip in ((*window, *[caption] * tail)[-length:] for tail in tails):
            if len(clip) == length:
                counts = Counter(place for step in clip for place in step)
                found.setdefault(frozenset(counts.items()), clip)
        window = [] if ended or cut else window
    clips = list(found.values())
    clips = [clips[place] for place in np.random.default_rng(seed).permutation(len(clips))]
    clips.sort(key=lambda clip: len(set(clip)))
    first = {place: clip for clip in reversed(clips) for step in clip for place in step}
    steady = [clip for clip in clips if len(set(clip)) == 1]
    chosen = list(dict.fromkeys([*first.values(), *steady, *clips]))[:most]
    return [tuple(map(book.words, clip)) for clip in chosen]


def _captions(world: World, book: Phrasebook, seed: int) -> Iterator[tuple[Caption, bool, bool]]:
    with closed(world.make()) as env:
        env.action_space.seed(seed)
        try:
            spaces = env.observation_space, env.action_space
            agent = GuidedAgent(_EXPLORER, Guidance(book, (), frozenset(), 1.0, 0.1), *spaces, seed)
        except BadInput:  # no table can hold this environment
            agent = None
        act = agent.act if agent else lambda _: env.action_space.sample()
        for episode in count():
            for step, cut in play(env, act, None if episode else seed):
                seen, action, reached, reward, _, ended = step
                if agent:
                    agent.observe(seen, action, reward, reached, ended, cut)
                yield book.caption(action, reached, ended), ended, cut


class Pairs:
    """Every question that these clips allow. Two pairs that differ alike are one question.

    With `most_apart`, two ongoing clips may each have only so many clauses that the other lacks.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        clauses: Sequence[str],
        endings: Sequence[str] = (),
        most_apart: int | None = None,
    ) -> None:
        self._clips, self._clauses = clips, clauses
        self._shares = np.array([self._row(clip) for clip in clips]).reshape(-1, len(clauses))
        ended = self._shares[:, [clauses.index(ending) for ending in endings]]
        self._ongoing, self._endings = ~ended.any(axis=1), np.nonzero(ended == 1)[0].tolist()
        self._first, self._second = np.triu_indices(len(clips), 1)
        apart = self._shares[self._first] - self._shares[self._second]
        # Random numbers name a question, and its sign the order, in one product.
        self._code = np.random.RandomState(0).uniform(1, 1000, len(clauses))
        self._questions = self._question(apart)
        # The shorter side counts most, or an ending would never be set against an ordinary step.
        sides = np.sort([(apart > 0).sum(axis=1), (apart < 0).sum(axis=1)], axis=0)
        self._words = np.maximum(sides[0] + sides[1] / 10, 1)
        whole = np.isin(self._first, self._endings) | np.isin(self._second, self._endings)
        self._allowed = (sides[1] <= (most_apart or len(clauses))) | (whole & (sides[0] <= 1))

    def next(
        self, scores: Floats, asked: Sequence[Comparison], rng: np.random.Generator
    ) -> tuple[Clip, Clip] | None:
        """None if nothing is left to ask. `scores` has each member's for each clause.

        An ensemble picks the pair that its members dispute most, for the fewest words. A lone
        model picks at random, and favours short questions too. An agent makes the most of any error
        about an ending or about the best clip, so those are challenged in turn, disputed or not.
        """
        known = [self._question(self._row(each.a) - self._row(each.b)) for each in asked]
        fresh = self._allowed & ~np.isin(self._questions, np.array([0.0, *known]))
        if not fresh.any():
            return None
        totals = self._shares @ scores.T
        if len(scores) > 1:
            margins = totals[self._first] - totals[self._second]
            worth = np.tanh(margins / 2).var(axis=1) / np.sqrt(self._words)
        else:
            worth = rng.random(len(fresh)) / self._words
        turn, place = divmod(len(asked), _CHALLENGE_EVERY)
        if place == _CHALLENGE_EVERY - 1:
            best = np.where(self._ongoing, totals.mean(axis=1).round(3), -np.inf).argmax()
            subjects: list[int] = [*map(int, self._endings), int(best)]
            subject = subjects[turn % len(subjects)]
            rival = self._first + self._second - subject
            challenges = fresh & ((self._first == subject) | (self._second == subject))
            if subject != best:
                challenges[challenges] = np.asarray(self._ongoing)[rival[challenges]]
            fresh = challenges if challenges.any() else fresh
        # Rounded, so that another processor's last digits choose the same pair.
        pick = rng.choice(np.flatnonzero(fresh & (worth.round(2) == worth[fresh].round(2).max())))
        return self._clips[self._first[pick]], self._clips[self._second[pick]]

    def _row(self, clip: Clip) -> Floats:
        return np.array([sum(c in step for step in clip) / len(clip) for c in self._clauses])

    def _question(self, apart: Floats) -> Floats:
        named: Floats = np.abs(apart @ self._code).round(6)
        return named


def contrast(clip: Clip, other: Clip, choose: Callable[[list[str]], list[str]] = list) -> str:
    """What the clip has more of than the other, or those clauses of it that `choose` keeps."""

    def share(of: Clip, clause: str) -> float:
        return sum(clause in step for step in of) / len(of)

    clauses = dict.fromkeys(clause for step in clip for clause in step)
    leads = {clause: share(clip, clause) - share(other, clause) for clause in clauses}
    shown = choose([clause for clause, lead in leads.items() if lead > 0])
    return ", ".join(clause if leads[clause] == 1 else f"{clause} more often" for clause in shown)
