"""The values that a study's objective can take, which no interval should pass."""

import math
import re
from dataclasses import dataclass, replace

from llmrl.core.spec import Spec
from llmrl.core.trials import WORST_QUARTILE, Measurement
from llmrl.core.verdicts import Interval, SealedTest

_RATE = re.compile(
    r"(^|[\W_])(success|solved|accuracy"
    r"|(success|win|solve|collision|crash|trap|timeout|failure)[\W_]?rate)([\W_]mean)?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Bounds:
    """Clipping removes only what cannot be true, so it costs no coverage and changes no verdict."""

    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, spec: Spec, *seen: Measurement | None) -> "Bounds":
        """objective.bounds, or 0 to 1 for a rate. None if a result lies outside, as percents do."""
        low, high = spec.objective_bounds or ((0.0, 1.0) if _is_rate(spec) else (cls.low, cls.high))
        means = (each.metrics.get(spec.objective.metric, low) for each in seen if each)
        return cls(low, high) if all(low <= mean <= high for mean in means) else cls()

    @classmethod
    def of_test(cls, spec: Spec, test: SealedTest) -> "Bounds":
        return cls.of(spec, test.baseline, test.tested)

    @property
    def width(self) -> float:
        return self.high - self.low

    def clip(self, found: Interval) -> Interval:
        """For a mean."""
        if not self.low <= found.mean <= self.high:
            return found
        return Interval(found.mean, max(found.low, self.low), min(found.high, self.high))

    def clip_gain(self, gain: Interval) -> Interval:
        """Not to the room above the measured baseline, since the true one may be lower."""
        return Bounds(-self.width, self.width).clip(gain)

    def clip_test(self, test: SealedTest) -> SealedTest:
        lost = test.finalist and replace(test.finalist, gain=self.clip_gain(test.finalist.gain))
        return replace(test, gain=self.clip_gain(test.gain), finalist=lost)


def _is_rate(spec: Spec) -> bool:
    metric = "score" if spec.objective.metric == WORST_QUARTILE else spec.objective.metric
    if not spec.setup.is_script:
        return "The share of" in spec.problem.metrics.get(metric, "")
    logged = spec.setup.logged_name(metric)
    return not logged.startswith("-") and any(map(_RATE.search, (metric, logged)))
