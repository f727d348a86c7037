"""CMA-ES for policies, with restarts, written as a sequence of steps that the history replays.

Advice does not steer the search until it has earned that. It plays one screen, and CMA-ES draws
what it would have drawn without it. Only advice that is still ahead some generations later becomes
the start of a run. The first generation around a vector cannot decide this: a policy that stands
still beats random ones there, and leads nowhere.
"""

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from llmrl.core.evidence import Evidence
from llmrl.core.record import Cycle
from llmrl.core.trials import Measurement
from llmrl.presets.policy_search.finals import FULL_SCREEN, Finalist, Finals, Step, Steps, Told
from llmrl.presets.policy_search.frames import Frame, Observed, TableFrame
from llmrl.presets.policy_search.planning import MOST_STATES, Counts
from llmrl.presets.policy_search.vectors import Vector, is_table, knob_of, random_vector, vector_of

MEMO_FORMAT = 2

_FIRST_SERIES = 1000  # those below are the finalists'
_FINALS_SHARE = 0.2  # of the episodes
_SCOUTS = 8  # random policies that show what the observations are like
_PATIENCE = 4  # generations without progress
_PLANS = (50, 600, 1800)  # the planner's episodes after which its best table is a finalist
_NEARBY = 0.4  # the first step size of a run that starts from a policy
_ADVICE_WAIT = 10  # generations that CMA-ES has by itself before advice is compared with it


