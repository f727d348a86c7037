"""The trials that the default gate spends on a cycle, against designs with a fixed number of seeds.

A cycle has three placebos, and one has a gain planted in its scores. Its trials are drawn from a
pool of real training runs. Each fixed design has the gate's `alpha`, and the fewest seeds with
which its power is within one point of the gate's at every planted gain.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import stdtrit
from timing import Row, at_least, spec_of

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.seeds import Seeds
from llmrl.core.trials import Outcome, Trial
from llmrl.runtime.components import build
from llmrl.search.contest import Contest
from llmrl.trainers.trial import run_trial

GAINS = (0.0, 0.5, 1.0, 2.0)  # in run-to-run standard deviations
CYCLES, POOL, VARIANTS, MOST_SEEDS = 1000, 1000, 3, 128
TOLERANCE = 0.01

# For each gain, the share of cycles that accepted, and their mean trials.
Result = tuple[list[float], list[float]]


class Cycles:
    def __init__(self) -> None:
        self.spec = spec = spec_of("proposer=placebo", "guardrails.trap_rate=null")
        self.sides = [Candidate({**spec.baseline.values, SALT: s}) for s in range(VARIANTS + 1)]
        self.pool = [
            [_scored(run_trial(spec.setup, Trial(side, seed))) for side in self.sides]
            for seed in Seeds(1).draw("screen", 0, POOL)
        ]
        self.scores = np.array([[run.metrics["score"] for run in row] for row in self.pool])
        rng, shape = np.random.default_rng(0), (CYCLES, 2 * MOST_SEEDS, VARIANTS + 1)
        self.rows = np.array([rng.permutation(POOL)[: shape[1]] for _ in range(CYCLES)])
        # Shuffled on each seed, so that no placebo keeps the luck that it had in the pool.
        self.columns = rng.permuted(np.broadcast_to(np.arange(shape[2]), shape), axis=2)
        self.deviation = float(self.scores.std())

    def gated(self, gate: Any) -> Result:
        found = [[self._judge(gate, cycle, gain) for cycle in range(CYCLES)] for gain in GAINS]
        power, trials = np.mean(found, axis=1).T
        return list(power), list(trials)

    def flat(self, seeds: int, alpha: float) -> Result:
        """Everything on the same seeds, and the best variant tested with Bonferroni's level."""
        drawn = self.scores[self.rows[:, :seeds, None], self.columns[:, :seeds]]
        gaps, power = drawn[..., 1:] - drawn[..., :1], []
        needed = stdtrit(seeds - 1, 1 - alpha / VARIANTS) * gaps.std(1, ddof=1) / seeds**0.5
        for gain in GAINS:
            means = gaps.mean(1) + np.eye(VARIANTS)[0] * gain * self.deviation
            best = means.argmax(1)
            proven = (means > needed)[np.arange(CYCLES), best]
            power.append(float(np.mean(proven & ((best == 0) | (not gain)))))
        return power, [(VARIANTS + 1) * seeds] * len(GAINS)

    def _judge(self, gate: Any, cycle: int, gain: float) -> tuple[bool, int]:
        @cache
        def outcome(side: int, place: int) -> Outcome:
            run = self.pool[self.rows[cycle, place]][self.columns[cycle, place, side]]
            return _scored(run, gain * self.deviation) if side == 1 else run

        def measure(
            stage: str, rivals: Sequence[Candidate], seeds: int, _: Any = None
        ) -> list[Any]:
            places = range(MOST_SEEDS, MOST_SEEDS + seeds) if stage == "confirm" else range(seeds)
            return [[outcome(rival.values[SALT], place) for place in places] for rival in rivals]

        incumbent, *variants = self.sides
        contest = Contest(incumbent, incumbent, tuple(variants), self.spec.objective, (), measure)
        verdict = gate.judge(contest)
        accepted = verdict.kind == "accepted" and (not gain or verdict.nominee == 0)
        return accepted, outcome.cache_info().currsize


def _scored(run: Outcome, bonus: float = 0.0) -> Outcome:
    """Only the score, which is all that the gate needs and is quick to summarize."""
    return replace(run, metrics={"score": run.metrics["score"] + bonus}, curve=(), terms={})


def fewest_seeds(design: Callable[[int], Result], power: Sequence[float]) -> tuple[int, Result]:
    design, low, high = cache(design), 2, MOST_SEEDS
    while low < high:
        middle = (low + high) // 2
        pairs = zip(design(middle)[0][1:], power[1:], strict=True)
        enough = all(theirs >= ours - TOLERANCE for theirs, ours in pairs)
        low, high = (low, middle) if enough else (middle + 1, high)
    return low, design(low)


def rows() -> Iterator[Row]:
    cycles = Cycles()
    gate = build(cycles.spec.gate)
    power, trials = cycles.gated(gate)
    yield Row(
        f"The gate at gains of {', '.join(f'{gain:g}' for gain in GAINS)} standard deviations",
        f"accepts {', '.join(f'{share:.1%}' for share in power)}; "
        f"takes {', '.join(f'{count:.0f}' for count in trials)} trials",
    )
    designs: dict[str, Callable[[int], Result]] = {
        "every variant on {} seeds": lambda seeds: cycles.flat(seeds, gate.alpha),
        "its own screen, then {} seeds": lambda seeds: cycles.gated(replace(gate, looks=[seeds])),
    }
    for name, design in designs.items():
        seeds, (accepts, spent) = fewest_seeds(design, power)
        detail = f"{fmean(trials):.0f} against {fmean(spent):.0f}, which errs in {accepts[0]:.1%}"
        work = f"Its trials, against {name.format(seeds)}"
        yield at_least(work, fmean(spent) / fmean(trials), 1.5, detail)


if __name__ == "__main__":
    print(*rows(), sep="\n")
