"""What the budget still allows. The model's calls, tokens and dollars are the tape's to count."""

from llmrl.core.errors import BadInput
from llmrl.core.spec import Spec
from llmrl.search.contest import Gate
from llmrl.search.journal import Journal
from llmrl.search.periodic import PeriodicGate

SMOKE_EPISODES, SMOKE_EVAL_EPISODES = 5, 2

_TIME_MARGIN = 2.0  # on the measured time of a trial
_GYMNASIUM_STEP_SECONDS = 5e-5  # assumed, as no such step is timed before the sealed test
_BATCH_SECONDS = 1.5  # to start a batch, and perhaps its worker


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
    """The most trials of the confirmation that a periodic gate holds before the sealed test."""
    return gate.most_trials(spec, final=True) if isinstance(gate, PeriodicGate) else 0


def spare_trials(spec: Spec, gate: Gate) -> int | None:
    """What the first caps leave once a study of one cycle is paid for. None if unbounded."""
    each, budget = spec.episodes_per_trial, spec.budget
    needed = (gate.screen_seeds + closing_trials(spec, gate)) * each + cycle_episodes(spec, gate)
    spare = [] if budget.episodes is None else [budget.episodes - needed]
    if budget.env_steps is not None:
        episodes = budget.env_steps // spec.problem.step_limit
        spare.append(episodes - needed - 2 * spec.test_seeds * each)
    return max(min(spare) // each, 0) if spare else None


def least_steps(spec: Spec, gate: Gate) -> int:
    """What `budget.env_steps` must be for the baseline and its sealed test."""
    return (gate.screen_seeds + spec.test_seeds) * spec.steps_per_trial


def check_budget(spec: Spec, gate: Gate) -> None:
    """Refuse a cap under which no study could finish."""
    least = least_steps(spec, gate)
    if spec.budget.env_steps is not None and spec.budget.env_steps < least:
        with_cycle = least + spec.test_seeds * spec.steps_per_trial + cycle_steps(spec, gate)
        with_cycle += closing_trials(spec, gate) * spec.steps_per_trial
        raise BadInput(
            f"budget.env_steps={spec.budget.env_steps} cannot pay for the baseline and the sealed "
            f"test, which can take {least:,} steps.\nRaise it (one cycle needs {with_cycle}), or "
            "lower test_seeds or training.episodes."
        )
    baseline = gate.screen_seeds * spec.episodes_per_trial
    if spec.budget.episodes is not None and spec.budget.episodes < baseline:
        closing = closing_trials(spec, gate) * spec.episodes_per_trial
        raise BadInput(
            f"budget.episodes={spec.budget.episodes} cannot pay for the baseline's {baseline:,}.\n"
            f"Raise it: one cycle needs {baseline + cycle_episodes(spec, gate) + closing}."
        )


class Allowance:
    """Steps are reserved at their worst case. Time is reserved from what trials have taken."""

    def __init__(self, journal: Journal, gate: Gate) -> None:
        self._journal, self._record, self._gate = journal, journal.record, gate
        self._trial_seconds: dict[str, float] = {}

    def note_speed(self, candidate_id: str, seconds: float) -> None:
        """Learn how long a candidate's trial takes."""
        self._trial_seconds[candidate_id] = seconds

    def why_no_cycle(self) -> str | None:
        """The cap that cannot pay for a whole cycle and the sealed test, if any."""
        record, spec, budget = self._record, self._record.spec, self._record.budget
        if len(record.cycles) >= budget.cycles:
            return f"budget.cycles={budget.cycles} is reached"
        episodes = cycle_episodes(spec, self._gate)
        if cap := self.cap_passed(record.spent.env_steps, record.episodes, episodes):
            return f"{cap} cannot pay for another cycle"
        left = self.search_seconds()
        screen = (spec.variants + 1) * self._gate.screen_seeds
        if left is not None and left < screen * self._seconds_per_trial():
            return f"budget.minutes={budget.minutes:g} cannot pay for another cycle"
        return None

    def cap_passed(self, steps: int, episodes: int, more: int) -> str | None:
        """The cap that `more` episodes on top of those totals, and the study's end, could pass."""
        spec, budget = self._record.spec, self._record.budget
        more += closing_trials(spec, self._gate) * spec.episodes_per_trial
        needed = more * spec.problem.step_limit + 2 * spec.test_seeds * spec.steps_per_trial
        if budget.env_steps is not None and steps + needed > budget.env_steps:
            return f"budget.env_steps={budget.env_steps}"
        if budget.episodes is not None and episodes + more > budget.episodes:
            return f"budget.episodes={budget.episodes}"
        return None

    def affords(self, trials: int) -> bool:
        """Whether the steps of that many more trials fit."""
        record, cap = self._record, self._record.budget.env_steps
        return cap is None or record.spent.env_steps + trials * record.spec.steps_per_trial <= cap

    def seconds(self) -> float | None:
        """The time left in all."""
        minutes = self._record.budget.minutes
        return None if minutes is None else minutes * 60 - self._journal.seconds

    def search_seconds(self) -> float | None:
        """The time left once the sealed test, and any confirmation before it, is provided for."""
        left, closing = self.closing_seconds(), closing_trials(self._record.spec, self._gate)
        if left is None or not closing:
            return left
        return left - closing * self._seconds_per_trial() - _BATCH_SECONDS

    def closing_seconds(self) -> float | None:
        """The time left once the sealed test is provided for."""
        left = self.seconds()
        if left is None:
            return None
        spec = self._record.spec
        test = 2 * spec.test_seeds * self._seconds_per_trial()
        if not spec.setup.training.episodes:  # a fixed policy is tested in Gymnasium, not compiled
            test = max(test, spec.test_seeds * spec.steps_per_trial * _GYMNASIUM_STEP_SECONDS)
        return left - _TIME_MARGIN * test - _BATCH_SECONDS

    def _seconds_per_trial(self) -> float:
        """For the slowest candidate that the sealed test might have to run."""
        record = self._record
        patches = record.proposal.patches if record.proposal else ()
        rivals = [record.spec.baseline, record.incumbent, *(patch.candidate for patch in patches)]
        rivals += [record.variant(*record.leader)] if record.leader else []
        known = [self._trial_seconds[c.id] for c in rivals if c.id in self._trial_seconds]
        return max(known, default=record.trial_seconds / max(record.spent.trials, 1))
