"""The gate for many cheap cycles: they only screen, and their best is confirmed now and then."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from llmrl.core.candidates import Candidate, Screening
from llmrl.core.errors import BadValue
from llmrl.core.spec import Problem, Spec
from llmrl.core.text import count
from llmrl.core.trials import Failure, Measurement, summarize
from llmrl.core.verdicts import Screened, Verdict
from llmrl.search import phrases
from llmrl.search.contest import Contest, SearchGate
from llmrl.search.gate import SequentialGate

if TYPE_CHECKING:
    from llmrl.search.study import Study

_STANDARD_ERRORS = 2.0  # by which a variant must trail the best seen to be dropped
_FINAL_SHARE = 0.1  # of budget.episodes


@dataclass(frozen=True)
class PeriodicGate(SearchGate):
    """A screen never changes the incumbent. A confirmation is that of the sequential gate.

    A study's episodes run one after another in one worker, as each is too short to hand out.
    """

    screen_seeds: int
    first_seeds: int
    every: int
    looks: list[int]
    final_looks: list[int]
    alpha: float
    min_gain: float
    futility: float

    small_cycles = True

    def __post_init__(self) -> None:
        self._sequential(self.looks)
        try:
            self._sequential(self.final_looks)
        except BadValue as error:
            raise BadValue(str(error).replace("gate.looks", "gate.final_looks")) from None
        for name in ("first_seeds", "every"):
            if (value := getattr(self, name)) < 1:
                raise BadValue(f"gate.{name}={value} is too low.", "Use 1 or more.")

    def check(self, problem: Problem) -> None:
        """Any problem will do."""

    def most_episodes(self, variants: int, episodes: int, eval_episodes: int) -> int:
        return variants * self.screen_seeds * (episodes + eval_episodes)

    def study_class(self) -> "type[Study]":
        from llmrl.presets.policy_search.study import PeriodicStudy

        return PeriodicStudy

    def closing_trials(self, spec: Spec) -> int:
        return self.most_trials(spec, final=True)

    def further_steps(self, spec: Spec, cycles: int, steps: int) -> int:
        """The warm-up and the confirmations."""
        warmup: int = spec.proposer.get("warmup") or 0
        episodes = (steps + warmup * spec.steps_per_trial) // spec.problem.step_limit
        confirming = min(episodes // self.every * 2, cycles) * self.most_trials(spec, final=False)
        return (warmup + confirming + self.closing_trials(spec)) * spec.steps_per_trial

    def most_trials(self, spec: Spec, final: bool) -> int:
        """What one confirmation can take. Guardrails make it run the baseline too."""
        return (3 if spec.guardrails else 2) * self._looks(spec, final)[-1]

    def confirmer(self, spec: Spec, final: bool) -> SequentialGate:
        return self._sequential(self._looks(spec, final))

    def judge(
        self, contest: Contest, best: Measurement | None = None, asked: Screening | None = None
    ) -> Verdict:
        """Screen against the `best` seen, on the seeds that a sampler `asked` for, if it did."""
        leader, entries = None, []
        assert best is not None
        for index, variant in enumerate(contest.variants):
            entries.append(self._screen(contest, variant, best, asked))
            if entries[-1].verdict == "inconclusive":
                best, leader = entries[-1].measurement or best, index
        ran = [entry for entry in entries if entry.measurement]
        headline = (ran or entries)[0] if leader is None else entries[leader]
        return Verdict(headline.verdict, headline.reason, tuple(entries), leader=leader)

    def _screen(
        self, contest: Contest, variant: Candidate, best: Measurement, asked: Screening | None
    ) -> Screened:
        """Seeds are doubled for as long as the variant might still be the best seen."""
        aim = contest.objective
        most = min(asked.seeds, self.screen_seeds) if asked else self.screen_seeds
        seeds = most if asked else min(self.first_seeds, most)
        while True:
            (sample,) = contest.measure("screen", [variant], seeds)
            if isinstance(sample, Failure):
                reason = phrases.failed(sample, "on a screen seed")
                return Screened("invalid", reason, failure=sample)
            found = summarize(sample)
            lead = aim.sign * (found.metrics[aim.metric] - best.metrics[aim.metric])
            spread = max(side.spread.get(aim.metric, 0.0) for side in (found, best))
            if seeds == most or lead + _STANDARD_ERRORS * spread / math.sqrt(seeds) <= 0:
                break
            seeds = min(2 * seeds, most)
        reason = (
            f"{phrases.label(aim)} {phrases.number(found.metrics[aim.metric])} "
            f"on {count(seeds, 'screen seed')}"
        )
        same_seeds = seeds == self.screen_seeds and not (asked and asked.series)
        if lead > 0 and same_seeds:
            return Screened("inconclusive", f"{reason}: the best seen, not yet confirmed", found)
        return Screened("rejected", reason, found)

    def _looks(self, spec: Spec, final: bool) -> list[int]:
        """A small cap on episodes leaves out the last looks of the final confirmation."""
        cap = math.inf if spec.budget.episodes is None else spec.budget.episodes
        room = _FINAL_SHARE * cap / (2 * spec.episodes_per_trial)
        return [seeds for seeds in self.final_looks if final and seeds <= room] or self.looks

    def _sequential(self, looks: list[int]) -> SequentialGate:
        return SequentialGate(self.screen_seeds, looks, self.alpha, self.min_gain, self.futility)
