"""Clips to compare, from play that seeks out novelty and knows nothing of the task's words."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from llmrl.agents.q_learning import QLearning
from llmrl.core.errors import BadInput
from llmrl.core.phrasebook import Caption, Phrasebook
from llmrl.envs.interface import World
from llmrl.presets.language.hierarchy import Guidance, GuidedAgent
from llmrl.presets.language.preset import Clip
from llmrl.trainers.gym import play
from llmrl.trainers.plan import closed

_EXPLORER = QLearning(
    learning_rate=0.3, discount=0.98, epsilon_start=1.0, epsilon_end=0.1, epsilon_decay=0.97,
    initial_value=0.0, double_q=False, replay=0, curiosity=0.0, count_bonus=0.0, ucb=0.0, bins=6,
)  # fmt: skip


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
