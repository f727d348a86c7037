"""CMA-ES for policies, with restarts, written as a sequence of steps that the history replays.

Advice does not steer the search until it has earned that. It plays one screen, and CMA-ES draws
what it would have drawn without it. Only advice that is still ahead some generations later becomes
the start of a run. The first generation around a vector cannot decide this: a policy that stands
still can beat random ones there, and lead nowhere.
"""

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from llmrl.core.evidence import Evidence
from llmrl.core.record import Cycle
from llmrl.core.trials import Measurement
from llmrl.presets.policy_search.coordinates import Coordinates, ObservationStats, TableCoordinates
from llmrl.presets.policy_search.finals import (
    FULL_SCREEN,
    Finalist,
    Finals,
    Step,
    StepResult,
    Steps,
)
from llmrl.presets.policy_search.planning import MOST_STATES, Counts
from llmrl.presets.policy_search.vectors import Vector, is_table, knob_of, random_vector, vector_of

MEMO_FORMAT = 2

_FIRST_SERIES = 1000  # those below are the finalists'
_FINALS_SHARE = 0.2  # of the episodes
_RANDOM_POLICIES = 8  # that show what the observations are like
_PATIENCE = 4  # generations without progress
_PLANNER_EPISODES = (50, 600, 1800)  # after each of which its best table is a finalist
_REFINING_SIGMA = 0.4  # the first step size of a run that starts from a policy
_ADVICE_WAIT = 10  # generations that CMA-ES has by itself before advice is compared with it


@dataclass(frozen=True)
class Settings:
    """`adviser` is `llm`, `random` or empty. It is asked again after `every` episodes.

    With an adviser, tables are also planned from trajectories.
    """

    population: int | None
    sigma: float
    bias: bool
    optimum: float | None
    adviser: str = ""
    every: int = 0


