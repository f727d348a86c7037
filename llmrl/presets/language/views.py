"""What a study of a task in words tells its user."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from llmrl.core.budget import Budget
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.events import Event
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, shorten
from llmrl.core.trials import Measurement
from llmrl.presets.language.comparisons import load_preferences
from llmrl.presets.language.guide import Guide
from llmrl.presets.language.preset import (
    COMPARISONS_FILE,
    JUDGED,
    MODEL_FILE,
    UNFAMILIAR,
    Fit,
    Language,
)
from llmrl.presets.language.reward_model import model_class
from llmrl.presets.language.skill_library import SkillLibrary
from llmrl.presets.language.state import Compared, LanguageState, Taught
from llmrl.report.commands import short
from llmrl.report.formatting import figure
from llmrl.report.mlflow.runs import Point
from llmrl.report.views import Rows, Views
from llmrl.runtime.components import component_class

_HEADS_IN_FULL = {
    "reward": "reward model's data",
    "likes": "it pays most for",
    "dislikes": "it pays least for",
    "unfamiliar": "it never saw",
    "library": "skill library",
}
_SHOWN = 3
_MOSTLY = 0.5
_EXPLOITED = 0.1  # of the time
_MOST_WARNINGS = 3
# The knobs through which a sentence says what the agent should do. A curriculum does not.
_FROM_THE_SENTENCE = ("rewards.language_weight", "agent.skills", "agent.goals")
# What a saved reward model takes the place of.
_TEACHING_KEYS = (
    "labels",
    "robust",
    "min_relevance",
    "comparisons",
    "clip_steps",
    "gather_steps",
    "clauses_shown",
    "reward_model",
)


class LanguageViews(Views):
    files = (MODEL_FILE, COMPARISONS_FILE)

    def plan_rows(self, spec: Spec, budget: Budget) -> Rows:
        language = Language.of(spec.setup)
        rows = [*_source_rows(spec, language), *warning_rows(spec)]
        if spec.setup.agent.get("learner") == "cmaes":
            rows.append(("learner", "linear policies, trained by CMA-ES"))
        if spec.proposer.get("use_curriculum") and not language.versions:
            why = "this environment declares no easier versions"
            rows.append(("curriculum", f"none is offered, as {why}: see language.versions"))
        return rows

    def lists_knobs(self, spec: Spec) -> bool:
        return not issubclass(component_class(spec.proposer), Guide)

    def event_rows(self, event: Event, record: Record) -> Rows | None:
        if isinstance(event, Compared):
            return []
        if isinstance(event, Taught):
            return _taught_rows(event, Language.of(record.spec.setup))
        return None

    def facts(self, record: Record) -> Rows:
        taught = LanguageState.of(record).taught
        rows = _taught_rows(taught, Language.of(record.spec.setup)) if taught else []
        return [(_HEADS_IN_FULL.get(head, head), words) for head, words in rows]

    def inputs(self, spec: Spec) -> dict[str, str]:
        teaching = Language.of(spec.setup).teaching
        return (
            {"language.labels": COMPARISONS_FILE} if teaching.labels and not teaching.asks else {}
        )

    def preface(self, record: Record) -> str:
        test, baseline = record.test, record.spec.baseline
        if test is None or record.spec.sides:
            return ""
        if not _uses_sentence(record.incumbent):
            what = "the agent" if record.incumbent == baseline else "what the agent aims for"
            return f"The sentence has not changed {what}: it has no language reward, skill or goal."
        if not _uses_sentence(baseline) and test.gain.low <= 0:
            return "The sentence is not shown to have improved the agent."
        return ""

    def qualification(self, record: Record) -> str:
        test, taught = record.test, LanguageState.of(record).taught
        if not (record.spec.objective.metric == JUDGED and test and taught and taught.fit):
            return ""
        sides = dict.fromkeys(figure(side.metrics["score"]) for side in (test.baseline, test.best))
        own = f"{'went from' if len(sides) > 1 else 'is'} {' to '.join(sides)}"
        return (
            f"That is as judged by the model, which learned from {labelled_by(taught.fit)}. "
            f"The environment's own score {own}."
        )

    def result_rows(self, record: Record) -> Rows:
        """What the final agent does, and what it was paid at the end of training."""
        if not (record.test and (best := record.test.best).behaviour):
            return []
        rows = [("it does", _mostly(best.behaviour))]
        paid = ", ".join(f"{name} {figure(totals[-1])}" for name, totals in best.terms.items())
        rows += [("paid", f"{paid} an episode, in the last quarter of training")] if paid else []
        if best.metrics.get(UNFAMILIAR, 0) > _EXPLOITED:
            warning = (
                f"The reward may be exploited: {best.metrics[UNFAMILIAR]:.0%} of the agent's time "
                "is in phrases that were never compared. Compare those listed as unfamiliar, with "
                "ties for any that do not matter."
            )
            rows.append(("warning", warning))
        return rows

    def handed_on(self, spec: Spec, folder: Path) -> dict[str, str | None]:
        teaching = Language.of(spec.setup).teaching
        if not (teaching.labels or teaching.saved):
            return {}
        dropped = dict.fromkeys(f"language.{key}" for key in _TEACHING_KEYS)
        return {**dropped, "language.reward_model": short(folder)}

    def points(self, record: Record) -> dict[Point, float]:
        points = self.variant_points(record, record.test.best) if record.test else {}
        taught = LanguageState.of(record).taught
        if taught and (fit := taught.fit):
            points["reward_model.comparisons", 0] = fit.comparisons
            points["reward_model.decisive", 0] = fit.decisive
            if fit.held_out_accuracy is not None:
                points["reward_model.held_out_accuracy", 0] = fit.held_out_accuracy
        return points

    def variant_points(self, record: Record, measurement: Measurement) -> dict[Point, float]:
        """Each term's total in an episode, through training."""
        length = record.spec.setup.training.length[0]
        return {
            (f"reward.{name}", index * length // len(totals)): total
            for name, totals in measurement.terms.items()
            for index, total in enumerate(totals, start=1)
        }


def _uses_sentence(candidate: Candidate) -> bool:
    return any(candidate.values.get(name) for name in _FROM_THE_SENTENCE)


def _source_rows(spec: Spec, language: Language) -> Rows:
    teaching, book, rows = language.teaching, language.phrasebook, []
    if teaching.saved:
        rows.append(("reward", f"the model saved in {teaching.saved}, unchanged"))
    elif teaching.labels:
        asked = {"llm": f"{spec.model}, each in both orders", "person": "you"}
        source = f"the comparisons in {teaching.labels}"
        if teaching.asks:
            source = f"{count(teaching.comparisons, 'comparison')} by {asked[teaching.labels]}"
        rows.append(("reward", f"{teaching.encoder} learns from {source}"))
    aspects = (*book.states, book.action, book.ending)
    rows.append(("phrases", "\n".join("; ".join(aspect.phrases) for aspect in aspects)))
    if language.versions:
        rows.append(("versions", "; ".join(language.versions)))
    return rows


def warning_rows(spec: Spec) -> Rows:
    """Where the user's files do not fit this sentence or this environment. Either may be meant."""
    language = Language.of(spec.setup)
    teaching = language.teaching
    tasks, said, known = list[str](), dict[str, str](), language.phrasebook.clauses
    with suppress(BadInput):  # a study that has been taught needs these files no longer
        if teaching.saved:
            tasks = model_class(teaching.model_type).load(teaching.saved).tasks
        elif teaching.labels and not teaching.asks:
            given = load_preferences(teaching.labels, spec.task)
            tasks = sorted({each.task for each in given})
            said = {c: "comparisons" for each in given for step in (*each.a, *each.b) for c in step}
        if teaching.library:
            said |= {skill.subgoal: "library" for skill in SkillLibrary(teaching.library).skills}
    found = []
    if tasks and spec.task not in tasks:
        found.append(
            f"The reward was taught for `{shorten('`, `'.join(tasks))}`, and not for this task."
        )
    strange = [clause for clause in said if clause not in known]
    for clause in strange[:_MOST_WARNINGS]:
        near = [f" The nearest is `{one}`." for one in get_close_matches(clause[:200], known, 1)]
        found.append(
            f"`{shorten(clause, 80)}`, in your {said[clause]}, is not a phrase here.{''.join(near)}"
        )
    if len(strange) > _MOST_WARNINGS:
        found.append(f"Nor are {len(strange) - _MOST_WARNINGS:,} others.")
    return [("warning", text) for text in found]


def _taught_rows(taught: Taught, language: Language) -> Rows:
    """What the reward model made of the task, so that a misreading shows before any training."""
    rows = [("library", "; ".join(skill.name for skill in taught.skills))] if taught.skills else []
    if not (taught.scores and taught.fit):
        return rows
    clauses, members = language.phrasebook.clauses, taught.scores.members
    means = [sum(column) / len(members) for column in zip(*members, strict=True)]
    for place in taught.scores.unfamiliar:  # which are never paid above the average
        means[place] = min(means[place], 0.0)
    ranked = sorted(zip(means, clauses, strict=True), reverse=True)
    rows.append(("reward", _fit(taught.fit)))
    for head, part, sign in (("likes", ranked, 1), ("dislikes", ranked[::-1], -1)):
        said = [f"{clause} {mean:+.2f}" for mean, clause in part[:_SHOWN] if mean * sign > 0]
        rows.append((head, "; ".join(said) or "nothing"))
    if taught.scores.unfamiliar:
        rows.append(("unfamiliar", "; ".join(clauses[place] for place in taught.scores.unfamiliar)))
    return rows


def labelled_by(fit: Fit) -> str:
    return f"{count(fit.comparisons, 'comparison')} by {shorten(' and '.join(fit.sources))}"


def _fit(fit: Fit) -> str:
    ties, accuracy = fit.comparisons - fit.decisive, fit.held_out_accuracy
    held_out = (
        "too few to hold any out" if accuracy is None else f"held-out accuracy {accuracy:.0%}"
    )
    return f"{labelled_by(fit)}, {count(ties, 'tie')} among them; {held_out}"


def _mostly(shares: Mapping[str, float]) -> str:
    often = [f"{clause} {share:.0%}" for clause, share in shares.items() if share >= _MOSTLY]
    return "; ".join(often) or "nothing for most of the time"
