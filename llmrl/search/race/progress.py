"""How far a run has come, as a share of the baseline's length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llmrl.core.race import TrainingRun
from llmrl.core.spec import Spec
from llmrl.core.trials import CurvePoint

_MOST_POINTS = 100
_UNSEEN_SECONDS = 1.0  # that a lost run may have gone on after its last sign of life


def thinned(points: Sequence[CurvePoint]) -> tuple[CurvePoint, ...]:
    """The mean score of each of at most a hundred equal parts, at the place where that ends."""
    if len(points) <= _MOST_POINTS:
        return tuple(points)
    ends = _ends(len(points), _MOST_POINTS)
    totals = np.cumsum([0.0, *(point.score for point in points)])[[0, *ends]]
    means = np.diff(totals) / np.diff([0, *ends])
    return tuple(
        points[end - 1]._replace(score=float(f"{mean:.6g}"))
        for end, mean in zip(ends, means, strict=True)
    )


@dataclass(frozen=True)
class Length:
    """A whole training's: its last logged step, the points that it logs and its seconds.

    Each is 0 where it is not known. `tests` is what agent.test costs, in trainings. It is `regular`
    if other settings too logged just so many points, whose count is then as good as a step.
    """

    steps: int = 0
    points: int = 0
    seconds: float = 0.0
    tests: float = 0.0
    regular: bool = False

    @classmethod
    def of(cls, spec: Spec, runs: Sequence[TrainingRun]) -> "Length":
        """That of the baseline's first complete run. Until then, what the settings say."""
        first = next((r for r in runs if r.outcome and r.candidate.id == spec.baseline.id), None)
        if first is None:
            return cls(spec.setup.training.steps or 0)
        # Where training lasts a number of episodes, its steps depend on how well it goes.
        in_steps = spec.setup.is_script or spec.setup.training.steps
        steps = first.step if in_steps else None
        tests = first.outcome.test_seconds if first.outcome else 0.0
        seconds = max(first.seconds - tests, 1e-3) if tests else first.seconds
        tests = min(tests / seconds, 1.0) if tests else 0.0
        counts = {run.points for run in runs if run.outcome and run.candidate != first.candidate}
        regular = not steps and first.points > 1 and counts == {first.points}
        return cls(steps or 0, first.points, seconds, tests, regular)

    def shares(self, run: TrainingRun) -> list[float]:
        """Where each point of its curve lies. Empty if that cannot be told yet."""
        if self.steps and all(point.step is not None for point in run.curve):
            return [(point.step or 0) / self.steps for point in run.curve]
        if not (self.points and self.seconds):
            return []
        # Short episodes make many points early, and a slow setting takes long for each. By the
        # smaller of the two, neither is taken to be further on than it is.
        places = zip(_ends(run.points, len(run.curve)), run.curve, strict=True)
        by_count = [end / self.points for end, _ in places]
        if run.outcome:
            return [share / by_count[-1] for share in by_count]
        if self.regular:
            return by_count
        by_time = (point.seconds / self.seconds for point in run.curve)
        return list(map(min, by_count, by_time))

    def cost(self, run: TrainingRun) -> float:
        """In steps where its log has them, else in time or regular points, whichever is more."""
        tests = self.tests * run.tested
        if run.outcome:
            return round(1.0 + tests, 4)
        step = run.step if self.steps else None
        shares = [] if step is None else [max(step, 0) / self.steps + tests]
        shares += [run.points / self.points + tests] if self.regular else []
        # The log of a run that was cut off may not have been read to its end.
        if self.seconds and (step is None or run.state == "lost"):
            shares.append((run.seconds + _UNSEEN_SECONDS * (run.state == "lost")) / self.seconds)
        return round(min(max(shares, default=1.0), 1.0 + tests), 4)


def _ends(total: int, parts: int) -> list[int]:
    return [total * part // parts for part in range(1, parts + 1)]