@dataclass
class _Run:
    """One strategy. `generation` is its latest, best first."""

    strategy: Any
    coordinates: Coordinates
    author: str
    origin: str
    generation: list[StepResult]

    @property
    def elite_merit(self) -> float:
        """The mean merit of the generation's best quarter."""
        return float(np.mean([t.merit for t in self.generation[: len(self.generation) // 4]]))


class Evolution:
    """`step` is what to screen next, or None once nothing can be better."""

    def __init__(self, evidence: Evidence, settings: Settings, seed: int) -> None:
        self._evidence, self._settings = evidence, settings
        self._rng = np.random.default_rng(seed)
        self._series, self._observations = count(_FIRST_SERIES), ObservationStats()
        self._episodes = self._in_finals = self._generations = self._next_advice = 0
        self._advice: Finalist | None = None  # while it waits to be compared
        baseline = vector_of(evidence.baseline)
        first = self._result(0, baseline, (), evidence.baseline_measurement)
        self._count(first)
        optimum = settings.optimum if evidence.problem.optimum is None else evidence.problem.optimum
        ceiling = optimum if evidence.objective.metric == "score" else None
        self.finals = Finals(Finalist(baseline, "cmaes", [first]), ceiling)
        self._steps = self._search()
        self.step: Step | None = next(self._steps)

    @property
    def favourite(self) -> Finalist:
        """What to confirm if the search ended now."""
        best, advice = self.finals.favourite, self._advice
        return advice if advice and advice.merit() > best.merit(screens=1) else best

    def read(self, cycle: Cycle) -> None:
        if self._settings.adviser and cycle.proposal.memo.get("format") == 1:
            return  # a hybrid of that format took other steps, so its search starts again
        patches, point = cycle.proposal.patches, tuple(cycle.proposal.memo.get("point", ()))
        vector = vector_of(patches[0].candidate) if patches else ()
        measurement = cycle.verdict.variants[0].measurement if patches else None
        result = self._result(cycle.number, vector, point, measurement)
        if self.step and self.step.vector is not None:  # advice must not shift the normalisation
            self._count(result)
        step = self._steps.send(result)
        self.step = None if self.finals.unbeatable else step

    def _result(
        self, cycle: int, vector: Vector, point: Vector, found: Measurement | None
    ) -> StepResult:
        if found is None:
            return StepResult(cycle, vector, point, -math.inf, 0.0, None)
        aim = self._evidence.objective
        merit = aim.sign * found.metrics[aim.metric]
        return StepResult(cycle, vector, point, merit, found.spread.get(aim.metric, 0.0), found)

    def _count(self, result: StepResult) -> None:
        if result.measurement:
            self._episodes += result.measurement.seeds
            self._observations.add(result.measurement)

    def _search(self) -> Steps[None]:
        yield from self._ask_advice()
        series = next(self._series)
        for _ in range(0 if is_table(self._evidence) else _RANDOM_POLICIES):
            vector = random_vector(self._evidence, self._rng)
            yield Step(vector, series, 1, "cmaes", "A random policy, to measure the observations.")
        if self._settings.adviser and is_table(self._evidence):
            yield from self._plan_tables()
        from_champion = self.finals.champion.author == "planner"
        while True:
            run = yield from self._choose_start(from_champion)
            before = self.finals.champion
            yield from self._evolve(run, (2, 4) if from_champion else (1, 2))
            # A run that found something is refined. After one that did not, the search starts anew.
            from_champion = self.finals.champion is not before

    def _plan_tables(self) -> Steps[None]:
        knob = knob_of(self._evidence)
        if knob.size > MOST_STATES:
            return
        counts = Counts(knob, self._evidence.problem.step_limit)
        about = "A table planned from the trajectories so far."
        for episode in range(1, _PLANNER_EPISODES[-1] + 1):
            table = counts.exploring() if episode % 3 else counts.best()
            result = yield Step(table, next(self._series), 1, "planner", about)
            counts.add(result.measurement.trajectory if result.measurement else ())
            if episode in _PLANNER_EPISODES:
                yield from self.finals.challenge(Finalist(counts.best(), "planner"))

    def _choose_start(self, from_champion: bool) -> Steps[_Run]:
        """Each possible start plays one generation on the same seeds, and the best goes on."""
        options: dict[str, Coordinates] = {"table": TableCoordinates(knob_of(self._evidence))}
        if not is_table(self._evidence):
            options = self._observations.coordinates(self._evidence, self._settings.bias)
        policy, author, origin = None, "cmaes", "scratch"
        if from_champion:
            policy, origin = self.finals.champion.vector, "the best so far"
            first_author = self.finals.champion.author.partition("+")[0]
            author = "cmaes" if first_author == "cmaes" else f"{first_author}+cmaes"
        starts = [
            self._start(coordinates, policy, author, f"{origin}, in {name} coordinates")
            for name, coordinates in options.items()
        ]
        series = next(self._series)
        for run in starts:
            yield from self._generation(run, series, 1)
        return max(starts, key=lambda run: (run.elite_merit, run.generation[0].merit))

    def _start(
        self, coordinates: Coordinates, policy: Vector | None, author: str, origin: str
    ) -> _Run:
        from cmaes import CMA, SepCMA

        diagonal = isinstance(coordinates, TableCoordinates) and coordinates.size > 1
        strategy = (SepCMA if diagonal else CMA)(
            mean=np.zeros(coordinates.size) if policy is None else coordinates.point(policy),
            sigma=self._settings.sigma * (1.0 if policy is None else _REFINING_SIGMA),
            population_size=self._settings.population or 8 + int(5 * math.log(coordinates.size)),
            seed=int(self._rng.integers(2**31)),
        )
        return _Run(strategy, coordinates, author, origin, [])

    def _evolve(self, run: _Run, noise_levels: tuple[int, ...]) -> Steps[None]:
        """When progress stalls, noise is suspected first: it takes the next number of seeds."""
        seeds, *more = noise_levels
        stalled, record, trend = 0, -math.inf, run.elite_merit
        for turn in count():
            best, median = run.generation[0], run.generation[len(run.generation) // 2]
            # One long contest can use up the share, and plain progress must not wait for more.
            overtaken = self.finals.champion.outclassed_by(median.merit)
            if overtaken or self._in_finals <= _FINALS_SHARE * self._episodes:
                mean = run.coordinates.policy(np.array(run.strategy.mean))
                yield from self._challenge(Finalist(mean if turn % 2 else best.vector, run.author))
            self._generations += 1
            yield from self._ask_advice()
            if (yield from self._advice_beats(run)):
                return
            trend = run.elite_merit if trend == -math.inf else 0.7 * trend + 0.3 * run.elite_merit
            record, stalled = (trend, 0) if trend > record + 1e-9 else (record, stalled + 1)
            if median.merit == best.merit:
                stalled += 2  # a plateau, on which there is nothing to rank
            if len({result.vector for result in run.generation}) <= len(run.generation) // 3:
                return  # its steps have shrunk below the precision
            if stalled >= _PATIENCE:
                if not more:
                    return
                seeds, stalled, record = more.pop(0), 0, -math.inf
            yield from self._generation(run, next(self._series), seeds)

    def _generation(self, run: _Run, series: int, seeds: int) -> Steps[None]:
        """All play the same seeds. If that is more than one, the better half play as many more."""
        strategy = run.strategy
        about = f"Generation {strategy.generation + 1} of a CMA-ES run from {run.origin}."
        played = []
        for _ in range(strategy.population_size):
            point = np.array([float(f"{value:.5g}") for value in strategy.ask()])
            vector = run.coordinates.policy(point)
            played.append(
                (yield Step(vector, series, seeds, run.author, about, tuple(point.tolist())))
            )
        played.sort(key=lambda result: -result.merit)
        run.generation = played
        if played[0].merit == played[-1].merit:
            return  # there is nothing to learn, and learning from chance would narrow the search
        if seeds > 1:
            half, series, again = played[: len(played) // 2], next(self._series), {}
            for result in half:
                second = yield Step(result.vector, series, seeds, run.author, about)
                again[result.cycle] = second.merit
            played[: len(half)] = sorted(
                half, key=lambda result: -result.merit - again[result.cycle]
            )
        strategy.tell([(np.array(result.point), rank) for rank, result in enumerate(played)])

    def _ask_advice(self) -> Steps[None]:
        """If that is due. Advice that may be optimal does not wait, as it can end the search."""
        adviser = self._settings.adviser
        if not adviser or self._advice or self._episodes < self._next_advice:
            return
        self._next_advice = self._episodes + self._settings.every
        result = yield Step(None, 0, FULL_SCREEN, adviser, "")
        advice = Finalist(result.vector, adviser, [result])
        if self.finals.is_flawless(advice):
            yield from self._challenge(advice)
        elif result.measurement:
            self._advice = advice

    def _advice_beats(self, run: _Run) -> Steps[bool]:
        """Whether waiting advice is ahead of both the champion and the run's latest generation.

        Advice that trails on the screen that it has played gets no more episodes.
        """
        advice = self._advice
        if advice is None or self._generations < _ADVICE_WAIT:
            return False
        won = self.favourite is advice and (yield from self._challenge(advice))
        self._advice = None
        return won and advice.merit() > run.elite_merit

    def _challenge(self, rival: Finalist) -> Steps[bool]:
        before = self._episodes
        won = yield from self.finals.challenge(rival)
        self._in_finals += self._episodes - before
        return won
