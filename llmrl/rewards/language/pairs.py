"""Choosing which two clips to ask about next."""

from collections.abc import Sequence

import numpy as np

from llmrl.core.language import Clip, Comparison
from llmrl.envs.table import Floats

MOST_CLIPS = 300
_CHALLENGE_EVERY = 3


class Pairs:
    """Every question that these clips allow. Two pairs that differ alike are one question."""

    def __init__(self, clips: Sequence[Clip], clauses: Sequence[str]) -> None:
        self._clips, self._clauses = clips, clauses
        self._shares = np.array([self._row(clip) for clip in clips]).reshape(-1, len(clauses))
        self._first, self._second = np.triu_indices(len(clips), 1)
        self._apart = (self._shares[self._first] - self._shares[self._second]).astype(np.float32)
        # Random numbers name a question, and its sign the order, in one product.
        self._code = np.random.RandomState(0).uniform(1, 1000, len(clauses))
        self._questions = self._question(self._shares[self._first] - self._shares[self._second])
        self._words = np.maximum(np.count_nonzero(self._apart, axis=1), 1)

    def next(
        self, scores: Floats, asked: Sequence[Comparison], rng: np.random.Generator
    ) -> tuple[Clip, Clip] | None:
        """None if nothing is left to ask. `scores` has each member's for each clause.

        An ensemble picks the pair that its members dispute most, for the fewest words. An agent
        seeks out what scores best, so that clip is challenged regularly. A lone model picks at
        random, and favours short questions too.
        """
        known = [self._question(self._row(each.a) - self._row(each.b)) for each in asked]
        fresh = ~np.isin(self._questions, np.array([0.0, *known]))
        if not fresh.any():
            return None
        totals = self._shares @ scores.T
        if len(scores) > 1:
            margins = totals[self._first] - totals[self._second]
            worth = np.tanh(margins / 2).var(axis=1) / np.sqrt(self._words)
        else:
            worth = rng.random(len(fresh)) / self._words
        if len(scores) > 1 and len(asked) % _CHALLENGE_EVERY == _CHALLENGE_EVERY - 1:
            best = int(totals.mean(axis=1).round(3).argmax())
            challenges = fresh & ((self._first == best) | (self._second == best))
            fresh = challenges if challenges.any() else fresh
        # Rounded, so that another processor's last digits choose the same pair.
        pick = rng.choice(np.flatnonzero(fresh & (worth.round(2) == worth[fresh].round(2).max())))
        return self._clips[self._first[pick]], self._clips[self._second[pick]]

    def _row(self, clip: Clip) -> Floats:
        return np.array([sum(c in step for step in clip) / len(clip) for c in self._clauses])

    def _question(self, apart: Floats) -> Floats:
        named: Floats = np.abs(apart @ self._code).round(6)
        return named


def contrast(clip: Clip, other: Clip) -> str:
    """What the clip has more of than the other. A small model is misled by what they share."""

    def share(of: Clip, clause: str) -> float:
        return sum(clause in step for step in of) / len(of)

    clauses = dict.fromkeys(clause for step in clip for clause in step)
    leads = {clause: share(clip, clause) - share(other, clause) for clause in clauses}
    return ", ".join(
        clause if lead == 1 else f"{clause} more often"
        for clause, lead in leads.items()
        if lead > 0
    )
