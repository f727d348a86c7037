"""What a proposer may know. No test result has a place here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.events import Commented
from llmrl.core.language import Language
from llmrl.core.record import Cycle
from llmrl.core.segments import Segment
from llmrl.core.space import Space
from llmrl.core.spec import Problem
from llmrl.core.trials import Measurement, Training
from llmrl.core.verdicts import Guardrail, Objective

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Evidence:
    """`cycle` is the one being proposed, from 1. `notes` are the user's own words.

    `measurement` is the incumbent's latest. The budget is left out so that raising it on resume
    does not change a prompt. `segment` is the one just trained, where training is in segments.
    """

    task: str
    notes: tuple[str, ...]
    problem: Problem
    training: Training
    objective: Objective
    guardrails: tuple[Guardrail, ...]
    space: Space
    cycle: int
    baseline: Candidate
    baseline_measurement: Measurement
    incumbent: Candidate
    measurement: Measurement
    history: Sequence[Cycle]
    warmup: Sequence[tuple[Candidate, float]] = ()
    comments: Sequence[Commented] = ()
    segment: Segment | None = None
    language: Language | None = None


class Proposer(Protocol):
    """A function of the evidence: it keeps no state and runs no trial.

    A proposer that asks a model has a dataclass field named `llm`, which gets a `Conversation`.
    """

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        """Up to `n` distinct patches to the incumbent, or a stop."""
