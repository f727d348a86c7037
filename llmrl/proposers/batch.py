"""No variant repeats the current best, another of its cycle, or one that was rejected or invalid.

An inconclusive one may be tried again. A sampler that finds nothing new stops the study.
"""

from collections.abc import Callable, Mapping

from llmrl.core.candidates import Patch, Proposal
from llmrl.core.errors import BadValue
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Value

# Draws in a row that find nothing new before a sampler gives up.
PATIENCE = 300


class Repeat(BadValue):
    """A variant is allowed, but trying it would teach nothing."""


class Batch:
    """Up to `size` new variants of the incumbent. An inconclusive one may be tried again."""

    def __init__(self, evidence: Evidence, size: int) -> None:
        self.patches: list[Patch] = []
        self._evidence = evidence
        self._size = size
        self._taken = {
            patch.candidate.id: f"It was already tried in cycle {cycle.number}: {result.verdict}."
            for cycle in evidence.history
            for patch, result in zip(cycle.proposal.patches, cycle.verdict.variants, strict=False)
            if result.verdict not in ("accepted", "inconclusive")
        }
        for cycle in evidence.history:
            if cycle.verdict.rollback:
                self._taken[cycle.parent.id] = f"It failed in cycle {cycle.number}."

    @property
    def full(self) -> bool:
        return len(self.patches) >= self._size

    def add(
        self, changes: Mapping[str, object], *, explanation: str, author: str, advice: str = ""
    ) -> None:
        """Raises `Repeat` for a variant that is not new, `BadValue` for one that is not allowed."""
        incumbent, space = self._evidence.incumbent, self._evidence.space
        knobs = space.tunable(incumbent)
        values = {n: knobs[n].check(v) if n in knobs else v for n, v in changes.items()}
        moved = [n for n, v in values.items() if n not in knobs or v != incumbent.values[n]]
        if not moved:
            raise Repeat("It changes nothing: every value equals the current one.")
        if set(moved) <= knobs.keys() & space.inactive(incumbent.values):
            raise Repeat(
                f"It changes nothing: {moved[0]} matters only when {knobs[moved[0]].when}."
            )
        patch = space.patch(
            incumbent, changes, explanation=explanation, author=author, advice=advice
        )
        if patch.candidate.id in self._taken:
            raise Repeat(self._taken[patch.candidate.id])
        self._taken[patch.candidate.id] = "It is the same as another variant in this reply."
        self.patches.append(patch)

    def draw(
        self,
        sample: Callable[[], Mapping[str, Value]],
        *,
        explanation: str,
        author: str,
        advice: str = "",
        tries: int = PATIENCE,
    ) -> bool:
        """Sample until a variant is new and allowed. False if none was."""
        space, current = self._evidence.space, self._evidence.incumbent.values
        for _ in range(tries):
            try:
                drawn = sample()
                values = space.nudged({**current, **drawn})
                changes = {n: v for n, v in values.items() if n in drawn or v != current[n]}
                self.add(changes, explanation=explanation, author=author, advice=advice)
            except BadValue:
                continue
            return True
        return False

    def proposal(self, explanation: str, memo: Mapping[str, object] | None = None) -> Proposal:
        """The variants, or a stop if there are none."""
        if not self.patches:
            return Proposal(stop=True, explanation="No allowed setting is left to try.")
        return Proposal(tuple(self.patches), explanation, memo=memo or {})
