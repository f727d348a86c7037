"""An expression is written in Python's syntax, but is never given to `eval`.

It may use arithmetic, comparisons, `and`, `or`, `not`, `if`, indices, slices, public attributes,
and the common functions of `np`, `math` and the built-ins. It calls no methods and takes no named
arguments. All arithmetic is on floats, so nothing can grow without bound. An expression may have
1,000 characters and nest 50 deep.
"""

import ast
import math
import operator
import types
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from llmrl.core.errors import suggest
from llmrl.core.text import shorten

MAX_LENGTH = 1000
MAX_DEPTH = 50

Scope = Mapping[str, Any]
Evaluate = Callable[[Scope], Any]

# Each function with the most arguments that it may take. Numpy would write into a further one.
_UNARY = (
    "abs absolute sign sqrt square exp log log1p tanh sin cos tan arcsin arccos arctan floor ceil "
    "deg2rad rad2deg min max sum mean std any all array asarray"
)
_BINARY = "minimum maximum hypot arctan2 power dot"
_MATH = "fabs sqrt exp tanh sin cos tan asin acos atan radians degrees"
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{f"np.{name}": (getattr(np, name), 1) for name in _UNARY.split()},
    **{f"np.{name}": (getattr(np, name), 2) for name in _BINARY.split()},
    **{f"math.{name}": (getattr(math, name), 1) for name in _MATH.split()},
    **{f"math.{name}": (getattr(math, name), 2) for name in ("hypot", "atan2", "log")},
    **{f.__name__: (f, 1) for f in (abs, int, bool, round, sum, len, any, all)},
    "np.linalg.norm": (np.linalg.norm, 2),
    "np.clip": (np.clip, 3),
    "np.where": (np.where, 3),
    "float": (lambda value: np.asarray(value).item(), 1),
    "min": (min, MAX_LENGTH),
    "max": (max, MAX_LENGTH),
}
_NUMBERS = {f"{module}.{n}": getattr(math, n) for module in ("np", "math") for n in ("pi", "e")}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: np.power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
# Through these, a chain of attributes could leave the environment's data and reach a key.
_NOT_DATA = (
    types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType,
    types.GeneratorType, types.CoroutineType, types.FrameType, types.TracebackType, type,
)  # fmt: skip


class BadExpression(Exception):
    """The message completes a sentence that begins with the expression."""


@dataclass(frozen=True)
class Expression:
    """`reads` holds the names that it uses. `by_name` says whether it has a text index."""

    evaluate: Evaluate
    reads: frozenset[str]
    by_name: bool


def parse(text: str, names: Collection[str]) -> Expression:
    """`names` are those that the scope will hold."""
    if len(text) > MAX_LENGTH:
        raise BadExpression(f"is over the limit of {MAX_LENGTH:,} characters.")
    try:
        tree = ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadExpression(
            f"is not an expression ({getattr(error, 'msg', 'too deep')})."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise BadExpression(f"is nested over {MAX_DEPTH} deep.")
    evaluate, nodes = _Builder(names).build(tree), list(ast.walk(tree))
    reads = frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node.id in names)
    by_name = any(isinstance(node, ast.Constant) and isinstance(node.value, str) for node in nodes)
    return Expression(evaluate, reads, by_name)


def floats(value: Any) -> Any:
    """A float or an array of them. The error never quotes the value, which could be anything."""
    if isinstance(value, float | int | np.floating | np.integer | np.bool_):
        return float(value)
    if not isinstance(value, str | bytes | types.NoneType):
        try:
            array = np.array(value, np.float64)
        except (TypeError, ValueError):
            pass
        else:
            return array if array.ndim else float(array)
    raise BadExpression(f"met a {type(value).__name__} where it needs a number.")


