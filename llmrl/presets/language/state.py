"""What a task in words adds to the journal and the record."""

from dataclasses import dataclass, replace
from typing import Any

from llmrl.core.budget import Spent
from llmrl.core.codec import encode
from llmrl.core.events import Event
from llmrl.core.evidence import Evidence
from llmrl.core.record import Record, State
from llmrl.presets.language.preset import JUDGED, Comparison, Fit, Language, Scores, Skill


@dataclass(frozen=True)
class Compared(Event):
    """Labels for the reward model: one answer, or a whole file."""

    comparisons: tuple[Comparison, ...]


@dataclass(frozen=True)
class Taught(Event):
    """The reward model, if there is one, is fixed from here on. `skills` are the library's."""

    scores: Scores | None
    fit: Fit | None
    skills: tuple[Skill, ...]
    env_steps: int
    llm_spent: Spent


@dataclass
class LanguageState(State):
    """Once `taught`, the spec's setup holds what was learned from the `comparisons`."""

    comparisons: tuple[Comparison, ...] = ()
    taught: Taught | None = None

    own_events = (Compared, Taught)

    def apply(self, event: Event, record: Record) -> None:
        match event:
            case Compared(comparisons):
                self.comparisons += comparisons
            case Taught(scores, _, skills, env_steps, llm_spent):
                self.taught, setup = event, record.spec.setup
                learned = replace(Language.of(setup), scores=scores, skills=skills)
                record.spec = replace(record.spec, setup=setup.with_preset(learned))
                record.spent += Spent(env_steps=env_steps)
                record.note_llm(llm_spent)

    def inform(self, evidence: Evidence, record: Record) -> Evidence:
        return replace(evidence, extras=(*evidence.extras, Language.of(record.spec.setup)))

    def summary(self, record: Record) -> dict[str, Any]:
        assert self.taught is not None and record.test is not None
        fit, best = self.taught.fit, record.test.best
        language = {
            "task": record.spec.task,
            "judged_by_model": record.spec.objective.metric == JUDGED,
            "reward_model": encode(fit) if fit else None,
            "behaviour": best.behaviour,
            "rewards": {name: list(totals) for name, totals in best.terms.items()},
        }
        return {"language": language}
