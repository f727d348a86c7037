"""What a study of a task in words tells its user."""

from collections.abc import Mapping

from llmrl.core.language import UNFAMILIAR, Fit
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.core.trials import Measurement
from llmrl.report.formatting import figure
from llmrl.report.study_text import labelled_by

Rows = list[tuple[str, str]]

_SHOWN = 3
_MOSTLY = 0.5
_EXPLOITED = 0.1  # of the time


def plan_rows(spec: Spec) -> Rows:
    teaching, language = spec.teaching, spec.setup.language
    if not (teaching and language):
        return []
    book, rows = language.phrasebook, []
    if teaching.saved:
        rows.append(("reward", f"the model saved in {teaching.saved}, unchanged"))
    elif teaching.labels:
        asked = {"llm": f"{spec.model}, each in both orders", "person": "you"}
        source = f"the comparisons in {teaching.labels}"
        if teaching.asks:
            source = f"{count(teaching.comparisons, 'comparison')} by {asked[teaching.labels]}"
        rows.append(("reward", f"{teaching.encoder} learns from {source}"))
    aspects = (*book.states, book.action, book.ending)
    rows.append(("clauses", "\n".join("; ".join(aspect.phrases) for aspect in aspects)))
    if language.versions:
        rows.append(("versions", "; ".join(language.versions)))
    return rows


def taught_rows(record: Record) -> Rows:
    """What the reward model made of the task, so that a misreading shows before any training."""
    taught, language = record.taught, record.spec.setup.language
    assert taught is not None and language is not None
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


def result_rows(best: Measurement) -> Rows:
    """What the final agent does, and what it was paid at the end of training."""
    if not best.behaviour:
        return []
    rows = [("it does", _mostly(best.behaviour))]
    paid = ", ".join(f"{name} {figure(totals[-1])}" for name, totals in best.terms.items())
    rows += [("paid", f"{paid} an episode, in the last quarter of training")] if paid else []
    if best.metrics.get(UNFAMILIAR, 0) > _EXPLOITED:
        warning = (
            f"The reward may be exploited: {best.metrics[UNFAMILIAR]:.0%} of the agent's time is "
            "in clauses that were never compared. Compare those listed as unfamiliar, with ties "
            "for any that do not matter."
        )
        rows.append(("warning", warning))
    return rows


def _fit(fit: Fit) -> str:
    ties, accuracy = fit.comparisons - fit.decisive, fit.held_out_accuracy
    held_out = (
        "too few to hold any out" if accuracy is None else f"held-out accuracy {accuracy:.0%}"
    )
    return f"{labelled_by(fit)}, {count(ties, 'tie')} among them; {held_out}"


def _mostly(shares: Mapping[str, float]) -> str:
    often = [f"{clause} {share:.0%}" for clause, share in shares.items() if share >= _MOSTLY]
    return "; ".join(often) or "nothing for most of the time"
