"""What a study will cost at most, and what `llmrl check` expects it to cost."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from llmrl.core.budget import Budget
from llmrl.core.seeds import Seeds
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.core.trials import Outcome, Trial, summarize
from llmrl.driver.budget_check import CALL_SECONDS, cap_warnings, check_one_cycle
from llmrl.driver.building import check_model, space_of
from llmrl.driver.contracts import NOT_REPEATABLE, try_baseline
from llmrl.driver.model_cost import label_calls, model_cost, planned_cycles, proposal_calls
from llmrl.driver.user_code import plan_rows_of_own_code, snapshot_rows, take_snapshot
from llmrl.execution.trial_folders import files_in
from llmrl.presets.language import views
from llmrl.presets.language.settings import warning_rows
from llmrl.presets.policy_search.gate import PeriodicGate
from llmrl.report import study_text
from llmrl.runtime.components import build, component_class, with_values
from llmrl.search.allowance import closing_trials, cycle_steps, least_steps
from llmrl.search.exports import trial_folder
from llmrl.trainers.script.results import score_rule

Row = tuple[str, str]

_TIMED_TRIALS = 2
_QUICK_SCRIPT = 60  # seconds


def most_steps(spec: Spec, budget: Budget) -> int:
    """The environment steps of a study in which every episode and every look runs to its end."""
    gate, cycles = build(spec.gate), planned_cycles(spec, budget)
    steps = least_steps(replace(spec, budget=budget), gate) + cycles * cycle_steps(spec, gate)
    if spec.setup.segments and not cycles:
        steps += budget.cycles * spec.steps_per_trial
    if cycles and isinstance(gate, PeriodicGate):
        steps += spec.proposer.get("warmup", 0) * spec.steps_per_trial
        confirmations = min(steps // spec.problem.step_limit // gate.every * 2, cycles)
        trials = confirmations * gate.most_trials(spec, final=False) + closing_trials(spec, gate)
        steps += trials * spec.steps_per_trial
    if budget.episodes is not None:
        steps = min(
            steps,
            budget.episodes * spec.problem.step_limit + spec.test_seeds * spec.steps_per_trial,
        )
    if cycles:
        knobs = len(space_of(spec).tunable(spec.baseline))
        seeds = spec.test_seeds + (knobs + 2) * spec.ablation_seeds
        steps += seeds * spec.segments(budget) * spec.steps_per_trial
    return steps if budget.env_steps is None else min(steps, budget.env_steps)


def plan_rows(spec: Spec, budget: Budget, asks_model: bool = True) -> list[Row]:
    """The bounds that are known without running anything."""
    cycles = planned_cycles(spec, budget)
    first = f"up to {count(cycles, 'cycle')} of {count(spec.variants, 'variant')}"
    if not cycles:
        first = f"the baseline on {count(build(spec.gate).screen_seeds, 'seed')}"
    rows = [("", line) for line in check_model(spec, budget)] if asks_model else []
    rows += [*views.plan_rows(spec), *warning_rows(spec)]
    rows += _idle_curriculum(spec)
    if spec.setup.segments:
        rows.append(("segments", study_text.segments_planned(spec, budget)))
    rows += plan_rows_of_own_code(spec)
    if spec.setup.is_script:
        rows.append(("score", score_rule(build(spec.setup.agent))))
    rows.append(("work", f"{first}, then a sealed test on {count(spec.test_seeds, 'seed')}"))
    if spec.counts_steps:
        rows.append(("steps", f"at most {most_steps(spec, budget):,} environment steps"))
    rows += _idle_knobs(spec) if cycles else []
    caps = {name: cap for name, cap in vars(budget).items() if cap is not None}
    rows.append(("caps", " ".join(f"budget.{name}={cap:.10g}" for name, cap in caps.items())))
    return rows + cap_warnings(spec, budget)


def _idle_curriculum(spec: Spec) -> list[Row]:
    words = spec.setup.language
    if not (spec.proposer.get("use_curriculum") and words) or words.versions:
        return []
    why = "this environment declares no easier versions"
    return [("curriculum", f"none is offered, as {why}: see views.versions")]


def _idle_knobs(spec: Spec) -> list[Row]:
    if not hasattr(component_class(spec.setup.rewards), "unread"):
        return []
    rewards = build(with_values(spec.setup.rewards, "rewards", spec.baseline))
    tuned = space_of(spec).reachable(spec.baseline)
    idle = [name for name in rewards.unread if f"rewards.{name}" in tuned]
    fix = "Leave it out of tune, or use it in the spec, rewards.progress or rewards.penalties."
    return [("warning", f"rewards.{name} is tuned, but nothing reads it. {fix}") for name in idle]


def estimate_rows(spec: Spec) -> list[Row]:
    """Estimates from two trials of the baseline. The model is not asked.

    Raises `BadInput` for a budget that cannot pay for one cycle.
    """
    with tempfile.TemporaryDirectory(prefix="llmrl-") as name:
        snapshot = take_snapshot(Path(name), [spec])
        outcomes, seconds, findings = (
            _try_script(spec, Path(name)) if spec.setup.is_script else (*_time_baseline(spec), [])
        )
        tried = Path(name).glob("trials/*/*")
        sizes = [sum(size for _, size in files_in(folder)) for folder in tried]
    check_one_cycle(spec, outcomes, seconds)
    budget = spec.budget
    warm = spec.setup.segments.warm_steps if spec.setup.segments else 0
    trials = (most_steps(spec, budget) - warm) / spec.steps_per_trial
    steps = trials * fmean(outcome.env_steps for outcome in outcomes)
    calls = label_calls(spec) + proposal_calls(spec, planned_cycles(spec, budget))
    calls = calls if budget.llm_calls is None else min(calls, budget.llm_calls)
    minutes = (trials * seconds + calls * CALL_SECONDS) / 60
    minutes = minutes if budget.minutes is None else min(minutes, budget.minutes)
    pace = f"{seconds:.2g} s a trial" + (f", {CALL_SECONDS} s a call assumed" if calls else "")
    pace += "; making the warm start comes on top" if warm else ""
    return [
        *([] if spec.teaching else [("tried", study_text.glance(spec, summarize(outcomes)))]),
        *_reading_rows(spec, outcomes[0]),
        (
            "trials",
            f"up to {trials:,.0f}"
            + f": about {steps:,.0f} steps at the baseline's pace" * spec.counts_steps,
        ),
        ("minutes", f"about {max(minutes, 0.1):.1f} on one core ({pace})"),
        *([("files", _disk(spec, fmean(sizes) / 2**20, trials))] if sizes else []),
        *snapshot_rows(snapshot),
        *_model_rows(spec, calls, outcomes),
        *findings,
    ]


def _disk(spec: Spec, megabytes: float, trials: float) -> str:
    total = min(megabytes * trials, spec.setup.limits.disk_mb)
    return f"up to about {max(total, 1):,.0f} MB of disk, at {megabytes:,.2f} MB a trial"


def _reading_rows(spec: Spec, outcome: Outcome) -> list[Row]:
    """Where a script's score was found, and whether it kept to its steps."""
    if not spec.setup.is_script:
        return []
    rows, given = [("read", outcome.source)], spec.setup.training.steps
    if absent := [name for name in spec.problem.metrics if name not in outcome.metrics]:
        rows.append(("left out", f"{', '.join(absent)}: the final value is missing or not finite"))
    if given and outcome.env_steps > given:
        more = f"{outcome.env_steps:,} steps for training.steps={given}"
        rows.append(("warning", f"The script trained {more}. The budget counts them all."))
    return rows


