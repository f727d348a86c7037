"""Prompted policy search: the model writes every vector, from the scores of earlier ones."""

from bisect import insort
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.errors import BadValue
from llmrl.core.evidence import Evidence
from llmrl.core.record import Cycle
from llmrl.core.trials import Measurement
from llmrl.keys.redaction import redact
from llmrl.llm.interface import Question
from llmrl.presets.policy_search.prompting import Answer, Brief, Entry, question
from llmrl.presets.policy_search.state import ScreensState
from llmrl.presets.policy_search.vectors import (
    HistoryCache,
    Vector,
    VectorProposer,
    candidate_of,
    patch_to,
    random_vector,
    vector_of,
)
from llmrl.proposers.sampler import at_least
from llmrl.storage.files import read_text

if TYPE_CHECKING:
    from numpy.random import Generator

    from llmrl.llm.conversation import Conversation

_MOST_WARMUP = 10_000


@dataclass(frozen=True)
class PolicySearch(VectorProposer):
    """`props` shows the model numbers only. `props_plus` describes the task too."""

    mode: Literal["props", "props_plus"]
    best: int
    latest: int
    explain: bool
    warmup: int | None
    optimum: float | None
    step_size: float | None
    description: str | None
    feedback_interval: int
    include_feedback_with_params: bool
    feedback_file: Path | None
    comments: list[str]
    llm: "Conversation | None" = None

    def __post_init__(self) -> None:
        at_least(self, best=0, latest=0, feedback_interval=0)
        if not 0 <= (self.warmup or 0) <= _MOST_WARMUP:
            raise BadValue(f"proposer.warmup={self.warmup} must be 0 to {_MOST_WARMUP:,}.")
        if self.step_size is not None and self.step_size <= 0:
            raise BadValue(f"proposer.step_size={self.step_size} must be above 0, or null.")
        if (self.feedback_file or self.comments) and not self.feedback_interval:
            raise BadValue(
                "Comments are given, but they are never asked for.",
                "Add proposer.feedback_interval=5, or another number of cycles.",
            )

    def embedded(self) -> dict[str, object]:
        """The file's lines, so that resuming does not need the file."""
        if self.feedback_file is None:
            return {}
        text = read_text(Path(self.feedback_file), "proposer.feedback_file")
        return {"comments": [*self.comments, *redact(text).splitlines()]}

    def calls(self, cycles: int) -> int:
        return cycles

    def sample_question(self, evidence: Evidence, n: int) -> Question[Answer]:
        return self._question(evidence, seed=0)

    def warm_up(self, evidence: Evidence, rng: "Generator") -> list[Candidate]:
        vectors = dict.fromkeys(random_vector(evidence, rng) for _ in range(self.warmup or 0))
        vectors.pop(vector_of(evidence.baseline), None)
        return [candidate_of(evidence, vector) for vector in vectors]

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        assert self.llm is not None
        vector, explanation = self.llm.ask(self._question(evidence, int(rng.integers(2**31))))
        return Proposal((patch_to(evidence, vector, explanation, "llm"),), explanation)

    def _question(self, evidence: Evidence, seed: int) -> Question[Answer]:
        seen = self._cache.catch_up(
            evidence.history, lambda: _Seen(evidence, self.best, self.latest)
        )
        brief = Brief(
            (self.description or evidence.task) if self.mode == "props_plus" else None,
            self.optimum,
            self.step_size,
            self.explain,
            self.include_feedback_with_params,
        )
        # A vector is shown once, except that the very latest is always there.
        latest = [e for e in seen.latest if e not in seen.best or e is seen.latest[-1]]
        return question(evidence, brief, seen.best, latest, seen.tried, seed)

    @cached_property
    def _cache(self) -> "HistoryCache[_Seen]":
        return HistoryCache()


class _Seen:
    """Every vector tried, None where it failed, with the best and the latest of them."""

    def __init__(self, evidence: Evidence, best: int, latest: int) -> None:
        self.tried: dict[Vector, Entry | None] = {}
        self.best: list[Entry] = []
        self.latest: deque[Entry] = deque(maxlen=latest)
        self._aim, self._most = evidence.objective, best
        self._measured(evidence.baseline, evidence.baseline_measurement)
        for candidate, score in evidence.extra(ScreensState).warmup or ():
            self._add(Entry(vector_of(candidate), score))

    def read(self, cycle: Cycle) -> None:
        for patch, result in zip(cycle.proposal.patches, cycle.verdict.variants, strict=True):
            self._measured(patch.candidate, result.measurement)

    def _measured(self, candidate: Candidate, found: Measurement | None) -> None:
        if found is None:
            self.tried[vector_of(candidate)] = None
        else:
            score = found.metrics[self._aim.metric]
            self._add(Entry(vector_of(candidate), score, found.trajectory))

    def _add(self, entry: Entry) -> None:
        self.tried[entry.vector] = entry
        self.latest.append(entry)
        insort(self.best, entry, key=lambda other: -self._aim.sign * other.score)
        del self.best[self._most :]
