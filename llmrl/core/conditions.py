"""`when` and `constraint` are conditions in Python's syntax, worked out without `eval`.

They may use arithmetic, comparisons, `in`, `and`, `or`, `not`, `abs`, `min`, `max` and `len`. Text
needs quotes. A name is a setting of the same group, a key of its `kwargs`, or one of RL Zoo's
entry. Another group's is written in full, as `rewards.goal`.

While its `when` is false, a setting is inactive and keeps the baseline's value. A condition that
needs an inactive setting, or does arithmetic on a null or a word, is undecided: such a `when` is
false, and such a `constraint` is not applied. A sampler mends a draw that breaks a constraint by
moving one whole or stepped number up to 5% of its scale, or draws again. A model's reply goes back
with the nearest allowed values.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import cache
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any

from llmrl.core.errors import BadValue
from llmrl.core.knobs import spelt_otherwise
from llmrl.core.text import shorten, show

# The evaluator of reward specs knows only floats, so conditions have one of their own.

_MAX_LENGTH = 500
_WORDS = {"true": True, "false": False, "null": None}
_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: float(base) ** power,  # a float cannot grow without bound
    ast.USub: operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
}
_ORDERS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class _Undecided(Exception):
    pass


@cache
def parse(text: str) -> ast.expr:
    """The tree, with `agent.lr` as one name. Raises `BadValue`, to follow the condition's text."""
    if len(text) > _MAX_LENGTH:
        raise BadValue(f"is over {_MAX_LENGTH} characters long.")
    try:
        return _Checked().visit(ast.parse(" ".join(text.split()), mode="eval").body)  # type: ignore[no-any-return]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise BadValue("is not a Python expression.") from None


@cache
def names_in(text: str) -> tuple[str, ...]:
    """The knobs and settings that a condition reads."""
    nodes = list(ast.walk(parse(text)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return tuple({n.id: None for n in nodes if isinstance(n, ast.Name) and n not in called})


def holds(text: str, values: Mapping[str, object]) -> bool | None:
    """None if it is undecided. `values` leaves out the inactive knobs."""
    return _truth(parse(text), values)


def active_values(when: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, less those of the knobs whose `when` is not true."""
    active = dict(values)
    for name in in_order(tuple(when.items())):
        if not holds(when[name], active):
            active.pop(name, None)
    return active


@cache
def in_order(when: tuple[tuple[str, str], ...]) -> list[str]:
    """The conditional knobs, each after those that it depends on. Raises `CycleError`."""
    needs = {name: names_in(text) for name, text in when}
    return [name for name in TopologicalSorter(needs).static_order() if name in needs]


def same(this: object, that: object) -> bool:
    """A script's choices stay as they were typed, so `1e-3` may be text."""
    if isinstance(this, list | tuple) and isinstance(that, list | tuple):
        return len(this) == len(that) and all(map(same, this, that))
    return this in (that, show(that)) or show(this) == that or spelt_otherwise(this, that)


class _Checked(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Name(id=word) if word in _WORDS:
                return ast.Constant(_WORDS[word])
            case ast.Attribute(value=ast.Name(id=group), attr=key):
                return ast.Name(f"{group}.{key}")
            case ast.Name() | ast.Constant(value=None | int() | float() | str()):
                return node
            case ast.Call(func=ast.Name(id="abs" | "len"), args=[_], keywords=[]):
                pass
            case ast.Call(func=ast.Name(id="min" | "max"), args=[_, _, *_], keywords=[]):
                pass
            case ast.BinOp(op=op) | ast.UnaryOp(op=op) if type(op) in (*_ARITHMETIC, ast.Not):
                pass
            case ast.BoolOp() | ast.Compare() | ast.List() | ast.Tuple():
                pass
            case ast.expr():
                raise BadValue(
                    f"holds `{shorten(ast.unparse(node), 60)}`, which is not allowed.",
                    "Use arithmetic, comparisons, in, and, or, not, abs, min, max and len.",
                )
        return self.generic_visit(node)


def _truth(node: ast.expr, values: Mapping[str, object]) -> bool | None:
    match node:
        case ast.BoolOp(op=op, values=parts):
            truths, settles = [_truth(part, values) for part in parts], isinstance(op, ast.Or)
            return settles if settles in truths else None if None in truths else not settles
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            truth = _truth(operand, values)
            return None if truth is None else not truth
    try:
        value = _value(node, values)
    except _Undecided:
        return None
    except ArithmeticError:
        return False
    return bool(value) and not any(same(value, no) for no in (False, None))


def _value(node: ast.expr, values: Mapping[str, object]) -> Any:
    def worked_out(function: object, *parts: ast.expr) -> float:
        result = _ARITHMETIC[function](*(_number(_value(part, values)) for part in parts))
        if isinstance(result, complex):
            raise ArithmeticError
        return result if isinstance(result, int) else float(f"{result:.12g}")  # 0.1 + 0.2 == 0.3

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if name in values:
            return values[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, values) for item in items]
        case ast.BinOp(left=left, op=op, right=right):
            return worked_out(type(op), left, right)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return worked_out(ast.USub, operand)
        case ast.Call(func=ast.Name(id="len"), args=[items]):
            return len(_list(_value(items, values)))
        case ast.Call(func=ast.Name(id=function), args=arguments):
            return worked_out(function, *arguments)
        case ast.Compare(left=left, ops=ops, comparators=others):
            sides = pairwise(_value(side, values) for side in (left, *others))
            return all(_compared(op, *pair) for op, pair in zip(ops, sides, strict=True))
        case ast.BoolOp() | ast.UnaryOp() if (truth := _truth(node, values)) is not None:
            return truth
    raise _Undecided


def _compared(op: ast.cmpop, left: Any, right: Any) -> bool:
    if type(op) in _ORDERS:
        return _ORDERS[type(op)](_number(left), _number(right))
    among = _list(right) if isinstance(op, ast.In | ast.NotIn) else [right]
    return any(same(left, each) for each in among) == isinstance(op, ast.Eq | ast.Is | ast.In)


def _number(value: Any) -> Any:
    if isinstance(value, int | float):
        return value
    try:
        return float(value)
    except (TypeError, ValueError):  # null, or a choice such as `auto` among numbers
        raise _Undecided from None


def _list(value: object) -> list[object]:
    if not isinstance(value, list | tuple):
        raise _Undecided
    return list(value)
