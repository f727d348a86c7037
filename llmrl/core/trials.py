"""A trial is one candidate on one seed. It ends in an outcome or a failure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple, Protocol

from llmrl.core.candidates import Candidate
from llmrl.core.code import tuned_source
from llmrl.core.errors import FailureKind
from llmrl.core.logged import Series, averaged
from llmrl.core.monitor import Episode
from llmrl.core.preset import Preset, Presets
from llmrl.core.type_names import SCRIPT, Section

WORST_QUARTILE = "worst_quartile_score"
MAX_TRAJECTORY = 30
VECNORMALIZE = "vecnormalize.pkl"  # in a deep agent's model file, if it normalizes
CURVE_SLICES = 20
# Seconds. After a quicker trial, a worker goes on without hearing that its result was saved.
WORTH_A_WAIT = 0.005


# State, action and reward of each step.
Trajectory = tuple[tuple[int, int, float], ...]


class CurvePoint(NamedTuple):
    """A training score, at so many steps, if those are known, and seconds into its trial."""

    step: int | None
    seconds: float
    score: float


class Moments(NamedTuple):
    """The mean and the population variance of each number in `count` observations."""

    count: int  # type: ignore[assignment]
    mean: tuple[float, ...]
    variance: tuple[float, ...]


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' observations together."""
    count = sum(part.count for part in parts)
    means, variances = [], []
    for index in range(len(parts[0].mean)):
        rows = [(part.count / count, part.mean[index], part.variance[index]) for part in parts]
        centre = math.fsum(share * mean for share, mean, _ in rows)
        means.append(centre)
        variances.append(
            math.fsum(share * (own + (mean - centre) ** 2) for share, mean, own in rows)
        )
    return Moments(count, tuple(means), tuple(variances))


@dataclass(frozen=True)
class Training:
    """`threshold` is the training score that `steps_to_threshold` waits for.

    With `steps`, training lasts that long, and `episodes` is how many of full length cover it.
    """

    episodes: int
    eval_episodes: int
    threshold: float | None = None
    steps: int | None = None

    @property
    def length(self) -> tuple[int, str]:
        """How long training lasts, and in what unit."""
        return (self.steps, "step") if self.steps else (self.episodes, "episode")


@dataclass(frozen=True)
class Limits:
    """What one trial may use before it fails, and the disk for all of a script's trials."""

    seconds: float
    memory_mb: int
    disk_mb: int = 10_240


@dataclass(frozen=True)
class Setup:
    """All that a trial needs besides its candidate and seed. The sections hold no knob values.

    A trial fails if its score or one of `needed_metrics` is not finite. Any other is left out.
    `edit` has the paths, from the project's folder, of the files that a candidate may change.
    Their code runs confined, or where it cannot be and `allow_unconfined` is set, freely.
    `test` is the command that an edit must pass, if there is one.
    """

    env: Section
    rewards: Section
    agent: Section
    training: Training
    limits: Limits
    engine: Literal["auto", "compiled", "generic"] = "auto"
    presets: Presets = ()
    trials_per_job: int | None = None
    gpus: tuple[int, ...] = ()
    needed_metrics: tuple[str, ...] = ()
    edit: tuple[str, ...] = ()
    allow_unconfined: bool = False
    test: tuple[str, ...] = ()

    def same_files(self, one: Candidate, other: Candidate) -> bool:
        """Whether the two have the same edits, and the same values of those files' constants."""
        changed = one.changes_from(other)
        return not any(
            name in self.edit or name.rpartition(":")[0] in self.edit for name in changed
        )

    def edited_files(self, candidate: Candidate) -> dict[str, str]:
        """The text of every file in `edit` for this candidate, with its tuned constants written in.

        Write each as UTF-8 bytes: it has the file's own line endings and BOM.
        """
        return {path: tuned_source(path, candidate.values) for path in self.edit}

    def logged_name(self, metric: str) -> str:
        """A script's own name for a metric. It begins with `-` if the sign is turned."""
        own = {"score": self.agent["score"], **self.agent["metrics"]} if self.is_script else {}
        return str(own.get(metric, metric))

    def with_preset(self, changed: Preset) -> "Setup":
        """With `changed` in place of the preset of its name."""
        presets = (changed if each.name == changed.name else each for each in self.presets)
        return replace(self, presets=tuple(presets))

    @property
    def is_script(self) -> bool:
        """Whether a trial is a user's command, of whose episodes nothing is known."""
        return self.agent.get("type") == SCRIPT


class Span(Protocol):
    """The part of a longer training that a trial covers. Its preset's trainer reads it."""

    @property
    def length(self) -> int:
        """In trainings of the usual length."""

    @property
    def setup_steps(self) -> int:
        """The environment steps that it takes besides."""


@dataclass(frozen=True)
class Evaluator:
    """Another script's `agent.evaluate`: its settings, and the folder that has its snapshot."""

    agent: Section
    study: Path


