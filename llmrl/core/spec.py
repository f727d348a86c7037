"""A study's resolved settings: plain data, written once, and all that resuming needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from llmrl.core.budget import Budget
from llmrl.core.candidates import Candidate
from llmrl.core.earlier import EarlierRuns
from llmrl.core.knobs import Knob
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.seeds import Seeds
from llmrl.core.trials import Setup
from llmrl.core.type_names import Section
from llmrl.core.verdicts import Guardrail, Objective

RACE = "llmrl.search.race.gate:RaceGate"
SIDE_FOLDERS = ("sides/a", "sides/b")


@dataclass(frozen=True)
class Problem:
    """What a setup turns out to be, found without training.

    `metrics` maps every metric of an outcome to its meaning. `signals` does so for the signals
    that the environment declares. `step_limit` bounds an episode, and so a trial's steps.
    `optimum` is the best possible score, where it is known. `isolation` names what confines
    code knobs, where there are any. `layout` is a grid's map, with rows split by `/`.
    `documentation` is what a Gymnasium environment says of its spaces and rewards.
    """

    metrics: Mapping[str, str]
    signals: Mapping[str, str]
    observation_space: str
    action_space: str
    step_limit: int
    engine: str
    optimum: float | None = None
    isolation: str | None = None
    layout: str = ""
    documentation: str = ""


@dataclass(frozen=True)
class Tracking:
    """`uri` is None when MLflow is switched off."""

    uri: str | None
    experiment: str


@dataclass(frozen=True)
class SnapshotRules:
    """Patterns from the project's folder, for files that the snapshot would judge wrongly."""

    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sides:
    """What `llmrl ab` compares, as the user named them. A is the baseline, and the rest is B's.

    `files` differ between them. `scored_by` is `a` if A's files and evaluation score both, `each`
    if each has its own, and `shared` if those do not differ.
    """

    a: str
    b: str
    setup: Setup
    candidate: Candidate
    files: tuple[str, ...] = ()
    scored_by: Literal["shared", "a", "each"] = "shared"


@dataclass(frozen=True)
class Spec:
    """`choices` maps each config group to its option. `model` is None if none is asked.

    `prompts` are the user's own templates, and `files` has a hash of each file of their code that
    the study names. `edited` has the text of each file of agent.edit as the project had it, and
    `shown` that of each file of agent.show, with keys masked. `env_sources` are likewise the other
    files of the user's own environment, for the full prompt.
    """

    study_id: str
    overrides: tuple[str, ...]
    choices: Mapping[str, str]
    seed: int
    lineage: str
    task: str
    notes: tuple[str, ...]
    setup: Setup
    problem: Problem
    knobs: tuple[Knob, ...]
    tune: tuple[str, ...]
    baseline: Candidate
    variants: int
    proposer: Section
    llm: Section | None
    model: str | None
    gate: Section
    objective: Objective
    guardrails: tuple[Guardrail, ...]
    test_seeds: int
    ablation_seeds: int
    budget: Budget
    tracking: Tracking
    patch_limits: PatchLimits = NO_LIMITS
    prompts: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    cap_is_explicit: bool = False  # the user capped the model's cost, or chose not to
    snapshot: SnapshotRules = SnapshotRules()
    earlier: tuple[EarlierRuns, ...] = ()
    edited: Mapping[str, str] = field(default_factory=dict)
    shown: Mapping[str, str] = field(default_factory=dict)
    sides: Sides | None = None
    env_sources: Mapping[str, str] = field(default_factory=dict)
    objective_bounds: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        """A trial sees only the setup, which so learns what the verdicts will read."""
        read = {*self.setup.needed_metrics, *(a.metric for a in (self.objective, *self.guardrails))}
        needed = tuple(name for name in self.problem.metrics if name in read)
        object.__setattr__(self, "setup", replace(self.setup, needed_metrics=needed))

    @property
    def seeds(self) -> Seeds:
        return Seeds(self.seed, self.lineage)

    @property
    def is_race(self) -> bool:
        """Whether variants are explored as workers come free, and only the finalist is proven."""
        return self.gate.get("type") == RACE

    def test_length(self, budget: Budget) -> int:
        """How many times a sealed trial's training is that of a trial in the search."""
        return max((preset.test_length(budget) for preset in self.setup.presets), default=1)

    def test_trials(self, budget: Budget) -> int:
        """What one side of the sealed test can cost, in trials of the search."""
        references = sum(preset.reference_trials for preset in self.setup.presets)
        return self.test_seeds * (self.test_length(budget) + references)

    @property
    def setup_steps(self) -> int:
        """The most environment steps before the baseline."""
        presets, each = self.setup.presets, self.steps_per_trial
        return sum(preset.setup_steps + preset.reference_trials * each for preset in presets)

    @property
    def is_search(self) -> bool:
        """Otherwise a preset's driver runs it, in one process with the rest of its sweep."""
        return not any(preset.has("driver") for preset in self.setup.presets)

    @property
    def counts_steps(self) -> bool:
        """A script's are known only if it is given training.steps."""
        return not self.setup.is_script or self.setup.training.steps is not None

    @property
    def is_self_reported(self) -> bool:
        """Whether the program that trains also gives the score."""
        return self.setup.is_script and not self.setup.agent["evaluate"]

    @property
    def episodes_per_trial(self) -> int:
        return self.setup.training.episodes + self.setup.training.eval_episodes

    @property
    def steps_per_trial(self) -> int:
        """The most environment steps that one trial can take."""
        training = self.setup.training
        return (training.episodes + training.eval_episodes) * self.problem.step_limit
