"""The default gate: the screen's best variant must win on fresh paired seeds, in a few looks.

The unit is the training seed, since episodes of one trained agent say nothing about the next
training. Seeds derive from the master seed, the stage, the cycle and the replicate, so no two
stages share one, and all proposers get the same ones.

Each look is a one-sided paired t-test. `gate.alpha` is shared among the looks in proportion to
their seeds (Lan-DeMets spending), and a verdict's interval is at its look's level. If every seed
gives exactly the same gain, the sign test decides. An early look accepts only if each guardrail's
whole interval is within its bound, and at the last look the mean decides. `worst_quartile_score` is
tested through each seed's shortfall from the quartile, which is approximate. The final test gives a
paired Student interval.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadValue
from llmrl.core.seeds import MAX_REPLICATES
from llmrl.core.spec import Problem
from llmrl.core.trials import Failure, Outcome, summarize
from llmrl.core.verdicts import Screened, Verdict
from llmrl.search import phrases
from llmrl.search.contest import Contest
from llmrl.search.screen import Decision, paired_with_incumbent, screen_and_confirm
from llmrl.search.statistics import Difference, compare, look_levels

_MAX_LOOKS = 10
_ROUNDING = 1e-9


@dataclass(frozen=True)
class SequentialGate:
    screen_seeds: int
    looks: list[int]
    alpha: float
    min_gain: float
    futility: float
    first_seeds: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.screen_seeds <= MAX_REPLICATES:
            raise BadValue(f"gate.screen_seeds must be 1 to {MAX_REPLICATES}.")
        if self.first_seeds is not None and self.first_seeds < 2:
            raise BadValue(f"gate.first_seeds={self.first_seeds} must be 2 or more, or null.")
        rising = all(a < b for a, b in pairwise([1, *self.looks, MAX_REPLICATES + 1]))
        if not (rising and 1 <= len(self.looks) <= _MAX_LOOKS):
            raise BadValue(
                f"gate.looks={self.looks} is not 1 to {_MAX_LOOKS} rising numbers of seeds, "
                f"from 2 to {MAX_REPLICATES}.",
                "Write them like gate.looks=[8,16,32].",
            )
        if not 1e-6 <= self.alpha < 0.5:
            raise BadValue(f"gate.alpha={self.alpha} must be from 0.000001 to under 0.5.")
        if not 0 <= self.futility <= 0.5:
            raise BadValue(f"gate.futility={self.futility} must be 0 to 0.5.")
        if self.min_gain < 0:
            raise BadValue(f"gate.min_gain={self.min_gain} would accept losses.", "Use 0 or more.")

    def check(self, problem: Problem) -> None:
        """Any problem will do."""

    def most_episodes(self, variants: int, episodes: int, eval_episodes: int) -> int:
        # Confirmation runs the nominee, the incumbent, and for the guardrails the baseline.
        trials = (variants + 1) * self.screen_seeds + 3 * self.looks[-1]
        return trials * (episodes + eval_episodes)

    def judge(self, contest: Contest) -> Verdict:
        confirm = partial(self.confirm, contest)
        return screen_and_confirm(
            contest, self.screen_seeds, _is_promising, confirm, self.first_seeds
        )

    def confirm(self, contest: Contest, nominee: Candidate) -> Decision:
        """The nominee against the incumbent, look by look. Raises `IncumbentFailed`."""
        levels = look_levels(tuple(self.looks), self.alpha)
        for seeds, level in zip(self.looks, levels, strict=True):
            pair = paired_with_incumbent(contest, nominee, seeds)
            if isinstance(pair, Decision):
                return pair
            decision = self._look(contest, *pair, level, levels[-1])
            if decision:
                return decision
        raise AssertionError("the last look always decides")

    def _look(
        self,
        contest: Contest,
        new: list[Outcome],
        old: list[Outcome],
        level: float,
        last_level: float,
    ) -> Decision | None:
        """The decision at one look, or None to go on to the next."""
        last = len(new) == self.looks[-1]
        gain = compare(new, old, contest.objective)
        interval = gain.interval(level)
        found = phrases.confirmed_change(contest.objective, interval, len(new))
        decide = partial(Decision, gain=interval, confirmed=summarize(new))
        proven = gain.exceeds(self.min_gain, level)

        breach, settled = _guardrails(contest, new, old, level, last, with_baseline=proven)
        if breach:
            joint = "but" if gain.mean > 0 else "and"
            return decide("rejected", f"{found}, {joint} {breach}", flags=("guardrail",))
        if proven:
            return decide("accepted", found) if settled else None
        if not last:
            chance = gain.chance_to_exceed(self.min_gain, last_level, self.looks[-1])
            if chance >= self.futility:
                return None
        if gain.mean > self.min_gain:
            return decide("inconclusive", f"{found} is not proven; {self._reach(gain, level)}")
        if gain.mean > 0:
            floor = f"the smallest worthwhile gain, {self.min_gain:g}"
            return decide("rejected", f"{found} does not pass {floor}")
        return decide("rejected", f"{found} is no better than the incumbent")

    def _reach(self, gain: Difference, level: float) -> str:
        detectable = phrases.number(self.min_gain + gain.detectable(level))
        needed = gain.seeds_to_show(self.min_gain, level)
        if not gain.spread:
            return f"every seed agreed, but that takes {needed} seeds to count"
        return (
            f"these seeds could detect a gain of {detectable}, "
            f"and about {needed:,} seeds would show one of this size"
        )


def _is_promising(entry: Screened) -> bool:
    return entry.verdict == "inconclusive"


def _guardrails(
    contest: Contest,
    new: list[Outcome],
    old: list[Outcome],
    level: float,
    last: bool,
    with_baseline: bool,
) -> tuple[str, bool]:
    """The first breach in words, or "", and whether every guardrail is known to hold.

    An early look needs the whole interval on one side of the bound. At the last, the mean decides.
    """
    bounds = [(rail, old, rail.margin, "; the margin is") for rail in contest.guardrails]
    if with_baseline and contest.guardrails:
        (baseline,) = contest.measure("confirm", [contest.baseline], len(new))
        assert not isinstance(baseline, Failure)  # a failing baseline halts the study
        words = " since the baseline; the limit is"
        bounds += [(rail, baseline, rail.limit, words) for rail in contest.guardrails]
    settled = True
    for rail, reference, bound, words in bounds:
        held = compare(new, reference, rail).interval(level)
        floor = -bound - _ROUNDING
        if (held.mean if last else held.high) < floor:
            return f"{phrases.movement(rail, new, reference)}{words} {bound:g}", True
        settled &= last or held.low >= floor
    return "", settled
