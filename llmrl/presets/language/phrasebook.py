"""How an environment's steps are put into words."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

# What can be said of one step, as places in a phrasebook's `clauses`.
Caption = tuple[int, ...]


@dataclass(frozen=True)
class Aspect:
    """Phrases of which exactly one is true, chosen by the number at `index`.

    `edges` cut that number's range, so there is one fewer than phrases. A `table` gives instead
    the phrase for each whole number, and starts again past its end. With `magnitude`, the number's
    sign is dropped. If it has a `metric`, that is its mean over the steps of an evaluation.
    """

    phrases: tuple[str, ...]
    index: int = 0
    edges: tuple[float, ...] = ()
    table: tuple[int, ...] = ()
    magnitude: bool = False
    metric: str = ""

    def number(self, numbers: Sequence[float]) -> float:
        return abs(numbers[self.index]) if self.magnitude else numbers[self.index]

    def pick(self, numbers: Sequence[float]) -> int:
        if self.table:
            return self.table[int(numbers[self.index]) % len(self.table)]
        return bisect_right(self.edges, self.number(numbers))


@dataclass(frozen=True)
class Phrasebook:
    """A step's caption has a clause for each of `states` and one for its `action`.

    The last step of an episode that ends by itself has one clause, from `ending`. `cuts` are the
    edges at which a table should cut each number of a continuous observation, if those are known.
    """

    states: tuple[Aspect, ...]
    action: Aspect
    ending: Aspect
    cuts: tuple[tuple[float, ...], ...] = ()

    @cached_property
    def clauses(self) -> tuple[str, ...]:
        return tuple(phrase for aspect in self._aspects for phrase in aspect.phrases)

    @cached_property
    def spans(self) -> tuple[range, ...]:
        """Where the phrases of each state aspect, the action and the ending lie in `clauses`."""
        ends = list(accumulate(len(aspect.phrases) for aspect in self._aspects))
        return tuple(map(range, [0, *ends], ends))

    @property
    def situations(self) -> tuple[str, ...]:
        """The clauses that a subgoal can name."""
        return tuple(phrase for aspect in (*self.states, self.ending) for phrase in aspect.phrases)

    def of_state(self, observation: Any) -> Caption:
        numbers = _numbers(observation)
        return tuple([first + pick(numbers) for first, pick in self._pickers])

    def caption(self, action: Any, reached: Any, terminated: bool) -> Caption:
        if terminated:
            return (self.spans[-1].start + self.ending.pick(_numbers(reached)),)
        return (*self.of_state(reached), self.spans[-2].start + self.action.pick(_numbers(action)))

    def words(self, caption: Caption) -> tuple[str, ...]:
        return tuple(self.clauses[place] for place in caption)

    @property
    def _aspects(self) -> tuple[Aspect, ...]:
        return (*self.states, self.action, self.ending)

    @cached_property
    def _pickers(self) -> list[tuple[int, Callable[[Sequence[float]], int]]]:
        pairs = zip(self.spans, self.states, strict=False)
        return [(span.start, aspect.pick) for span, aspect in pairs]


def _numbers(value: Any) -> Sequence[float]:
    if type(value) is int:
        return (value,)
    numbers: Sequence[float] = value if isinstance(value, tuple) else value.ravel().tolist()
    return numbers
