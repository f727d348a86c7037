"""Fixed rules look for the usual failures of RL training in the results of the current best.

- **Not learning:** the curve stays within its noise. The remedies are a higher learning rate, more
  exploration and a faster target network.
- **Still rising:** the last quarter beats the one before by a tenth of the room to improve. Take
  more updates a step, a higher learning rate or a faster target network.
- **Stalled:** the curve rose and levelled off. Explore more, or use larger batches.
- **Collapse:** the curve falls from its peak by 30% of its range. Take a lower learning rate,
  larger batches, tighter clipping or a slower target network.
- **The critic diverges:** the value loss grows 100 times, with no learning or a collapse. Lower the
  learning rate or the discount, or slow the target network.
- **Updates too large:** KL is over 0.05, or the clip fraction over 0.3. Take a lower learning rate,
  fewer epochs, tighter clipping or larger batches.
- **Updates too small:** KL stays under 0.001. Raise the learning rate or the epochs.
- **Entropy gone:** by halfway it is under a tenth of its first value, and the curve no longer
  rises. Explore more, or lower the learning rate.
- **A poor critic:** explained variance is under 0.1. Raise the value coefficient or the epochs.
- **One term dominates:** it is over 90% of the reward, and is not the task's. Lower its weight.
- **Reward hacking:** the training reward rises and success does not. Pay more for the task.
- **A short horizon:** 1 / (1 - gamma) is under both 50 and the episode's length. Raise gamma.
- **Timeouts:** they end over 10% of the episodes of a task with a goal. Add an exploration bonus,
  or pay more for progress.
- **Unsteady:** seeds differ by 40% of the room to improve. Explore for longer, or use larger
  batches.
- **Too timid or too reckless:** between segments, timeouts or collisions are the commoner failure.
  Change the weights of progress, the goal and the penalties.

A rule that lacks its series stays silent. Hyperparameters are matched to remedies by their usual
names, such as `lr` or `update_epochs`. The least tried remedy comes first, and one that has already
failed from the current best is dropped.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from llmrl.core.evidence import Evidence
from llmrl.core.logged import kind_of, means
from llmrl.core.trials import Measurement
from llmrl.proposers.roles import role_of, term_role

_NEARLY = 0.02  # of the optimum, or of the episodes
_OFTEN = 0.1  # of the episodes
_VERY_LOW = 0.75  # a success rate
_TREND, _SPREAD = 0.1, 0.4  # of the room to improve
_CLEAR = 3  # deviations of a curve's points
_COLLAPSE = 0.3  # of the curve's height
_ENTROPY_LEFT, _NO_ENTROPY = 0.1, 0.02  # of the first value; in nats
_LARGE_KL, _SMALL_KL, _OFTEN_CLIPPED = 0.05, 0.001, 0.3
_POOR_FIT = 0.1  # of the variance
_DIVERGED = 100  # times the early loss
_DROWNING = 0.9  # of all that is paid
_SHORT_HORIZON = 50  # steps


class Symptom(NamedTuple):
    """`figure` is the number that shows it, and `subject` the series or term that it is about."""

    name: str
    figure: float
    subject: str = ""


def diagnose(evidence: Evidence) -> list[Symptom]:
    """The gravest first. A race's opening may come before any result, and then has none."""
    found, optimum = evidence.measurement, evidence.problem.optimum
    if not found.seeds:
        return []
    if evidence.segment and "success_rate" in found.metrics:
        return list(_of_episodes(found.metrics))
    sign = evidence.objective.sign if evidence.objective.metric == "score" else 1
    score = sign * found.metrics["score"]
    if optimum is not None and sign > 0 and optimum - score <= _NEARLY * abs(optimum):
        return [Symptom("solved", optimum)]
    curve = [sign * value for value in found.curve] or list(_series(found, "return")[1])
    # With no known optimum, the way that training has come stands in for the way left to go.
    room = max(curve, default=0.0) - min(curve, default=0.0)
    room = optimum - score if optimum is not None and sign > 0 else room
    shape = _shape(curve, room)
    symptoms = [shape] if shape else []
    symptoms += _of_updates(found, shape.name if shape else "")
    symptoms += _of_rewards(found, curve)
    symptoms += _of_horizon(evidence)
    if found.spread.get("score", 0.0) > _SPREAD * room > 0:
        symptoms.append(Symptom("unsteady", found.spread["score"]))
    return symptoms


def _shape(curve: Sequence[float], room: float) -> Symptom | None:
    if len(curve) < 4:
        return None
    levels, quarters, noise = means(curve, 7), means(curve, 4), _noise(curve)
    start, peak, end = min(curve[0], levels[0]), max(levels), levels[-1]
    height = peak - min(levels)
    if peak - end > max(_CLEAR * noise, _COLLAPSE * height, _NEARLY * abs(peak)):
        return Symptom("collapse", (peak - end) / height)
    if peak - levels[0] <= max(_CLEAR * noise, _NEARLY * max(abs(start), room)):
        return Symptom("flat", end)
    trend = quarters[-1] - quarters[-2]
    is_rising = trend > max(_TREND * room, noise)
    return Symptom("learning", trend) if is_rising else Symptom("stalled", end)


