"""A task in words, and what models have said of it, as plain data. No trial needs a model."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal

from llmrl.core.learning import Observer
from llmrl.core.preset import Preset
from llmrl.presets.language.phrasebook import Caption, Phrasebook

JUDGED = "judged_score"
UNFAMILIAR = "unfamiliar_rate"
MEANINGS = {
    JUDGED: "How well the reward model thinks that the task is done, from about -1 to 1.",
    UNFAMILIAR: "The share of evaluation time in situations that the reward model never compared.",
}
MODEL_FILE, COMPARISONS_FILE = "reward_model.json", "comparisons.jsonl"
# Standard deviations of the ensemble that the judge takes off. No knob changes it.
JUDGE_CAUTION = 0.5
# The share of the prior's width that is left to the clause furthest in meaning from the task.
MIN_RELEVANCE = 0.15

# A short stretch of an episode: the clauses of each of its steps.
Clip = tuple[tuple[str, ...], ...]
Preferred = Literal["a", "b", "tie", "skipped"]


@dataclass(frozen=True)
class Comparison:
    """Which clip does the task better. `source` says who or what gave that label."""

    task: str
    a: Clip
    b: Clip
    preferred: Preferred
    source: str = "unknown"


@dataclass(frozen=True)
class Fit:
    """`held_out_accuracy` is over the `decisive` comparisons, and None if those are too few."""

    comparisons: int = 0
    decisive: int = 0
    held_out_accuracy: float | None = None
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scores:
    """What each member of a reward model makes of each clause, for one task.

    An average step scores 0, and the best or the worst 1 in size. `unfamiliar` clauses are far
    from all that was compared.
    """

    members: tuple[tuple[float, ...], ...]
    unfamiliar: tuple[int, ...] = ()

    def value(self, caption: Caption, caution: float) -> float:
        """The mean less `caution` standard deviations. The unfamiliar is never above average."""
        totals = [math.fsum(member[place] for place in caption) for member in self.members]
        mean = math.fsum(totals) / len(totals)
        spread = math.sqrt(math.fsum((total - mean) ** 2 for total in totals) / len(totals))
        value = mean - caution * spread
        return min(value, 0.0) if self.doubts(caption) else value

    def doubts(self, caption: Caption) -> bool:
        return any(place in self.unfamiliar for place in caption)


@dataclass(frozen=True)
class Skill:
    """A named way to make the clause `subgoal` true.

    `policy` maps states to actions, by their numbers in the agent's table, and fits the
    environment whose fingerprint is `env`, or any if that is empty.
    """

    name: str
    subgoal: str
    policy: Mapping[int, int] = field(default_factory=dict)
    env: str = ""
    uses: int = 0
    successes: int = 0

    @property
    def success_rate(self) -> float | None:
        return self.successes / self.uses if self.uses else None


@dataclass(frozen=True)
class Version:
    """An easier form of the training environment: `settings` replace those of `env`."""

    meaning: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Teaching:
    """The settings under `language` that say where the reward model and the skills come from.

    `labels` is `llm`, `person` or a file, and None if no model is trained. `saved` is a model
    that is used as it is.
    """

    encoder: str
    model_type: str
    labels: str | None
    comparisons: int
    clip_steps: int
    gather_steps: int
    clauses_shown: int | None
    saved: str | None = None
    library: str | None = None
    min_relevance: float = MIN_RELEVANCE

    @property
    def asks(self) -> bool:
        """Whether clips are gathered, to be shown to a model or a person."""
        return self.labels in ("llm", "person")


@dataclass(frozen=True)
class Language(Preset):
    """All that a trial knows of the words. With `judged`, it reports the judge's score.

    With `optimistic`, the best ordinary step is paid 0, and otherwise the average one is.
    `scores` and the library's `skills` are filled in once, before the baseline.
    """

    phrasebook: Phrasebook
    teaching: Teaching
    versions: Mapping[str, Version] = field(default_factory=dict)
    judged: bool = False
    optimistic: bool = True
    scores: Scores | None = None
    skills: tuple[Skill, ...] = ()
    only_liked_subgoals: bool = False

    name = "language"
    hooks: ClassVar[Mapping[str, str]] = {
        "reader": "settings:LanguageReader",
        "state": "state:LanguageState",
        "callback": "callback:TeachingCallback",
        "views": "views:LanguageViews",
    }
    supplied = ("task_language",)
    setup_activity = "collecting trajectories"

    def method(self) -> Mapping[str, Mapping[str, Any]]:
        return {"language": asdict(self.teaching)}

    @property
    def subgoals(self) -> tuple[str, ...]:
        """The clauses from which the guide may choose a skill's subgoal."""
        book, scores = self.phrasebook, self.scores
        if not (self.only_liked_subgoals and scores):
            return book.situations
        liked = (c for c in book.situations if scores.value((book.clauses.index(c),), 0) > 0)
        return tuple(liked) or book.situations

    @property
    def setup_calls(self) -> int:
        """Each pair of clips is shown in both orders."""
        return 2 * self.teaching.comparisons if self.teaching.labels == "llm" else 0

    @property
    def setup_steps(self) -> int:
        return self.teaching.gather_steps if self.teaching.asks else 0

    @property
    def metrics(self) -> Mapping[str, str]:
        measured = {
            aspect.metric: f"The mean of the number behind: {'; '.join(aspect.phrases)}."
            for aspect in self.phrasebook.states
            if aspect.metric
        }
        return measured | (MEANINGS if self.judged else {})

    def observer(self, horizon: int) -> Observer:
        from llmrl.presets.language.behaviour import BehaviourObserver

        return BehaviourObserver(self, horizon)


def split_list(text: str) -> list[str]:
    """The entries of a knob such as `agent.goals`, which `;` divides."""
    return [" ".join(entry.split()) for entry in text.split(";") if entry.strip()]