def _time_baseline(spec: Spec) -> tuple[list[Outcome], float]:
    seeds = Seeds(spec.seed, spec.lineage).draw("smoke", 0, _TIMED_TRIALS)
    tried = [*try_baseline(spec.setup, [Trial(spec.baseline, seed) for seed in seeds])]
    return [outcome for outcome, _ in tried], tried[-1][1]  # the first also pays for setting up


def _try_script(spec: Spec, study: Path) -> tuple[list[Outcome], float, list[Row]]:
    """Only a quick one is run twice more, to see that its seed decides its result."""
    first, other = Seeds(spec.seed, spec.lineage).draw("smoke", 0, 2)
    outcomes, seconds, warnings = [], 0.0, []
    trials = [
        Trial(spec.baseline, seed, folder=trial_folder(study, spec.baseline, seed), study=study)
        for seed in (first, other, first)
    ]
    for outcome, seconds in try_baseline(spec.setup, trials):
        outcomes.append(outcome)
        if seconds > _QUICK_SCRIPT and len(outcomes) == 1:
            return outcomes, seconds, [("its seed", "not checked, as the script is slow")]
    if outcomes[0] == outcomes[1]:
        warnings.append("Two seeds gave the same result. Does the script use its seed?")
    seeded = spec.setup.agent["seeded"]
    if seeded and outcomes[0].metrics["score"] != outcomes[2].metrics["score"]:
        warnings.append(f"One seed gave two different scores. {NOT_REPEATABLE}")
    passed = [("its seed", "decides its result")] if seeded else []
    return outcomes[:2], seconds, [("warning", text) for text in warnings] or passed


def _model_rows(spec: Spec, calls: int, outcomes: list[Outcome]) -> list[Row]:
    if not (cost := model_cost(spec, outcomes)):
        return [("model cost", "0 calls, 0 tokens, $0")]
    most = cost.most(planned_cycles(spec, spec.budget))
    share = calls / max(most.llm_calls, 1)  # what budget.llm_calls leaves
    first, price, window = cost.proposal or cost.label, cost.llm.price(1, 1), cost.llm.window()
    rows = [("calls", f"{calls}, and one more for each reply that must be sent back")]
    if first and first.tokens:
        room = f" of a window of {window:,}" if window else ""
        total = f"up to about {share * most.tokens:,.0f} in all"
        rows.append(("tokens", f"{first.tokens:,} in the first prompt{room}; {total}"))
    if price is None:
        return [*rows, ("dollars", "not known for this model")]
    return [*rows, ("dollars", f"up to about ${share * most.usd:.4f}" if price else "$0")]
