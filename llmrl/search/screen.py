"""The screen: every variant and the incumbent on the same few seeds, to choose one nominee."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Failure, Measurement, Outcome, summarize
from llmrl.core.verdicts import Flag, Interval, Objective, Screened, Verdict, VerdictKind
from llmrl.search import phrases
from llmrl.search.contest import Contest
from llmrl.search.reward_hacking import reward_rose
from llmrl.search.statistics import compare
from llmrl.trainers.metrics import OF_TRAINING

_SCORE = Objective("score", "maximize")


@dataclass(frozen=True)
class Decision:
    """What confirmation made of the nominee."""

    kind: VerdictKind
    reason: str
    gain: Interval | None = None
    confirmed: Measurement | None = None
    failure: Failure | None = None
    flags: tuple[Flag, ...] = ()


class IncumbentFailed(Exception):
    """The incumbent failed on a seed, which disqualifies it as it would any variant."""


def screen_and_confirm(
    contest: Contest,
    seeds: int,
    deserves: Callable[[Screened], bool],
    confirm: Callable[[Candidate], Decision],
    first_seeds: int | None = None,
) -> Verdict:
    """Confirm the variant with the highest gain, among those that `deserves` lets through."""
    try:
        incumbent, entries = _screen(contest, seeds, first_seeds or seeds)
        ranked = sorted(
            (index for index, entry in enumerate(entries) if entry.gain is not None),
            key=lambda index: -(entries[index].gain or 0.0),
        )
        nominee = next((index for index in ranked if deserves(entries[index])), None)
        if nominee is None:
            return _without_nominee(entries, ranked, incumbent)
        decision = confirm(contest.variants[nominee])
    except IncumbentFailed as error:
        reason = f"the incumbent {error}; it is withdrawn, and the one before it returns"
        unjudged = Screened("inconclusive", "not judged, as the incumbent failed")
        return Verdict("invalid", reason, (unjudged,) * len(contest.variants), rollback=True)
    entries[nominee] = replace(
        entries[nominee],
        verdict=decision.kind,
        reason=decision.reason,
        failure=decision.failure,
        flags=tuple(dict.fromkeys(entries[nominee].flags + decision.flags)),
    )
    return Verdict(
        decision.kind,
        decision.reason,
        tuple(entries),
        incumbent,
        nominee,
        decision.gain,
        decision.confirmed,
    )


def paired_with_incumbent(
    contest: Contest, nominee: Candidate, seeds: int, eval_episodes: int | None = None
) -> tuple[list[Outcome], list[Outcome]] | Decision:
    """The nominee's and the incumbent's outcomes on confirm seeds, or its disqualification."""
    new, old = contest.measure("confirm", [nominee, contest.incumbent], seeds, eval_episodes)
    if isinstance(old, Failure):
        raise IncumbentFailed(phrases.failed(old, "on a fresh seed"))
    if isinstance(new, Failure):
        return Decision("invalid", phrases.failed(new, "on a fresh seed"), failure=new)
    return new, old


def _screen(
    contest: Contest, seeds: int, first_seeds: int
) -> tuple[Measurement | None, list[Screened]]:
    entries: dict[str, Screened] = {}
    rewritten = [variant for variant in contest.variants if variant.id in contest.rewritten]
    for variant, sample in zip(rewritten, contest.measure("smoke", rewritten, 1), strict=True):
        if isinstance(sample, Failure):
            reason = phrases.failed(sample, "its short trial")
            entries[variant.id] = Screened("invalid", reason, failure=sample)
    incumbent = None
    for played in sorted({min(first_seeds, seeds), seeds}):
        if not (runners := [variant for variant in contest.variants if variant.id not in entries]):
            break
        old, *samples = contest.measure("screen", [contest.incumbent, *runners], played)
        if isinstance(old, Failure):
            raise IncumbentFailed(phrases.failed(old, "on a screen seed"))
        incumbent = summarize(old)
        for variant, sample in zip(runners, samples, strict=True):
            if isinstance(sample, Failure):
                reason = phrases.failed(sample, "on a screen seed")
                entries[variant.id] = Screened("invalid", reason, failure=sample)
            elif played == seeds:
                entries[variant.id] = _assess(contest, variant, sample, old)
            elif (gain := compare(sample, old, contest.objective)).mean + 2 * gain.error < 0:
                entry = _assess(contest, variant, sample, old)
                reason = f"{entry.reason}; dropped after {played} seeds"
                entries[variant.id] = replace(entry, reason=reason)
    return incumbent, [entries[variant.id] for variant in contest.variants]


def _assess(
    contest: Contest, variant: Candidate, new: list[Outcome], old: list[Outcome]
) -> Screened:
    """The entry of a variant that ran, as it stands unless the variant is nominated."""
    measurement = summarize(new)
    if all(a.metrics == b.metrics and a.curve == b.curve for a, b in zip(new, old, strict=True)):
        reason = "had no effect: the agent behaved exactly as before on every seed"
        return Screened("rejected", reason, measurement, 0.0, flags=("no_effect",))
    gain = compare(new, old, contest.objective).mean
    reason = f"{phrases.change(contest.objective, gain)} on the screen"
    flags: list[Flag] = []
    for rail in contest.guardrails:
        held = compare(new, old, rail)
        # So few seeds only rule out a breach that stands clear of their noise.
        if held.mean + held.error < -rail.margin and not flags:
            flags.append("guardrail")
            joint = "but" if gain > 0 else "and"
            reason += f", {joint} {phrases.movement(rail, new, old)}; the margin is {rail.margin:g}"
    # Slower learning is no sign of hacking, so an objective that measures it defers to the score.
    aim = _SCORE if contest.objective.metric in OF_TRAINING else contest.objective
    loss = compare(new, old, aim)
    fell = gain < 0 and loss.seeds > 1 and loss.mean < -2 * loss.error  # one seed shows no noise
    if fell and reward_rose(variant, contest.incumbent, new, old):
        flags.append("reward_hacking")
        worse = f"{phrases.label(aim)} {'fell' if aim.sign > 0 else 'rose'}"
        reason += f"; reward hacking: its training reward rose while its {worse}"
    promising = gain > 0 and "guardrail" not in flags
    verdict: VerdictKind = "inconclusive" if promising else "rejected"
    return Screened(verdict, reason, measurement, gain, flags=tuple(flags))


def _without_nominee(
    entries: list[Screened], ranked: list[int], incumbent: Measurement | None
) -> Verdict:
    kind: VerdictKind = "rejected" if ranked else "invalid"
    reason = entries[ranked[0] if ranked else 0].reason
    if len(entries) > 1:
        lead = "no variant passed the screen; the best" if ranked else "no variant ran; the first"
        reason = f"{lead}: {reason}"
    return Verdict(kind, reason, tuple(entries), incumbent)
