"""What the budget still allows. The model's calls, tokens and dollars are the tape's to count.

Caps are hard, and hold across a resume. `llmrl check` refuses a budget that cannot pay for one
cycle, and names one that can.

- **Steps.** A cycle begins only if all of it would fit at the pace so far. Each batch of trials
  must then fit at its worst case, with every episode running to the step limit and as much set
  aside for the final test, so a study usually ends well under the cap. A failed trial is charged
  its worst case. The ablation is skipped if it does not fit.
- **Time** for the final test is reserved at twice what trials, and starting a worker, have taken so
  far. A cycle or a call that would use that time is cut off, and resuming with a higher cap
  finishes it. If even the final test does not fit, the study stops and can be resumed. Python's
  start-up, the final plots and MLflow's last update are outside the cap, and loading a local model
  is not interrupted.
"""

import math
from typing import Literal

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.core.spec import Spec
from llmrl.search.contest import Gate, SearchGate, has_small_cycles
from llmrl.search.journal import Journal

SMOKE_EPISODES, SMOKE_EVAL_EPISODES = 5, 2

_TIME_MARGIN = 2.0  # on every time that is measured
_START_SECONDS = 2.0  # assumed for starting a worker, until one has been timed
_GYMNASIUM_STEP_SECONDS = 5e-5  # assumed, as no such step is timed before the sealed test

# What a batch must leave room for: a "search" for all that follows, the "closing" confirmation for
# the sealed test, and what is "owed" (the baseline, that test and the ablation) for nothing.
Phase = Literal["search", "closing", "owed"]


def cycle_steps(spec: Spec, gate: Gate) -> int:
    """The most environment steps that a cycle can take."""
    return cycle_episodes(spec, gate) * spec.problem.step_limit


def cycle_episodes(spec: Spec, gate: Gate) -> int:
    """The most episodes that a cycle can take."""
    training = spec.setup.training
    episodes = gate.most_episodes(spec.variants, training.episodes, training.eval_episodes)
    if any(knob.kind == "code" for knob in spec.knobs):
        episodes += spec.variants * (SMOKE_EPISODES + SMOKE_EVAL_EPISODES)
    return episodes


def closing_trials(spec: Spec, gate: Gate) -> int:
    """The most trials of a gate's last confirmation, before the sealed test."""
    return gate.closing_trials(spec) if isinstance(gate, SearchGate) else 0