@dataclass(frozen=True)
class _Builder:
    names: Collection[str]

    def build(self, node: ast.expr) -> Evaluate:
        def number(child: ast.expr) -> Evaluate:
            inner = self.build(child)
            return lambda scope: floats(inner(scope))

        match node:
            case ast.Constant(value=float() | int() as value):
                return lambda _: value
            case ast.Name(id=name) if name in self.names:
                return operator.itemgetter(name)
            case ast.Name(id=name):
                raise BadExpression(
                    f"uses {name}, which is not defined above it. {suggest(name, self.names)}"
                )
            case ast.Attribute() if (known := _NUMBERS.get(_dotted(node))) is not None:
                return lambda _: known
            case ast.Attribute(value=owner, attr=name) if not name.startswith("_"):
                whole = self.build(owner)
                return lambda scope: _data(getattr(whole(scope), name))
            case ast.Subscript(value=owner, slice=place):
                whole, index = self.build(owner), self._index(place)
                return lambda scope: _data(whole(scope)[index(scope)])
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return _applied(lambda *values: values, [number(item) for item in items])
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _applied(_OPERATORS[type(op)], [number(operand)])
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _applied(_OPERATORS[type(op)], [number(left), number(right)])
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                tests = [_OPERATORS[type(op)] for op in ops]
                sides = [number(side) for side in (node.left, *node.comparators)]
                return _applied(partial(_chain, tests), sides)
            case ast.BoolOp(op=op, values=items):
                parts, settles = [number(item) for item in items], isinstance(op, ast.Or)
                return lambda scope: _first(parts, settles, scope)
            case ast.IfExp(test=test, body=body, orelse=other):
                asked, yes, no = number(test), number(body), number(other)
                return lambda scope: yes(scope) if asked(scope) else no(scope)
            case ast.Call(func=func, args=arguments, keywords=[]):
                return _applied(_function(func, len(arguments)), [number(a) for a in arguments])
        raise BadExpression(
            f"holds {shorten(ast.unparse(node), 60)}, which is not allowed. Use numbers, "
            "arithmetic, indices, public attributes, and functions with no named arguments."
        )

    def _index(self, node: ast.expr | None) -> Evaluate:
        match node:
            case None:
                return lambda _: None
            case ast.Constant(value=str() as key):
                return lambda _: key
            case ast.Slice(lower=lower, upper=upper, step=step):
                return _applied(slice, [self._index(end) for end in (lower, upper, step)])
            case ast.Tuple(elts=items):
                return _applied(lambda *places: places, [self._index(i) for i in items])
        return _applied(lambda value: int(floats(value)), [self.build(node)])


def _applied(function: Callable[..., Any], parts: list[Evaluate]) -> Evaluate:
    return lambda scope: function(*[part(scope) for part in parts])


def _chain(tests: list[Callable[..., Any]], *sides: Any) -> Any:
    results = [test(*pair) for test, pair in zip(tests, pairwise(sides), strict=True)]
    return results[0] if len(results) == 1 else all(results)


def _first(parts: list[Evaluate], settles: bool, scope: Scope) -> Any:
    """Python's `or` and `and`: the first value whose truth settles it, or else the last."""
    for part in parts:
        if bool(value := part(scope)) is settles:
            break
    return value


def _function(node: ast.expr, arguments: int) -> Callable[..., Any]:
    name = _dotted(node)
    if name not in _FUNCTIONS:
        shown = shorten(name or ast.unparse(node), 60)
        raise BadExpression(f"calls {shown}, which is not allowed. {suggest(shown, _FUNCTIONS)}")
    function, most = _FUNCTIONS[name]
    if not 1 <= arguments <= most:
        raise BadExpression(f"gives {name} {arguments} arguments. It takes 1 to {most}.")
    return function


def _dotted(node: ast.expr) -> str:
    """`np.linalg.norm` as text, or nothing if the node is not a plain chain of names."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else ""


def _data(value: Any) -> Any:
    if isinstance(value, _NOT_DATA):
        raise BadExpression(f"reaches a {type(value).__name__}, and may read only data.")
    return value
