"""A study in words: its claim, its verdicts and its changes, which every view shares."""

import re
from collections.abc import Iterable, Mapping

from llmrl.core.candidates import USER, Candidate, Patch, describe_changes
from llmrl.core.record import Cycle, Record
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.core.trials import Measurement
from llmrl.core.verdicts import Contribution, SealedTest
from llmrl.report import ab_text
from llmrl.report.formatting import figure, interval, safe
from llmrl.report.verdict_text import plain
from llmrl.report.views import Views

FLAGS = {
    "no_effect": "no effect",
    "reward_hacking": "reward hacking",
    "guardrail": "broke a guardrail",
}
_CHANGES_IN_A_VERDICT = 4
_MANUAL = re.compile("(replay of )?manual: (.*)")


def proposer_of(spec: Spec) -> str:
    return spec.choices.get("proposer", "custom")


def author(spec: Spec) -> str:
    """Who proposes, in words that never pass a sampler off as a model."""
    proposer = proposer_of(spec)
    if spec.model is None:
        return f"proposer={proposer} with no model"
    return spec.model if proposer == "llm" else f"proposer={proposer} with {spec.model}"


def credit(spec: Spec, patch_author: str) -> str:
    """`llm+tpe` as `MODEL + tpe`."""
    parts = patch_author.split("+")
    names = {"llm": spec.model or "llm", USER: "the user"}
    return " + ".join(names.get(part, part) for part in parts)


def origin(record: Record, candidate: Candidate) -> tuple[Cycle, Patch] | None:
    """The cycle and patch that brought a variant. None for the baseline."""
    pairs = ((cycle, patch) for cycle in record.cycles for patch in cycle.proposal.patches)
    return next((pair for pair in pairs if pair[1].candidate.id == candidate.id), None)


def is_demo(record: Record) -> bool:
    """Whether the study only trained its baseline."""
    idle = proposer_of(record.spec) == "none" or record.budget.cycles == 0
    return idle and not record.cycles


def verb(spec: Spec) -> str:
    """What a trial does with its candidate."""
    return "trained" if spec.setup.training.episodes else "played"


def preset_changes(record: Record) -> list[str]:
    return [line for views in Views.all(record.spec.setup) for line in views.changes(record)]


def preset_results(record: Record) -> list[tuple[str, str]]:
    every = Views.all(record.spec.setup) if record.test else []
    return [row for views in every for row in views.result_rows(record)]


def key_metrics(spec: Spec, measurement: Measurement) -> list[str]:
    """The metrics that a glance should take in."""
    return [name for name in _key_names(spec) if name in measurement.metrics]


def _key_names(spec: Spec) -> list[str]:
    names = [spec.objective.metric, "score", "success_rate", *(g.metric for g in spec.guardrails)]
    return list(dict.fromkeys(names))


def glance(spec: Spec, measurement: Measurement) -> str:
    """`score -2.67, success_rate 0.240 (4 seeds)`"""
    return f"{figures(spec, measurement.metrics)} ({count(measurement.seeds, 'seed')})"


def figures(spec: Spec, metrics: Mapping[str, float]) -> str:
    """`score -2.67, success_rate 0.240`"""
    return ", ".join(
        f"{name} {figure(metrics[name])}" for name in _key_names(spec) if name in metrics
    )


def sealed_table(record: Record, test: SealedTest) -> list[list[str]]:
    """A row of heads, and then one for each metric, the objective first."""
    sides = {
        "warm start": test.warm_start,
        verb(record.spec) if is_demo(record) else "baseline": test.baseline,
        "best": test.best if test.best_id != record.spec.baseline.id else None,
        "best variant": test.finalist.measurement if test.finalist else None,
    }
    if record.spec.sides:
        sides = {"A": test.baseline, "B": sides["best"]}
    found = {name: side.metrics for name, side in sides.items() if side}
    rows = [[f"final test, {count(test.baseline.seeds, 'seed')}", *found]]
    for name in dict.fromkeys([*key_metrics(record.spec, test.baseline), *test.baseline.metrics]):
        rows.append([name, *(figure(m[name]) if name in m else "-" for m in found.values())])
    return rows