@dataclass(frozen=True)
class Trial:
    """`episodes` and `eval_episodes` replace the setup's. `draw` asks for the learned policy.

    `real` plays a fixed policy on the Gymnasium environment itself, whatever the engine. Compiled
    training is not affected, as it equals training in Gymnasium bit for bit. A deep agent
    saves its model in `model_file`, and so does any agent that trains a `span`.
    A script runs in `folder`, from the snapshot of the `study` in that folder. Edited code could
    derive the usual seed of the evaluation from its own, so it has another, `evaluation_seed`.
    A `tested` trial runs the setup's `test` before it trains. An `evaluator` scores in place of
    the script's own.
    """

    candidate: Candidate
    seed: int
    episodes: int | None = None
    eval_episodes: int | None = None
    draw: bool = False
    real: bool = False
    model_file: Path | None = None
    span: Span | None = None
    folder: Path | None = None
    study: Path | None = None
    evaluation_seed: int | None = None
    tested: bool = False
    evaluator: Evaluator | None = None

    @property
    def key(self) -> str:
        """Names the trial within its study. Only a length that is not the setup's is spelt out."""
        length = f"-e{self.episodes}" if self.episodes else ""
        length += f"-x{self.span.length}" if self.span else ""
        return f"{self.candidate.id}-{self.seed}{length}"


@dataclass(frozen=True)
class Outcome:
    """A finished trial.

    `metrics` and `curve` are true: they use the environment's own reward, whatever `rewards` says.
    `curve` is the mean score in equal slices of training, and `terms` is the mean total per
    episode of each training reward term in a few such slices. `training_reward` is the final
    policy's return under `rewards`. `env_steps` counts training and evaluation.

    A linear policy has `observations`, the ones it acted on. A table has `trajectory`, the first
    `MAX_TRAJECTORY` steps of its first episode. A segment that left a checkpoint has `episodes`.
    With a phrasebook, `behaviour` says how often each clause held in evaluation, and `visited`
    does so for a guided agent's training. A script's `source` says where its score was read.
    A script or a deep agent has `logged`, the other series of its training. A script's `curve`
    is whatever its training logged, and need not be in the score's units.
    """

    metrics: Mapping[str, float]
    env_steps: int
    curve: tuple[float, ...] = ()
    training_reward: float = 0.0
    terms: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    drawing: str = ""
    observations: Moments | None = None
    trajectory: Trajectory = ()
    episodes: tuple[Episode, ...] = field(default=(), compare=False)
    behaviour: Mapping[str, float] = field(default_factory=dict)
    visited: Mapping[str, float] = field(default_factory=dict)
    source: str = field(default="", compare=False)
    logged: Series = field(default_factory=dict, compare=False)
    test_seconds: float = field(default=0.0, compare=False)  # that agent.test took before it


@dataclass(frozen=True)
class Failure:
    """`message` says why, and ends with the traceback if there is one."""

    kind: FailureKind
    message: str


Result = Outcome | Failure


@dataclass(frozen=True)
class Measurement:
    """One candidate's outcomes averaged over seeds. Each `spread` is a standard deviation.

    `observations` pools those of every seed, and `trajectory` is the first seed's.
    """

    seeds: int
    metrics: Mapping[str, float]
    spread: Mapping[str, float]
    curve: tuple[float, ...] = ()
    curve_spread: tuple[float, ...] = ()
    training_reward: float = 0.0
    terms: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    observations: Moments | None = None
    trajectory: Trajectory = ()
    behaviour: Mapping[str, float] = field(default_factory=dict)
    visited: Mapping[str, float] = field(default_factory=dict)
    logged: Series = field(default_factory=dict, compare=False)


def summarize(outcomes: Sequence[Outcome]) -> Measurement:
    """Average outcomes, and add the mean score of the worst quarter of the seeds."""
    # A mean over only the seeds that have a metric would be biased.
    names = [name for name in outcomes[0].metrics if all(name in o.metrics for o in outcomes)]

    def across(statistic: Callable[[Sequence[float]], float]) -> dict[str, float]:
        return {name: statistic([o.metrics[name] for o in outcomes]) for name in names}

    metrics = across(fmean)
    scores = sorted(outcome.metrics["score"] for outcome in outcomes)
    metrics[WORST_QUARTILE] = fmean(scores[: math.ceil(len(scores) / 4)])
    points = list(
        zip(*(outcome.curve for outcome in outcomes), strict=False)
    )  # a script's may be empty
    terms = {}
    for name in dict.fromkeys(name for outcome in outcomes for name in outcome.terms):
        paid = [outcome.terms[name] for outcome in outcomes if name in outcome.terms]
        terms[name] = tuple(math.fsum(part) / len(outcomes) for part in zip(*paid, strict=True))
    seen = [outcome.observations for outcome in outcomes if outcome.observations]
    return Measurement(
        seeds=len(outcomes),
        metrics=metrics,
        spread=across(_spread),
        curve=tuple(map(fmean, points)),
        curve_spread=tuple(map(_spread, points)),
        training_reward=fmean([outcome.training_reward for outcome in outcomes]),
        terms=terms,
        observations=pooled(seen) if seen else None,
        trajectory=outcomes[0].trajectory,
        behaviour=_mean_shares([outcome.behaviour for outcome in outcomes]),
        visited=_mean_shares([outcome.visited for outcome in outcomes]),
        logged=averaged([outcome.logged for outcome in outcomes]),
    )


def _mean_shares(shares: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: float(f"{fmean([each[name] for each in shares]):.3g}") for name in shares[0]}


def _spread(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1))
