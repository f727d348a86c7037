"""A simple gate with no statistics: one validation run each, compared against tolerances."""

from dataclasses import dataclass
from functools import partial

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, BadValue
from llmrl.core.seeds import MAX_REPLICATES
from llmrl.core.spec import Problem
from llmrl.core.trials import summarize
from llmrl.core.verdicts import Verdict
from llmrl.search.contest import Contest, ReadsMetrics
from llmrl.search.phrases import number
from llmrl.search.screen import Decision, paired_with_incumbent, screen_and_confirm

# An environment's mishaps go by one of these names.
_COLLISION_METRICS = ("collision_rate", "trap_rate")
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ThresholdGate(ReadsMetrics):
    """Success must not drop, nor collisions rise. If neither moves, the score must."""

    screen_seeds: int
    val_episodes: int
    accept_delta: float
    accept_reward_delta: float
    accept_collision_delta: float

    metrics_read = ("success_rate", *_COLLISION_METRICS)

    def __post_init__(self) -> None:
        if not 1 <= self.screen_seeds <= MAX_REPLICATES:
            raise BadValue(f"gate.screen_seeds must be 1 to {MAX_REPLICATES}.")
        if self.val_episodes < 1:
            raise BadValue("gate.val_episodes must be at least 1.")
        for name in ("accept_delta", "accept_collision_delta"):
            if not 0 <= getattr(self, name) <= 1:
                raise BadValue(f"gate.{name} is a change in a rate, so it must be 0 to 1.")

    def check(self, problem: Problem) -> None:
        if "success_rate" not in problem.metrics:
            raise BadInput(
                "gate=threshold compares success rates, and this environment has none.\n"
                "Use gate=sequential."
            )

    def most_episodes(self, variants: int, episodes: int, eval_episodes: int) -> int:
        screen = (variants + 1) * self.screen_seeds * (episodes + eval_episodes)
        return screen + 2 * (episodes + self.val_episodes)

    def judge(self, contest: Contest) -> Verdict:
        return screen_and_confirm(
            contest,
            self.screen_seeds,
            lambda entry: "no_effect" not in entry.flags,
            partial(self._validate, contest),
        )

    def _validate(self, contest: Contest, nominee: Candidate) -> Decision:
        pair = paired_with_incumbent(contest, nominee, 1, self.val_episodes)
        if isinstance(pair, Decision):
            return pair
        new, old = (side[0].metrics for side in pair)
        mishap = next((name for name in _COLLISION_METRICS if name in new), "collision_rate")
        success = new["success_rate"] - old["success_rate"]
        collisions = new.get(mishap, 0.0) - old.get(mishap, 0.0)
        score = new["score"] - old["score"]
        success_room = self.accept_delta + _ROUNDING
        collision_room = self.accept_collision_delta + _ROUNDING

        faults = []
        if success < -success_room:
            faults.append("the success rate dropped")
        if collisions > collision_room:
            faults.append(f"the {mishap.replace('_', ' ')} rose")
        unmoved = abs(success) <= success_room and abs(collisions) <= collision_room
        if unmoved and score < self.accept_reward_delta - _ROUNDING:
            faults.append(f"the score did not rise by {self.accept_reward_delta:g}")
        found = (
            f"success rate {number(success, '+')}, {mishap.replace('_', ' ')} "
            f"{number(collisions, '+')}, score {number(score, '+')} "
            f"({self.val_episodes} episodes of one seed, untested for noise)"
        )
        reason = f"{found}: {' and '.join(faults)}" if faults else found
        return Decision("rejected" if faults else "accepted", reason, confirmed=summarize(pair[0]))
