"""What a study aims at, and what it concludes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Failure, Measurement

Goal = Literal["maximize", "minimize"]
# The last three are a race's, which judges only its finalist.
VerdictKind = Literal[
    "accepted", "rejected", "inconclusive", "invalid", "untried", "stopped", "explored"
]
Flag = Literal["no_effect", "reward_hacking", "guardrail"]

# The note of a contribution that is the sealed test's own gain, and so needed no trial.
ONLY_CHANGE = "the only change"


@dataclass(frozen=True)
class Objective:
    metric: str
    goal: Goal

    @property
    def sign(self) -> float:
        """Multiplies a change in the metric so that better is positive."""
        return 1.0 if self.goal == "maximize" else -1.0


@dataclass(frozen=True)
class Guardrail(Objective):
    """A metric that may worsen by `margin` against the incumbent, `limit` against the baseline."""

    margin: float
    limit: float


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Screened:
    """What became of one variant.

    `gain` is over the incumbent on the screen's seeds, with better always positive. It is noisy
    and picked for being high, so it guides the search and is never a claim.
    """

    verdict: VerdictKind
    reason: str
    measurement: Measurement | None = None
    gain: float | None = None
    failure: Failure | None = None
    flags: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """A cycle's conclusion. `variants` is in the order of the proposal's patches.

    `nominee` indexes the variant that went to confirmation. `gain` and `confirmed` come from its
    fresh seeds. `incumbent` is the incumbent on the screen's seeds. `rollback` means that the
    incumbent itself failed on a seed, and gives way to the one before it. Under a periodic gate,
    `leader` indexes a variant that is the best seen so far.
    """

    kind: VerdictKind
    reason: str
    variants: tuple[Screened, ...] = ()
    incumbent: Measurement | None = None
    nominee: int | None = None
    gain: Interval | None = None
    confirmed: Measurement | None = None
    rollback: bool = False
    leader: int | None = None


@dataclass(frozen=True)
class Finalist:
    """The search's winner, where the sealed test measured it worse than the baseline."""

    candidate: Candidate
    measurement: Measurement
    gain: Interval


@dataclass(frozen=True)
class SealedTest:
    """The study's claim: baseline against best on seeds that nothing else has used.

    `gain` is a 95% interval with better positive. `drawings` has the keys baseline and best where
    the environment can draw a policy. `note` says why the incumbent lost its place, if it did.
    Where each side trained for a number of `segments`, `warm_start` is what both began from.
    With a `finalist`, the best is the baseline. A race's later tests have a higher `confidence`. It
    also gives the `smallest_gain` that its test could prove, and the `further_trainings` that would
    settle an open result.
    """

    after_cycle: int
    best_id: str
    baseline: Measurement
    best: Measurement
    gain: Interval
    drawings: Mapping[str, str] = field(default_factory=dict)
    note: str = ""
    segments: int = 1
    warm_start: Measurement | None = None
    finalist: Finalist | None = None
    confidence: float = 0.95
    smallest_gain: float | None = None
    further_trainings: int | None = None

    @property
    def tested(self) -> Measurement:
        """What the search chose. Unlike `best`, it was not picked by these seeds."""
        return self.finalist.measurement if self.finalist else self.best

    @property
    def tested_gain(self) -> Interval:
        return self.finalist.gain if self.finalist else self.gain

    @property
    def verdict(self) -> VerdictKind:
        """On what the search chose."""
        if self.note or self.tested_gain.high < 0:
            return "rejected"
        return "accepted" if self.tested_gain.low > 0 else "inconclusive"


@dataclass(frozen=True)
class Contribution:
    """What the best candidate loses when one knob goes back to its baseline value.

    `share` is that loss over the whole gain. It passes 1 where the other changes do harm without
    this one, so only summary.json has it.
    Where the knob cannot go back alone, `loss` is None and `note` says why.
    """

    knob: str
    loss: Interval | None
    share: float | None = None
    note: str = ""
