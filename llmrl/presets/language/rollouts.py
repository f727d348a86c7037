"""Episodes of linear policies on compiled physics, which count how often each caption held.

Whatever is paid in words is a function of those counts, so no reward is worked out step by step.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from llmrl.core.arrays import Flags, Floats, Ints
from llmrl.envs.interface import World
from llmrl.envs.physics import State
from llmrl.presets.language.phrasebook import Phrasebook
from llmrl.runtime.jit import compile_cached, share
from llmrl.trainers.compiled import pcg
from llmrl.trainers.compiled.rollouts import PHYSICS


class Episode(NamedTuple):
    """`steps[done, caption]` counts those with that caption, by the number of skills then done."""

    score: float
    length: int
    succeeded: bool
    steps: Floats


class _Aspects(NamedTuple):
    """A phrasebook's states as arrays. A row of `edges` is padded with infinity."""

    index_of: Ints
    magnitude: Flags
    sizes: Ints
    edges: Floats


class Rollouts:
    """`captions` lists all that there can be, with the ending last. `holds` has their clauses."""

    def __init__(self, book: Phrasebook, subgoals: Sequence[int], seed: int) -> None:
        self.captions = [*product(*book.spans[:-1]), (book.spans[-1].start,)]
        self.holds = np.zeros((len(self.captions), len(book.clauses)), np.bool_)
        for row, caption in zip(self.holds, self.captions, strict=True):
            row[list(caption)] = True
        self._at_subgoal = np.ascontiguousarray(self.holds[:, list(subgoals)].T)
        sizes = [len(aspect.phrases) for aspect in book.states]
        self._aspects = _Aspects(
            np.array([aspect.index for aspect in book.states]),
            np.array([aspect.magnitude for aspect in book.states]),
            np.array(sizes),
            np.array([(*a.edges, *[np.inf] * (max(sizes) - len(a.edges))) for a in book.states]),
        )
        self._rng = pcg.stream(seed)

    def play(self, world: World, matrices: Floats, start: State) -> Episode:
        """`matrices` has each skill's policy, and then the task's."""
        port = world.port
        assert port is not None and isinstance(port.physics, ModuleType)
        steps = np.zeros((len(matrices), len(self.captions)))
        score, length, terminated, seen = _episode(port.physics)(
            matrices, start, world.horizon, self._aspects, self._at_subgoal, self._rng, steps
        )
        return Episode(score, length, port.succeeded(seen, terminated), steps)


def _state_number(aspects: _Aspects, seen: State) -> int:
    number = 0
    for aspect in range(len(aspects.sizes)):
        value = np.float32(seen[aspects.index_of[aspect]])
        value = abs(value) if aspects.magnitude[aspect] else value
        phrase = 0
        while value >= aspects.edges[aspect, phrase]:
            phrase += 1
        number = number * aspects.sizes[aspect] + phrase
    return number


def _skills_done(at_subgoal: Flags, done: int, caption: int) -> int:
    while done < len(at_subgoal) and at_subgoal[done, caption]:
        done += 1
    return done


share(_state_number, _skills_done)


@cache
def _episode(physics: ModuleType) -> Any:
    observe, step, actions = physics.observe, physics.step, physics.OUTPUTS

    def episode(
        matrices: Floats,
        state: State,
        horizon: int,
        aspects: _Aspects,
        at_subgoal: Flags,
        rng: Generator,
        steps: Floats,
    ) -> tuple[float, int, bool, State]:
        seen, score, length, terminated = observe(state), 0.0, 0, False
        done = _skills_done(at_subgoal, 0, _state_number(aspects, seen) * actions)
        while length < horizon and not terminated:
            action, largest = 0, 0.0
            for column in range(1, actions):
                output = 0.0
                for row in range(len(seen)):
                    output += np.float32(seen[row]) * matrices[done, row, column]
                output += matrices[done, len(seen), column]
                if output > largest:
                    action, largest = column, output
            state, reward, terminated = step(state, action, rng)
            seen, score, length = observe(state), score + reward, length + 1
            caption = steps.shape[1] - 1
            if not terminated:
                caption = _state_number(aspects, seen) * actions + action
            done = _skills_done(at_subgoal, done, caption)
            steps[done, caption] += 1
        return score, length, terminated, seen

    name = physics.__name__.rpartition(".")[2]
    return compile_cached(episode, [*PHYSICS, pcg], f"captions_{name}")