def nominee_changes(cycle: Cycle) -> str:
    """What the cycle's verdict is about. Empty if no one variant stands for it."""
    patches, nominee = cycle.proposal.patches, cycle.verdict.nominee
    if nominee is None and len(patches) != 1:
        return ""
    patch = patches[nominee or 0]
    if len(patch.changes) > _CHANGES_IN_A_VERDICT:
        return f"variant {(nominee or 0) + 1}, which moves {len(patch.changes)} settings"
    return describe_changes(cycle.parent, patch.candidate)


def flag_notes(cycle: Cycle) -> list[str]:
    """One note for each kind of flag or failure, with the variants that it is about."""
    numbers: dict[str, list[str]] = {}
    for number, variant in enumerate(cycle.verdict.variants, start=1):
        words = [FLAGS[flag] for flag in variant.flags]
        if variant.failure:
            words.append(f"failed ({variant.failure.kind})")
        for word in words:
            numbers.setdefault(word, []).append(str(number))
    return [
        f"variant{'s' if len(which) > 1 else ''} {', '.join(which)}: {word}"
        for word, which in numbers.items()
    ]


def contribution(part: Contribution) -> str:
    """What one change was worth."""
    if part.loss is None:
        return plain(part.note) or "not measured"
    if part.loss.low == part.loss.high == 0:
        return "no difference on these seeds"
    words = interval(part.loss)
    if part.loss.low <= 0 <= part.loss.high:
        words += ", which could be noise"
    elif part.loss.high < 0:
        words += ", so it did better without this change"
    return f"{words}; {part.note}" if part.note else words


def grid_key(spec: Spec, drawings: Iterable[str]) -> str:
    """The caption of drawn policies."""
    drawn = set("".join(drawings))
    meanings = {
        "G": "goal",
        "X": "trap",
        "#": "wall",
        "⇑⇒⇓⇐": "sense and then move",
        "?": "sense",
    }
    key = ", ".join(f"{marks} {words}" for marks, words in meanings.items() if drawn & {*marks})
    origin = "Learned on one of the held-out seeds." if spec.setup.training.episodes else ""
    return f"{origin} {key}".strip()


def claim(record: Record) -> str:
    """The study's result in one sentence. A gain is claimed only if its interval is above zero."""
    every = Views.all(record.spec.setup)
    before, after = [v.preface(record) for v in every], [v.qualification(record) for v in every]
    return safe(" ".join(filter(None, [*before, _claim(record), *after])) + _reported(record))


def retries(record: Record) -> str:
    """Empty if there were none. A variant that fails at random shows here."""
    counts, test = record.retries_by_candidate, record.test
    if not counts:
        return ""
    sides = {record.incumbent.id: "the best", record.spec.baseline.id: "the baseline"}
    if test and test.finalist:
        sides[test.finalist.candidate.id] = "the best variant"
    shares = ", ".join(f"{counts[key]} of {name}" for key, name in sides.items())
    return f"{count(counts.total(), 'failed trial')} got another try: {shares}."


def script_rows(spec: Spec, rule: str = "") -> list[tuple[str, str]]:
    """`rule` says more exactly how the score is read."""
    agent = spec.setup.agent
    commands = {
        name: agent[key] for name, key in (("script", "command"), ("evaluation", "evaluate"))
    }
    here = f"{agent['project']}/"
    rows = [(name, " ".join(words).replace(here, "")) for name, words in commands.items() if words]
    origin = "self-reported by the script" if spec.is_self_reported else "from the evaluation"
    rule = rule or f"{agent['score']} in {agent['results']}"
    return [*rows, ("score", f"{rule}, {origin}")]


