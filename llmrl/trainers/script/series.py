"""What every reader gives, and what the name of a logged number says about it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_EPISODE = {"ep", "episode", "episodes", "episodic"}
_TOTALS = {"return", "returns", "reward", "rewards", "rew", "ret", "r", "score", "scores"}
_OF_AN_EPISODE = {*_TOTALS, "length", "lengths", "len", "l", "success"}
_STATISTICS = {
    "mean", "avg", "average", "running", "moving", "rolling", "smooth", "smoothed", "ema", "ewma",
    "median", "iqm", "max", "min", "std", "best", "final", "last", "rate", "100",
    "over", "across", "after",
}  # fmt: skip
_EVALUATION = {
    "eval", "evals", "evaluate", "evaluation", "evaluations", "evaluator", "test", "testing",
    "val", "valid", "validation", "holdout",
}  # fmt: skip
_RETURN = {"return", "returns", "ret", "reward", "rewards", "rew", "score", "scores"}
_SUCCESS = {"success", "successes", "win", "fitness"}
# With one of these, a name is about the return but is not the return.
_OTHER = {
    "std", "var", "sem", "min", "max", "best", "top", "len", "length", "loss", "time", "step",
    "intrinsic", "shaped", "shaping", "bonus", "penalty", "norm", "normalized", "scaled", "scale",
    "clipped", "discounted", "threshold", "target", "weight", "coef", "batch", "pred", "predicted",
    "random", "baseline", "initial", "before", "untrained", "count", "hist",
}  # fmt: skip


class Point(NamedTuple):
    """`value` is NaN where something other than a number was logged."""

    step: float | None
    value: float


class Scalar(NamedTuple):
    """When a value was logged to TensorBoard."""

    time: float
    tag: str
    step: int


@dataclass(frozen=True)
class Series:
    """One name's values in the order of their logging.

    `missing` says why the last point is not the run's final value, if it is not. With `episodes`,
    each point is one episode's. `span` holds the clock times of the first and last points.
    `note` says how the points were made, where each is a mean of several values.
    """

    points: list[Point]
    missing: str = ""
    episodes: bool = False
    span: tuple[float, float] | None = None
    note: str = ""


@dataclass(frozen=True)
class Log:
    """One file. `series` has those of the wanted names that it holds, and `names` all that it does.

    Where no name is wanted, `series` has all that hold numbers.
    `steps` is the environment steps that it shows, and `started` the clock time of its opening.
    """

    series: dict[str, Series]
    names: list[str] = field(default_factory=list)
    steps: int = 0
    started: float | None = None
    scalars: list[Scalar] = field(default_factory=list)


def spelled(wanted: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `wanted`, in any letter case and with / for a dot."""
    if wanted in names:
        return wanted
    plain = wanted.lower().replace("/", ".")
    alike = [name for name in names if name.lower().replace("/", ".") == plain]
    return alike[0] if len(alike) == 1 else None


def is_evaluation(name: str) -> bool:
    return bool(_words(name) & _EVALUATION)


def is_summary(name: str) -> bool:
    """Whether each value already stands for many episodes."""
    return bool(_words(name) & (_STATISTICS | _EVALUATION))


def is_of_episodes(name: str, numbered: bool = False) -> bool:
    """Whether this is a usual name for one episode's figure.

    Where the values are `numbered` episode by episode, the name need not say "episode" itself.
    """
    words = _words(name)
    return bool((numbered or words & _EPISODE) and words & _OF_AN_EPISODE) and not (
        words & _STATISTICS
    )


def return_likelihood(name: str, results: str = "") -> tuple[bool, ...]:
    """Empty for what is not a return. An evaluation's comes first, as it holds no exploration."""
    words = _words(name)
    of_episodes = is_of_episodes(name) or name == "score"
    unnamed = is_evaluation(name) and words >= {"over", "episodes"}  # Evaluation over 10 episodes
    if words & _OTHER or not (
        words & (_RETURN | _SUCCESS) or (of_episodes and "r" in words) or unnamed
    ):
        return ()
    return (
        not words & _SUCCESS,
        is_evaluation(name) or is_evaluation(results),
        of_episodes or is_summary(name) or bool(words & {"return", "returns", "total"}),
    )


def continued(steps: Iterable[float]) -> Iterator[float]:
    """A counter's values as totals, where each phase may start it again."""
    earlier, first, last = 0.0, None, 0.0
    for step in steps:
        if first is None or (step < last and step <= first):
            earlier, first = earlier + last, step
        last = step
        yield earlier + step


def with_total_steps(points: Sequence[Point]) -> list[Point]:
    totals = continued(step for step, _ in points if step is not None)
    return [Point(None if step is None else next(totals), value) for step, value in points]


def total_steps(steps: Iterable[float]) -> int:
    return int(max(continued(steps), default=0))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)}