def _noise(curve: Sequence[float]) -> float:
    """The deviation of one point. Second differences leave out a steady rise."""
    bends = [abs(b - a) for a, b in pairwise(b - a for a, b in pairwise(curve))]
    return 1.48 * median(bends) / math.sqrt(6) if bends else 0.0


def _series(found: Measurement, kind: str) -> tuple[str, tuple[float, ...]]:
    """The longest logged series of that kind, with its name."""
    own = [(name, values) for name, values in found.logged.items() if kind_of(name) == kind]
    return max(own, key=lambda each: len(each[1]), default=("", ()))


def _late(values: Sequence[float]) -> float:
    return fmean(values[len(values) // 2 :])


def _of_updates(found: Measurement, shape: str) -> Iterator[Symptom]:
    name, loss = _series(found, "value_loss")
    early = fmean(loss[: len(loss) // 3 + 1]) if loss else 0.0
    if loss and loss[-1] > _DIVERGED * early > 0 and shape in ("flat", "collapse"):
        yield Symptom("diverging", loss[-1] / early, name)
    (kl_name, kl), (clip_name, clipped) = _series(found, "kl"), _series(found, "clip_fraction")
    if kl and max(means(kl, 3)) > _LARGE_KL:
        yield Symptom("large_updates", max(means(kl, 3)), kl_name)
    elif clipped and max(means(clipped, 3)) > _OFTEN_CLIPPED:
        yield Symptom("large_updates", max(means(clipped, 3)), clip_name)
    elif kl and max(map(abs, kl)) < _SMALL_KL and shape in ("flat", "learning"):
        yield Symptom("small_updates", fmean(kl), kl_name)
    name, entropy = _series(found, "entropy")
    if "loss" in name.lower() and entropy and entropy[0] < 0:  # as Stable-Baselines3 logs it
        entropy = tuple(-value for value in entropy)
    if len(entropy) > 2 and entropy[0] >= 0 and shape != "learning":
        halfway = entropy[len(entropy) // 2]
        if halfway < max(_ENTROPY_LEFT * entropy[0], _NO_ENTROPY):
            yield Symptom("entropy_gone", halfway, name)
    name, explained = _series(found, "explained_variance")
    if explained and _late(explained) < _POOR_FIT and shape != "stalled":
        yield Symptom("poor_critic", _late(explained), name)


def _of_rewards(found: Measurement, curve: Sequence[float]) -> Iterator[Symptom]:
    logged = {n: values for n, values in found.logged.items() if kind_of(n) == "reward_term"}
    terms = found.terms or logged
    sizes = {name: fmean(map(abs, values)) for name, values in terms.items() if any(values)}
    if len(terms) > 1 and sizes:
        largest = max(sizes, key=sizes.__getitem__)
        share = sizes[largest] / sum(sizes.values())
        if share > _DROWNING and term_role(largest) != "task":
            yield Symptom("drowning", share, largest)
    paid = [sum(part) for part in zip(*found.terms.values(), strict=False)] or curve
    success = _series(found, "success")[1]
    unshaped = [term_role(name) for name in found.terms] == ["task"]
    if unshaped or len(paid) < 4 or not _rises(paid, by=0.2 * max(map(abs, paid))):
        return
    if len(success) > 3:
        if _late(success) < _VERY_LOW and not _rises(success, by=_NEARLY):
            yield Symptom("reward_hacking", _late(success), "the success rate")
    elif found.terms and len(curve) > 3 and not _rises(curve, by=0.0):
        yield Symptom("reward_hacking", _late(curve), "the score")


def _rises(values: Sequence[float], by: float) -> bool:
    quarters = means(values, 4)
    noise = _noise(values) if len(values) > 4 else 0.0
    return quarters[-1] - quarters[0] > max(by, 2 * noise)


def _of_horizon(evidence: Evidence) -> Iterator[Symptom]:
    found = evidence.measurement
    lengths = _series(found, "length")[1]
    length = found.metrics.get("length", lengths[-1] if lengths else 0.0)
    has_goal = "success_rate" in found.metrics
    values = evidence.incumbent.values.items()
    discount = next((value for name, value in values if role_of(name).name == "discount"), None)
    if isinstance(discount, float) and 0 <= discount < 1:
        horizon = 1 / (1 - discount)
        # Beyond that, a horizon far shorter than the episode is usual.
        if horizon < min(length, _SHORT_HORIZON):
            yield Symptom("short_sighted", horizon)
    if has_goal and found.metrics.get("timeout_rate", 0.0) > _OFTEN:
        yield Symptom("lost", found.metrics["timeout_rate"])


def _of_episodes(metrics: Mapping[str, float]) -> Iterator[Symptom]:
    """Which way a policy goes wrong more often. One segment is too short to show a trend."""
    timeouts = metrics["timeout_rate"]
    mishaps = metrics.get("collision_rate", metrics.get("trap_rate", 0.0))
    if max(timeouts, mishaps) > _NEARLY:
        yield Symptom("timid", timeouts) if timeouts > mishaps else Symptom("reckless", mishaps)
    if metrics["success_rate"] < _VERY_LOW:
        yield Symptom("failing", metrics["success_rate"])