@dataclass(frozen=True)
class Plan:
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
    frame: Frame
    author: str
    origin: str
    generation: list[Told]

    @property
    def promise(self) -> float:
        """The mean merit of the generation's best quarter."""
        return float(np.mean([t.merit for t in self.generation[: len(self.generation) // 4]]))


class Evolution:
    """`step` is what to screen next, or None once nothing can be better."""

    def __init__(self, evidence: Evidence, plan: Plan, seed: int) -> None:
        self._evidence, self._plan = evidence, plan
        self._rng = np.random.default_rng(seed)
        self._series, self._observed = count(_FIRST_SERIES), Observed()
        self._episodes = self._in_finals = self._generations = self._next_advice = 0
        self._advice: Finalist | None = None  # while it waits to be compared
        baseline = vector_of(evidence.baseline)
        first = self._told(0, baseline, (), evidence.baseline_measurement)
        self._count(first)
        optimum = plan.optimum if evidence.problem.optimum is None else evidence.problem.optimum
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
        if self._plan.adviser and cycle.proposal.memo.get("format") == 1:
            return  # a hybrid of that format took other steps, so its search starts again
        patches, point = cycle.proposal.patches, tuple(cycle.proposal.memo.get("point", ()))
        vector = vector_of(patches[0].candidate) if patches else ()
        measurement = cycle.verdict.variants[0].measurement if patches else None
        told = self._told(cycle.number, vector, point, measurement)
        if self.step and self.step.vector is not None:  # advice must not shift the normalisation
            self._count(told)
        step = self._steps.send(told)
        self.step = None if self.finals.unbeatable else step

    def _told(self, cycle: int, vector: Vector, point: Vector, found: Measurement | None) -> Told:
        if found is None:
            return Told(cycle, vector, point, -math.inf, 0.0, None)
        aim = self._evidence.objective
        merit = aim.sign * found.metrics[aim.metric]
        return Told(cycle, vector, point, merit, found.spread.get(aim.metric, 0.0), found)

    def _count(self, told: Told) -> None:
        if told.measurement:
            self._episodes += told.measurement.seeds
            self._observed.add(told.measurement)

    def _search(self) -> Steps[None]:
        yield from self._ask_advice()
        series = next(self._series)
        for _ in range(0 if is_table(self._evidence) else _SCOUTS):
            vector = random_vector(self._evidence, self._rng)
            yield Step(vector, series, 1, "cmaes", "A random policy, to measure the observations.")
        if self._plan.adviser and is_table(self._evidence):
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
        for episode in range(1, _PLANS[-1] + 1):
            table = counts.exploring() if episode % 3 else counts.best()
            told = yield Step(table, next(self._series), 1, "planner", about)
            counts.add(told.measurement.trajectory if told.measurement else ())
            if episode in _PLANS:
                yield from self.finals.challenge(Finalist(counts.best(), "planner"))

    def _choose_start(self, from_champion: bool) -> Steps[_Run]:
        """Each possible start plays one generation on the same seeds, and the best goes on."""
        frames: dict[str, Frame] = {"table": TableFrame(knob_of(self._evidence))}
        if not is_table(self._evidence):
            frames = self._observed.frames(self._evidence, self._plan.bias)
        champion, starts = self.finals.champion, []
        for name, frame in frames.items():
            if from_champion:
                author = champion.author.removesuffix("cmaes").removesuffix("+") + "+cmaes"
                origin = f"the best so far, in {name} coordinates"
                starts.append(self._start(frame, champion.vector, author.lstrip("+"), origin))
            else:
                starts.append(self._start(frame, None, "cmaes", f"scratch, in {name} coordinates"))
        series = next(self._series)
        for run in starts:
            yield from self._generation(run, series, 1)
        return max(starts, key=lambda run: (run.promise, run.generation[0].merit))

    def _start(self, frame: Frame, policy: Vector | None, author: str, origin: str) -> _Run:
        from cmaes import CMA, SepCMA

        diagonal = isinstance(frame, TableFrame) and frame.size > 1
        strategy = (SepCMA if diagonal else CMA)(
            mean=np.zeros(frame.size) if policy is None else frame.point(policy),
            sigma=self._plan.sigma * (1.0 if policy is None else _NEARBY),
            population_size=self._plan.population or 8 + int(5 * math.log(frame.size)),
            seed=int(self._rng.integers(2**31)),
        )
        return _Run(strategy, frame, author, origin, [])

    def _evolve(self, run: _Run, noise_levels: tuple[int, ...]) -> Steps[None]:
        """When progress stalls, noise is suspected first: it takes the next number of seeds."""
        seeds, *more = noise_levels
        stalled, record, trend = 0, -math.inf, run.promise
        for turn in count():
            best, median = run.generation[0], run.generation[len(run.generation) // 2]
            # One long contest can use up the share, and plain progress must not wait for more.
            overtaken = self.finals.champion.outclassed_by(median.merit)
            if overtaken or self._in_finals <= _FINALS_SHARE * self._episodes:
                mean = run.frame.policy(np.array(run.strategy.mean))
                yield from self._challenge(Finalist(mean if turn % 2 else best.vector, run.author))
            self._generations += 1
            yield from self._ask_advice()
            if (yield from self._advice_beats(run)):
                return
            trend = run.promise if trend == -math.inf else 0.7 * trend + 0.3 * run.promise
            record, stalled = (trend, 0) if trend > record + 1e-9 else (record, stalled + 1)
            if median.merit == best.merit:
                stalled += 2  # a plateau, on which there is nothing to rank
            if len({told.vector for told in run.generation}) <= len(run.generation) // 3:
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
            vector = run.frame.policy(point)
            played.append(
                (yield Step(vector, series, seeds, run.author, about, tuple(point.tolist())))
            )
        played.sort(key=lambda told: -told.merit)
        run.generation = played
        if played[0].merit == played[-1].merit:
            return  # there is nothing to learn, and learning from chance would narrow the search
        if seeds > 1:
            half, series, again = played[: len(played) // 2], next(self._series), {}
            for told in half:
                second = yield Step(told.vector, series, seeds, run.author, about)
                again[told.cycle] = second.merit
            played[: len(half)] = sorted(half, key=lambda told: -told.merit - again[told.cycle])
        strategy.tell([(np.array(told.point), rank) for rank, told in enumerate(played)])

    def _ask_advice(self) -> Steps[None]:
        """If that is due. Advice that may be optimal does not wait, as it can end the search."""
        adviser = self._plan.adviser
        if not adviser or self._advice or self._episodes < self._next_advice:
            return
        self._next_advice = self._episodes + self._plan.every
        told = yield Step(None, 0, FULL_SCREEN, adviser, "")
        advice = Finalist(told.vector, adviser, [told])
        if self.finals.is_flawless(advice):
            yield from self._challenge(advice)
        elif told.measurement:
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
        return won and advice.merit() > run.promise

    def _challenge(self, rival: Finalist) -> Steps[bool]:
        before = self._episodes
        won = yield from self.finals.challenge(rival)
        self._in_finals += self._episodes - before
        return won
