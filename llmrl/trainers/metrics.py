"""The metrics of a trial. Any of them can be the `objective.metric` or a guardrail.

After training, the policy plays `training.eval_episodes` episodes of the real environment. Every
return below is the environment's own, whatever the agent trained on.

| Metric | Meaning |
|---|---|
| `score` | the mean return in evaluation |
| `success_rate` | the share of those episodes that reach the goal; needs a `goal` signal |
| `trap_rate` | the share that hit a trap, a hole or the cliff; needs a `trap` signal |
| `collision_rate` | the share with a collision at any step; needs a `collision` signal |
| `timeout_rate` | the share that run into the step limit |
| `length` | their mean number of steps |
| `trend` | the mean return in the last quarter of training, minus that in the quarter before |
| `curve_area` | the mean return over all of training, exploration included |
| `steps_to_threshold` | training steps until 20 episodes in a row average `training.threshold` |
| `optimum_gap` | the best expected return minus `score`, in finite environments that compile |
| `worst_quartile_score` | the mean score of the worst quarter of the seeds |

A training that never reaches the threshold is charged all the steps that it was allowed. The
optimum comes from dynamic programming within the step limit, so lucky episodes can take the gap
below 0. An environment may add metrics of its own.
"""

import math
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from llmrl.core.arrays import Floats, Ints
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.spec import Spec
from llmrl.core.trials import CURVE_SLICES, Moments, Outcome
from llmrl.envs.interface import World, final_signals, measures_of
from llmrl.envs.table import optimum
from llmrl.trainers.results import EngineResult, EvalResult, TrainResult

TERM_SLICES = 4
# A threshold is reached by a running mean, so that one lucky episode does not count.
THRESHOLD_WINDOW = 20

_SAMPLES = 10_000
_RATES = {"success_rate": "goal", "trap_rate": "trap", "collision_rate": "collision"}
OF_TRAINING = ("trend", "curve_area", "steps_to_threshold")
_MEANINGS = {
    "score": "The trained policy's mean return under the environment's own reward.",
    "success_rate": "The share of evaluation episodes that reach the goal.",
    "trap_rate": "The share of evaluation episodes that hit a trap.",
    "collision_rate": "The share of evaluation episodes with a collision at any step.",
    "timeout_rate": "The share of evaluation episodes that run into the step limit.",
    "length": "The mean number of steps in an evaluation episode.",
    "trend": "The score in the last quarter of training minus the quarter before.",
    "curve_area": "The mean score over all of training, which is higher when learning is faster.",
    "steps_to_threshold": "The training steps taken before the score reached the threshold.",
    "optimum_gap": "The best possible score minus the score.",
}
_WAYS = {
    "mean": "Its mean over an episode.",
    "sum": "Its sum over an episode.",
    "last": "Its value as an episode ends.",
    "max": "Its highest value in an episode.",
    "any": "The share of episodes in which it is ever above zero.",
    "auto": "Its value as an episode ends if it comes only then, and else its mean over one.",
}


def meanings(world: World, threshold: float | None, trains: bool = True) -> dict[str, str]:
    """The metrics that every outcome in this environment has."""
    absent = {name for name, signal in _RATES.items() if signal not in world.signals}
    if threshold is None:
        absent.add("steps_to_threshold")
    if world.table is None:
        absent.add("optimum_gap")
    if not trains:
        absent.update(OF_TRAINING)
    common = {name: meaning for name, meaning in _MEANINGS.items() if name not in absent}
    for name, signal in _RATES.items():
        if signal in final_signals(world):
            common[name] = f"The share of evaluation episodes with `{signal}` on their last step."
    own = dict.fromkeys(world.gauges, "mean") | dict(measures_of(world))
    return common | {name: f"{world.signals[name]} {_WAYS[how]}" for name, how in own.items()}


@lru_cache(maxsize=16)
def slicing(episodes: int, most: int) -> tuple[Ints, Ints]:
    """The slice that each episode falls in, and the number of episodes in each slice."""
    slices = np.arange(episodes, dtype=np.int64) * min(most, episodes) // max(episodes, 1)
    return slices, np.bincount(slices)


