"""Which of a source's columns hold the knobs and the score, and which way is better."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from llmrl.config.earlier.sources import SCORES, Rows, Source
from llmrl.config.knob_names import KnobNames
from llmrl.core.errors import BadInput, suggest
from llmrl.core.knobs import Knob
from llmrl.core.spec import Spec
from llmrl.core.text import shorten
from llmrl.core.verdicts import Goal
from llmrl.report.commands import short

_LIKE_A_SCORE = re.compile(r"rew|return|score|^values?_")
_RISES = re.compile(r"rew|return|score|success|performance")
_MAY_FALL = re.compile(r"^values?_|neg|minus|loss|error|cost|regret|std")


def setting_columns(
    path: Path, source: Source, columns: Sequence[str], knobs: Mapping[str, Knob], names: KnobNames
) -> dict[str, str]:
    given = {}
    for written, column in source.names.items():
        if not (knob := next((k for k in knobs if written in (k, k.partition(".")[2])), None)):
            raise BadInput(
                f"`names` has {written}, which is not a hyperparameter. {suggest(written, knobs)}"
            )
        given[knob] = column and column_named(path, column, columns)
    try:
        found = names.match([c for c in columns if c not in given.values()], without=given)
    except BadInput as error:
        fix = f"Say which is which: {example(path, 'names:{NAME:COLUMN}')}."
        raise BadInput(f"{path}: {error}\n{fix}") from None
    return {name: column for name in knobs if (column := given.get(name, found.get(name)))}


def column_named(path: Path, written: str, columns: Sequence[str]) -> str:
    prefixes = ("", "params_", "values_", "user_attrs_", "agent.")
    for prefix in prefixes:
        for column in columns:
            if column.lower() == f"{prefix}{written}".lower():
                return column
    raise BadInput(f"{path} has no column {shorten(written, 60)}. {suggest(written, columns)}")


def score_column(
    data: Rows, source: Source, spec: Spec, columns: Sequence[str], names: KnobNames
) -> str:
    if source.score:
        return column_named(data.path, source.score, columns)
    options = list(data.goals)
    if not options:
        usual = (_reported_as(spec)[0], spec.objective.metric, *SCORES)
        options = [name for name in usual if name in columns][:1]
    if not options:
        options = [c for c in columns if _LIKE_A_SCORE.search(c) and not names.knows(c)]
    if len(options) != 1:
        listed = shorten(", ".join(options or columns), 300)
        raise BadInput(
            f"{data.path} does not say which column is the score: {listed}.\n"
            f"Name it: {example(data.path, 'score:COLUMN')}."
        )
    return options[0]


def _reported_as(spec: Spec) -> tuple[str, Goal]:
    """The objective under a script's own name for it, which a minus sign turns round."""
    aim = spec.objective
    name = spec.setup.logged_name(aim.metric).lower()
    rises = (aim.goal == "maximize") != name.startswith("-")
    return name.removeprefix("-"), "maximize" if rises else "minimize"


def goal_of(data: Rows, source: Source, spec: Spec, score: str) -> Goal:
    known: dict[str, Any] = {spec.objective.metric: spec.objective.goal}
    known |= dict([_reported_as(spec)]) | dict(data.goals)
    if goal := source.goal or known.get(score):
        return goal
    if _RISES.search(score) and not _MAY_FALL.search(score):
        return "maximize"
    fix = f"score:{score},goal:maximize" if source.score else "goal:maximize"
    raise BadInput(
        f"{data.path} does not say whether a higher {shorten(score, 60)} is better.\n"
        f"Write {example(data.path, fix)}, or minimize."
    )


def example(path: Path, setting: str) -> str:
    return f"'earlier={{path:{short(path)},{setting}}}'"
