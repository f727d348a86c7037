"""A knob as the config declares it, and the names in its conditions."""

import ast
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from graphlib import CycleError
from typing import Any

from llmrl.config.schema import checked
from llmrl.core.conditions import holds, in_order, names_in, parse, same
from llmrl.core.errors import BadInput, BadValue, suggest
from llmrl.core.knobs import Knob
from llmrl.core.text import shorten, show
from llmrl.core.type_names import Section

_EXAMPLES = {"when": "optimizer == 'sgd'", "constraint": "n_steps % batch_size == 0"}


def read_knob(group: str, key: str, entry: Any) -> Knob:
    """Its kind may be left out where its choices, its step or its scale tell."""
    place = f"{group}.knobs.{key}"
    if isinstance(entry, Mapping):
        entry = {name: value for name, value in entry.items() if value is not None}
        _check_form(place, entry)
    fields = checked(Knob, entry, f"{place}.", supplied=["name"])
    choices = fields.get("choices", ())
    fields["choices"] = tuple(tuple(each) if isinstance(each, list) else each for each in choices)
    whole_steps = all(type(entry.get(name)) is int for name in ("low", "step"))
    if choices:
        fields["kind"] = "choice"
    elif whole_steps or (entry.get("scale") == "pow2" and fields.get("low", 0) >= 1):
        fields.setdefault("kind", "integer")
    return Knob(f"{group}.{key}", **fields)


def _check_form(place: str, entry: Mapping[str, Any]) -> None:
    if "value" in entry:
        setting = f"{place.replace('.knobs.', '.')}={show(entry['value'])}"
        raise BadInput(f"{place}.value is only for a script.\nWrite {setting} instead.")
    choices = entry.get("choices", [])
    if not isinstance(choices, list):
        raise BadInput(f"{place}.choices={show(choices)} is not a list.\nWrite it as [a, b].")
    for choice in choices:
        items = choice if isinstance(choice, list) else [choice]
        if any(isinstance(item, list | Mapping) for item in items):
            raise BadInput(
                f"{place}.choices has {show(choice)}, but a choice is one value or a flat list.\n"
                "Put it in quotes, as the text that your code reads, or tune each part by itself."
            )
    if choices == [None]:
        raise BadInput(
            f"{place} has no choice but null.\nList the numbers beside it: [null, 0.01, 0.1]."
        )
    for name, example in _EXAMPLES.items():
        if not isinstance(entry.get(name, ""), str):
            raise BadInput(f'{place}.{name} must be one expression, such as "{example}".')


def with_full_names(knobs: Sequence[Knob], sections: Mapping[str, Section]) -> tuple[Knob, ...]:
    """The knobs, with conditions that name other knobs in full and have settings filled in."""
    by_name = {knob.name: knob for knob in knobs}
    fixed = {
        f"{group}.{key}": value
        for group, section in sections.items()
        for key, value in fixed_settings(section).items()
    }

    def rewritten(knob: Knob, field: str) -> str:
        text = getattr(knob, field)
        group, _, key = knob.name.partition(".")
        try:
            return text and _rewritten(text, group, by_name, fixed)
        except BadValue as error:
            raise BadInput(f"{group}.knobs.{key}.{field}: `{shorten(text, 80)}` {error}") from None

    knobs = [replace(k, **{field: rewritten(k, field) for field in _EXAMPLES}) for k in knobs]  # type: ignore[arg-type]
    try:
        in_order(tuple((knob.name, knob.when) for knob in knobs if knob.when))
    except CycleError as error:
        raise BadInput(
            f"The `when` of {error.args[1][0]} depends on itself: {' -> '.join(error.args[1])}.\n"
            "Let it name other settings. To rule out values, use `constraint`."
        ) from None
    return tuple(knobs)


def fixed_settings(section: Section) -> dict[str, Any]:
    """Its plain values, with those of its `kwargs` and of RL Zoo's entry."""
    zoo = section.get("zoo")
    parts = section.get("kwargs"), zoo.get("entry") if isinstance(zoo, Mapping) else None, section
    merged = {k: v for part in parts if isinstance(part, Mapping) for k, v in part.items()}
    return {key: value for key, value in merged.items() if not isinstance(value, Mapping)}


def _rewritten(text: str, group: str, knobs: Mapping[str, Knob], fixed: Mapping[str, Any]) -> str:
    full = {name: name if "." in name else f"{group}.{name}" for name in names_in(text)}
    for written, name in full.items():
        if name not in knobs and name not in fixed:
            is_choice = any(written in knob.choices for knob in knobs.values())
            fix = f"Write text in quotes: '{written}'." if is_choice else suggest(name, knobs)
            raise BadValue(f"names {written}, which is not a setting.", fix)

    class Renamed(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            if (name := full.get(node.id)) is None:  # a function
                return node
            return ast.Name(name) if name in knobs else ast.Constant(fixed[name])

    tree = Renamed().visit(deepcopy(parse(text)))
    if isinstance(tree, ast.BinOp):
        raise BadValue("is a number, not a condition.", "Compare it, as in `a % b == 0`.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            _check_comparison(node, knobs)
    return ast.unparse(tree)


def _check_comparison(node: ast.Compare, knobs: Mapping[str, Knob]) -> None:
    """A misspelt choice, or arithmetic on words, would switch a knob off and say nothing."""
    text = ast.unparse(node)
    read = [knobs[name] for name in names_in(text)]
    if len(read) == 1 and read[0].choices and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In):
        for word in (each.value for each in ast.walk(node) if isinstance(each, ast.Constant)):
            items = [i for c in read[0].choices for i in (c if isinstance(c, tuple) else [c])]
            if isinstance(word, str) and len(items) > 1 and not any(same(word, i) for i in items):
                raise BadValue(f"has '{shorten(word, 40)}', but {read[0].name} is {read[0].range}.")
    for knob in read:
        if not knob.is_scalar:
            raise BadValue(f"reads {knob.name}, which is not a number or a choice.")
    if len(read) == 1:
        options = read[0].choices or (read[0].high,)
        if all(holds(text, {read[0].name: option}) is None for option in options):
            raise BadValue(f"cannot be worked out, as {read[0].name} is {read[0].range}.")