def outcome(
    run: EngineResult, world: World, threshold: float | None, needed: Collection[str] = ()
) -> Outcome:
    """`world` is the scoring environment. Unless `needed`, a metric of NaN is left out."""
    training, evaluation, drawing = run
    played, table = len(evaluation.score), world.table
    metrics = {"score": float(evaluation.score.sum()) / played}
    for name, signal in _RATES.items():
        if signal in evaluation.unknown:
            metrics[name] = math.nan
        elif signal in evaluation.fired:
            metrics[name] = int(np.count_nonzero(evaluation.fired[signal])) / played
    metrics["timeout_rate"] = int(np.count_nonzero(evaluation.timed_out)) / played
    metrics["length"] = int(evaluation.length.sum()) / played
    curve: tuple[float, ...] = ()
    if len(training.score):
        scores = _by_step(training.score, training) if training.steps else training.score
        curve, quarters = _means(scores, CURVE_SLICES), _means(scores, 4)
        metrics["trend"] = quarters[-1] - quarters[-2:][0]
        metrics["curve_area"] = float(scores.sum()) / len(scores)
        if threshold is not None:
            metrics["steps_to_threshold"] = _steps_to(threshold, training, world.horizon)
    if table:
        metrics["optimum_gap"] = optimum(table, world.horizon) - metrics["score"]
    for name, totals in evaluation.gauged.items():
        metrics[name] = float((totals / evaluation.length).sum()) / played
    metrics |= {name: math.fsum(each) / played for name, each in evaluation.measured.items()}
    behaviour: dict[str, float] = {}
    for observer in evaluation.observers:
        metrics |= observer.metrics()
        behaviour |= observer.shares()

    terms = {name: _term_means(sums, training) for name, sums in training.terms.items()}
    with np.errstate(over="ignore", invalid="ignore"):
        training_reward = float(evaluation.training_reward.sum()) / played
    numbers = [
        training_reward,
        metrics["score"],
        *curve,
        *(x for term in terms.values() for x in term),
    ]
    if not all(map(math.isfinite, numbers)):
        raise TrialError("not_finite", "The sum of the rewards overflowed. They are too large.")
    for name in needed:
        if not math.isfinite(metrics.get(name, 0.0)):
            raise TrialError("not_finite", f"The metric {name} is NaN or infinite.")
    return Outcome(
        metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
        env_steps=int((training.steps or training.length.sum()) + evaluation.length.sum()),
        curve=curve,
        training_reward=training_reward,
        terms=terms,
        drawing=drawing,
        observations=_moments(evaluation),
        trajectory=evaluation.trajectory,
        behaviour=behaviour,
        visited=training.visited or {},
        logged=training.logged or {},
    )


def _moments(evaluation: EvalResult) -> Moments | None:
    if evaluation.seen is None:
        return None
    count = int(evaluation.length.sum())
    means, squares = (evaluation.seen.sum(axis=0) / count).tolist()
    if not all(map(math.isfinite, squares)):
        raise TrialError("not_finite", "The environment's observations are not finite.")
    variances = (
        max(square - mean * mean, 0.0) for mean, square in zip(means, squares, strict=True)
    )
    return Moments(count, tuple(means), tuple(variances))


def _by_step(totals: Floats, training: TrainResult) -> Floats:
    """The episodes' totals at evenly spaced steps, so that seeds of unequal pace line up."""
    ends = training.length.cumsum()
    moments = (np.arange(_SAMPLES) + 0.5) * training.steps / _SAMPLES
    found: Floats = totals[np.minimum(np.searchsorted(ends, moments), len(ends) - 1)]
    return found


def _term_means(sums: Floats, training: TrainResult) -> tuple[float, ...]:
    if training.steps:
        return _means(_by_step(sums, training), TERM_SLICES)
    return tuple((sums / slicing(len(training.score), TERM_SLICES)[1]).tolist())


def _means(scores: Floats, most: int) -> tuple[float, ...]:
    slices, sizes = slicing(len(scores), most)
    return tuple((np.bincount(slices, scores) / sizes).tolist())


def _steps_to(threshold: float, training: TrainResult, horizon: int) -> float:
    """A run that never gets there is charged its whole allowance, so dying early is not fast."""
    window = min(THRESHOLD_WINDOW, len(training.score))
    running = np.concatenate(([0.0], training.score.cumsum()))
    reached = np.flatnonzero(running[window:] - running[:-window] >= threshold * window)
    if not len(reached):
        return float(training.steps or len(training.score) * horizon)
    return float(training.length[: reached[0] + window].sum())


def refuse_easier_training(spec: Spec, knob: str, fix: str) -> None:
    """A metric of the learning curve improves when a knob merely makes training easier."""
    if not spec.setup.is_script and spec.objective.metric in OF_TRAINING:
        raise BadInput(
            f"objective.metric={spec.objective.metric} is measured in training, which {knob} "
            f"can make easier.\n{fix}, or choose a metric of the evaluation, such as score."
        )
