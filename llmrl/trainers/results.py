"""What an engine hands back, from which metrics.py makes a trial's outcome."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from llmrl.core.arrays import Flags, Floats, Ints
from llmrl.core.learning import Observer
from llmrl.core.trials import Trajectory


class TrainResult(NamedTuple):
    """Each training episode's score and length, and each reward term's total in each slice.

    Training that is counted in `steps` gives each term's total in each episode instead.
    """

    score: Floats
    length: Ints
    terms: Mapping[str, Floats]
    steps: int = 0
    visited: Mapping[str, float] | None = None
    logged: Mapping[str, tuple[float, ...]] | None = None


NO_TRAINING = TrainResult(np.zeros(0), np.zeros(0, np.int64), {})


class EvalResult(NamedTuple):
    """Each evaluation episode. `fired` says whether each signal was ever above zero in it.

    `gauged` has each gauge's total, and `measured` each of the world's measures. For a fixed
    policy, `seen[episode]` holds the sums of the observations and of their squares. A signal
    that was ever NaN is `unknown`, and has no rate.
    """

    score: Floats
    length: Ints
    training_reward: Floats
    timed_out: Flags
    fired: Mapping[str, Flags]
    gauged: Mapping[str, Floats]
    seen: Floats | None = None
    trajectory: Trajectory = ()
    observers: Sequence[Observer] = ()
    measured: Mapping[str, Sequence[float]] = {}
    unknown: frozenset[str] = frozenset()

    @classmethod
    def blank(
        cls, episodes: int, signals: Iterable[str], gauges: Iterable[str] = ()
    ) -> "EvalResult":
        return cls(
            score=np.zeros(episodes),
            length=np.zeros(episodes, np.int64),
            training_reward=np.zeros(episodes),
            timed_out=np.zeros(episodes, np.bool_),
            fired={name: np.zeros(episodes, np.bool_) for name in signals},
            gauged={name: np.zeros(episodes) for name in gauges},
        )


class EngineResult(NamedTuple):
    training: TrainResult
    evaluation: EvalResult
    drawing: str