def _reported(record: Record) -> str:
    test, spec = record.test, record.spec
    if not (test and spec.setup.is_script):
        return ""
    if spec.sides and ab_text.verdict(record, test) == "failed":
        return ""
    words = " The metrics are self-reported by the script." if spec.is_self_reported else ""
    spreads = [spread for side in (test.baseline, test.best) for spread in side.spread.values()]
    if test.baseline.seeds > 1 and not (any(spreads) or spec.setup.agent.get("deterministic")):
        words += (
            " Every seed gave the same result: if the script ignores its seed, this is one run."
        )
    return words


def _claim(record: Record) -> str:
    spec, test = record.spec, record.test
    if test is None:
        return "The final test has not run, so there is no result yet."
    if spec.sides:
        return ab_text.claim(record, test)
    metric, who = spec.objective.metric, author(spec)
    before, after = (figure(side.metrics[metric]) for side in (test.baseline, test.tested))
    seeds = count(test.baseline.seeds, "held-out seed")
    if is_demo(record):
        return f"{verb(spec).title()} as configured, with no search: {metric} {before} on {seeds}."
    if spec.is_race and (found := origin(record, record.race.tests[-1].finalist)):
        by = found[1].author  # the sampler may have found what the model did not
        who = credit(spec, by) if by != "sampler" else "a Bayesian optimizer"
        changed = found[1].candidate.changes_from(spec.baseline)
        if by == "sampler" and any(k.kind == "code" and k.name in changed for k in spec.knobs):
            who = f"{author(spec)} and {who}"  # which writes no code
    elif spec.is_race:
        return f"No variant was tested, so the baseline stands: {metric} {before} on {seeds}."
    elif by_user := {cycle.is_users for cycle in record.cycles if cycle.verdict.kind == "accepted"}:
        who = " and ".join([who] * (False in by_user) + ["the user"] * (True in by_user))
    if proposer_of(spec) == "hybrid" and not spec.is_race:
        origins = filter(None, (origin(record, each) for each in record.accepted[1:]))
        authors = dict.fromkeys(credit(spec, patch.author) for _, patch in origins)
        who = " and ".join(authors) or who  # its sampler may have found all that was kept
    if spec.model and (pasted := _MANUAL.fullmatch(spec.model)):
        model = pasted[2].replace("unnamed", "an unnamed")
        who = who.replace(spec.model, f"{model} ({'replayed' if pasted[1] else 'llm=manual'})")
    if not record.cycles:
        return f"No cycle was run, so the baseline stands: {metric} {before} on {seeds}."
    if test.best_id == spec.baseline.id and not test.finalist:
        return (
            f"No change from {who} was kept, so the baseline stands: {metric} {before} on {seeds}."
        )
    gain = test.tested_gain
    change = f"a gain of {figure(gain.mean, '+')}"
    if spec.objective.goal == "minimize":
        change = f"a reduction of {figure(gain.mean)}"
    numbers = (
        f"{metric} went from {before} to {after} on {seeds}, {change} "
        f"({100 * test.confidence:g}% interval {figure(gain.low)} to {figure(gain.high)})"
    )
    if gain.low > 0 and proposer_of(spec) == "placebo":
        return f"These variants change nothing, so this gain is chance: {numbers}."
    if gain.low > 0:
        return f"The changes from {who} helped: {numbers}."
    if test.finalist:
        verdict = "made things worse" if gain.high < 0 else "measured worse"
        open_ = " That includes zero, so it settles nothing." * (spec.is_race and gain.high >= 0)
        return f"The baseline stands, as the changes from {who} {verdict}: {numbers}.{open_}"
    if gain.high < 0:
        return f"The changes from {who} made things worse: {numbers}."
    open_ = " The test settles nothing." * spec.is_race
    return f"No gain is shown for the changes from {who}: {numbers}, which includes zero.{open_}"