def spare_trials(spec: Spec, gate: Gate) -> int | None:
    """What the first caps leave once a study of one cycle is paid for. None if unbounded."""
    each, budget, needed = spec.episodes_per_trial, spec.budget, first_cycle_episodes(spec, gate)
    spare = [] if budget.episodes is None else [budget.episodes - needed]
    if budget.env_steps is not None:
        episodes = budget.env_steps // spec.problem.step_limit
        spare.append(episodes - needed - 2 * spec.test_seeds * each)
    return max(min(spare) // each, 0) if spare else None


def least_steps(spec: Spec, gate: Gate) -> int:
    """What `budget.env_steps` must be for the baseline and its sealed test."""
    trials = gate.screen_seeds + spec.test_trials(spec.budget)
    return spec.setup_steps + trials * spec.steps_per_trial


def first_cycle_episodes(spec: Spec, gate: Gate) -> int:
    """What `budget.episodes` must be for a study of one cycle."""
    trials = gate.screen_seeds + closing_trials(spec, gate)
    return trials * spec.episodes_per_trial + cycle_episodes(spec, gate)


def first_cycle_trainings(spec: Spec, gate: Gate) -> int:
    """Likewise `budget.trainings`."""
    searching = first_cycle_episodes(spec, gate) / spec.episodes_per_trial
    return math.ceil(searching) + 2 * spec.test_trials(spec.budget)


def first_cycle_steps(spec: Spec, gate: Gate, pace: float = 1.0) -> int:
    """Likewise `budget.env_steps`, if trials take this share of the most steps that they can."""
    each, baseline = spec.steps_per_trial, gate.screen_seeds * spec.steps_per_trial
    test = spec.test_trials(spec.budget) * each
    spent = least_steps(spec, gate) - test - math.floor(baseline * (1 - pace))
    cycle = cycle_steps(spec, gate) + closing_trials(spec, gate) * each
    if not has_small_cycles(gate):  # as BudgetTracker._cap_on_cycle will judge it
        screen = (spec.variants + 1) * baseline
        cycle = max(math.ceil(cycle * min(spent / baseline, 1)), screen)
    return spent + cycle + 2 * test


def first_cycle_seconds(spec: Spec, gate: Gate, trial_seconds: float) -> float:
    """Likewise `budget.minutes`, in seconds and without the wait for a model."""
    searching = first_cycle_episodes(spec, gate) / spec.episodes_per_trial * trial_seconds
    starts = 2 if closing_trials(spec, gate) else 1
    test = _test_seconds(spec, spec.budget, trial_seconds)
    return starts * _START_SECONDS + searching + _TIME_MARGIN * (test + _START_SECONDS)


def _test_seconds(spec: Spec, budget: Budget, trial_seconds: float) -> float:
    test = 2 * spec.test_trials(budget) * trial_seconds
    if not spec.setup.training.episodes:  # a fixed policy is tested in Gymnasium, not compiled
        test = max(test, spec.test_seeds * spec.steps_per_trial * _GYMNASIUM_STEP_SECONDS)
    return test


def check_budget(spec: Spec, gate: Gate) -> None:
    """Refuse a cap under which no study could finish."""
    least = least_steps(spec, gate)
    if spec.budget.env_steps is not None and spec.budget.env_steps < least:
        raise BadInput(
            f"budget.env_steps={spec.budget.env_steps} cannot pay for the baseline and the final "
            f"test, which can take {least:,} steps.\nRaise it (budget.env_steps="
            f"{first_cycle_steps(spec, gate)} pays for one cycle), "
            f"or lower test_seeds or training.{spec.setup.training.length[1]}s."
        )
    trainings, least = spec.budget.trainings, gate.screen_seeds + spec.test_trials(spec.budget)
    if trainings is not None and trainings < least:
        raise BadInput(
            f"budget.trainings={trainings} cannot pay for the baseline and the final test, which "
            f"take {least} under this gate.\nUse gate=race, which fits itself to the budget, or "
            f"budget.trainings={first_cycle_trainings(spec, gate)}, which pays for one cycle."
        )
    baseline = gate.screen_seeds * spec.episodes_per_trial
    if spec.budget.episodes is not None and spec.budget.episodes < baseline:
        raise BadInput(
            f"budget.episodes={spec.budget.episodes} cannot pay for the baseline's {baseline:,}.\n"
            f"Raise it: budget.episodes={first_cycle_episodes(spec, gate)} pays for one cycle."
        )


class BudgetTracker:
    """Whether to begin a cycle is judged from the pace so far. The caps are enforced by batch."""

    def __init__(self, journal: Journal, gate: Gate) -> None:
        self._journal, self._record, self._gate = journal, journal.record, gate
        self._trial_seconds: dict[str, float] = {}
        self._start_seconds = 0.0
        self._cycle_began: float | None = None

    def note_overhead(self, seconds: float) -> None:
        """Learn what a batch takes besides its trials. The longest had a worker to start."""
        self._start_seconds = max(self._start_seconds, seconds)

    def note_speed(self, candidate_id: str, seconds: float) -> None:
        """Learn how long a candidate's trial takes."""
        self._trial_seconds[candidate_id] = seconds

    def why_no_cycle(self) -> str | None:
        """The cap that cannot pay for a whole cycle and the sealed test, if any."""
        record, spec, budget = self._record, self._record.spec, self._record.budget
        if len(record.cycles) >= budget.cycles:
            return f"budget.cycles={budget.cycles} is reached"
        if cap := self._cap_on_cycle():
            closing = " and the last confirmation" if closing_trials(spec, self._gate) else ""
            return f"{cap} cannot pay for another cycle{closing}"
        screen = (spec.variants + 1) * self._gate.screen_seeds
        left = self.search_seconds()
        now, began = self._journal.seconds, self._cycle_began
        last_cycle, self._cycle_began = 0.0 if began is None else now - began, now
        if left is not None and left < max(last_cycle, screen * self._seconds_per_trial()):
            return f"budget.minutes={budget.minutes:g} cannot pay for another cycle"
        return None

    def admit(self, steps: int, trainings: float, phase: Phase) -> float | None:
        """The seconds that a batch may take. Raises `OutOfBudget` if its steps might not fit.

        Finished trials only lower the worst case, so a batch is admitted again on resume.
        """
        if not self._fits(steps, before_test=phase != "owed"):
            cap = self._record.budget.env_steps
            raise OutOfBudget(f"budget.env_steps={cap} cannot pay for the next trials")
        if cap_words := self._cap_on_trainings(trainings, before_test=phase != "owed"):
            raise OutOfBudget(f"{cap_words} cannot pay for the next trials")
        if phase == "owed":
            return self._journal.seconds_left()
        return self.search_seconds() if phase == "search" else self._closing_seconds()

    def share_of(self, seconds: float) -> float:
        """What a failed trial costs of a training. It is timed only under a cap on those."""
        whole = self._trial_seconds.get(self._record.spec.baseline.id)
        return min(seconds / whole, 1.0) if whole and self._record.budget.trainings else 1.0

    def cap_passed(self, steps: int, episodes: int, more: int) -> str | None:
        """The cap that `more` episodes on top of those totals, and the study's end, could pass."""
        spec, budget = self._record.spec, self._record.budget
        more += closing_trials(spec, self._gate) * spec.episodes_per_trial
        needed = more * spec.problem.step_limit + 2 * spec.test_seeds * spec.steps_per_trial
        if budget.env_steps is not None and steps + needed > budget.env_steps:
            return f"budget.env_steps={budget.env_steps}"
        return self._cap_on_episodes(episodes + more)

    def search_seconds(self) -> float | None:
        """The time left once the sealed test, and any confirmation before it, is provided for."""
        left, closing = self._closing_seconds(), closing_trials(self._record.spec, self._gate)
        if left is None or not closing:
            return left
        return left - closing * self._seconds_per_trial() - _START_SECONDS

    def _closing_seconds(self) -> float | None:
        """The time left once the sealed test is provided for."""
        left = self._journal.seconds_left()
        if left is None:
            return None
        test = _test_seconds(self._record.spec, self._record.budget, self._seconds_per_trial())
        # A cycle that is cut off takes its worker with it, so the test must start another.
        return left - _TIME_MARGIN * (test + (self._start_seconds or _START_SECONDS))

    def _cap_on_cycle(self) -> str | None:
        record, spec = self._record, self._record.spec
        episodes = cycle_episodes(spec, self._gate)
        if cap := self._cap_on_trainings((spec.variants + 1) * self._gate.screen_seeds, True):
            return cap
        if has_small_cycles(self._gate):
            return self.cap_passed(record.spent.env_steps, record.episodes, episodes)
        pace = min(record.spent.env_steps / (record.spent.trials * spec.steps_per_trial), 1)
        screen = (spec.variants + 1) * self._gate.screen_seeds
        needed = max(cycle_steps(spec, self._gate) * pace, screen * spec.steps_per_trial)
        if not self._fits(needed, before_test=True):
            return f"budget.env_steps={record.budget.env_steps}"
        return self._cap_on_episodes(record.episodes + episodes)

    def _cap_on_trainings(self, trainings: float, before_test: bool) -> str | None:
        record, cap = self._record, self._record.budget.trainings
        test = 2 * record.spec.test_trials(record.budget) if before_test else 0
        fits = cap is None or record.spent.trainings + trainings + test <= cap + 1e-6
        return None if fits else f"budget.trainings={cap}"

    def _cap_on_episodes(self, episodes: int) -> str | None:
        cap = self._record.budget.episodes
        return f"budget.episodes={cap}" if cap is not None and episodes > cap else None

    def _fits(self, steps: float, before_test: bool) -> bool:
        record, spec, cap = self._record, self._record.spec, self._record.budget.env_steps
        test = 2 * spec.test_trials(record.budget) * spec.steps_per_trial if before_test else 0
        return cap is None or record.spent.env_steps + (steps + test) * self._overrun() <= cap

    def _overrun(self) -> float:
        """A script may train for more steps than it is given, as to finish a rollout."""
        spec, spent = self._record.spec, self._record.spent
        if not (spec.setup.is_script and spent.trials):
            return 1.0
        return max(spent.env_steps / (spent.trials * spec.steps_per_trial), 1.0)

    def _seconds_per_trial(self) -> float:
        """For the slowest candidate that the sealed test might have to run."""
        record = self._record
        patches = record.proposal.patches if record.proposal else ()
        rivals = [record.spec.baseline, record.incumbent, *(patch.candidate for patch in patches)]
        rivals += [seen[1] for state in record.states if (seen := state.best_seen(record))]
        known = [self._trial_seconds[c.id] for c in rivals if c.id in self._trial_seconds]
        return max(known, default=record.trial_seconds / max(record.spent.trials, 1))
