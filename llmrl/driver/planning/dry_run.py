"""For `llmrl check`: trying the baseline, and estimating from it what the studies would cost."""

import json
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from llmrl.core.errors import BadInput, Halt, NoKey, TrialError
from llmrl.core.spec import Spec
from llmrl.core.text import duration
from llmrl.core.trials import Outcome, Trial, summarize
from llmrl.driver.building import check_models
from llmrl.driver.planning.caps import (
    CALL_SECONDS,
    arms_of,
    check_default_cap,
    check_one_cycle,
)
from llmrl.driver.planning.contracts import NOT_REPEATABLE, contract_rows, try_baseline
from llmrl.driver.planning.model_cost import model_cost, planned_cycles, proposal_calls, setup_calls
from llmrl.driver.planning.plan import most_steps, plan_rows, snapshot_rows
from llmrl.driver.preset_driver import driver_of
from llmrl.driver.user_code import take_snapshot
from llmrl.execution.trial_folders import EVALUATION, files_in
from llmrl.prompts import replaced_by
from llmrl.report import study_text
from llmrl.report.console.terminal import Row, Terminal
from llmrl.runtime.components import build, trains
from llmrl.search.exports import trial_folder
from llmrl.search.repeated_runs import refuse_one_run
from llmrl.trainers.own_tests import run_tests
from llmrl.trainers.script.curve import curve_source, not_the_trainings, possible_curves

_TIMED_TRIALS = 2
_QUICK_SCRIPT = 60  # seconds
_EQUAL_RUNS = 4  # at which any gate refuses a script


def dry_run(specs: list[Spec]) -> None:
    """Try each baseline, and print the plan. No model is asked, and nothing is stored."""
    no_key = None
    try:
        check_models(specs)
    except NoKey as error:  # reported after the plan, as the price is wanted before a key is
        no_key = error
    began = time.monotonic()
    with Terminal() as terminal:
        if driver := driver_of(specs[0]):
            driver.check(specs, terminal, asks_model=not no_key)
        for spec, *others in [] if driver else arms_of(specs):
            with replaced_by(spec.prompts):
                rows = [*plan_rows(spec, spec.budget, asks_model=not no_key), *contract_rows(spec)]
                terminal.plan(rows)  # first, as the baseline may train for an hour
                terminal.notice(_about_to_train(spec))
                terminal.progress("trying the baseline")
                try:
                    rows = _estimate_rows(spec)
                except Halt as error:  # a warning may well be the cause
                    warnings = [f"Also: {text}" for head, text in rows if head == "warning"]
                    raise Halt("\n".join([str(error), *warnings])) from None
            terminal.progress("")
            if others:
                rows.append(("studies", f"{len(others) + 1} like this one, each costing as much"))
            terminal.plan(rows)
    if no_key:
        raise no_key
    seconds = duration(time.monotonic() - began)
    spent = "No model was asked" + f", and trying the baseline took {seconds}" * (not driver)
    try:
        check_default_cap(specs)
    except BadInput as error:  # pricing such a plan is what check is for
        print(f"{spent}. A run would be refused until you set a cap.\n{error}")
        return
    print(f"The settings are valid. {spent}.")


def _about_to_train(spec: Spec) -> str:
    verb = "trains" if trains(spec.setup) else "plays"
    times = "a few times"
    if spec.setup.is_script:
        times = f"once if that takes over {_QUICK_SCRIPT} s, and otherwise 3 to 5 times"
    return f"The check now {verb} the baseline, {times}. That is outside the study's budget."


def _estimate_rows(spec: Spec) -> list[Row]:
    """Estimates from two trials of the baseline. The model is not asked.

    Raises `BadInput` for a budget that cannot pay for one cycle.
    """
    with tempfile.TemporaryDirectory(prefix="llmrl-") as name:
        snapshot = take_snapshot(Path(name), [spec])
        testing = _time_tests(spec, Path(name)) if spec.setup.test else None
        outcomes, seconds, findings = (
            _try_script(spec, Path(name)) if spec.setup.is_script else (*_time_baseline(spec), [])
        )
        if snapshot and (changed := snapshot.changed()):
            raise BadInput(
                f"{changed[0]} changed as the baseline ran, and a study would pause at that.\n"
                f"If your code only writes to it, add \"snapshot.ignore=['{changed[1]}']\"."
            )
        tried = Path(name).glob("trials/*/*")
        sizes = [sum(size for _, size in files_in(folder)) for folder in tried]
    check_one_cycle(spec, outcomes, seconds)
    budget = spec.budget
    presets = spec.setup.presets
    setup_steps = sum(preset.setup_steps for preset in presets)
    trials = (most_steps(spec, budget) - setup_steps) / spec.steps_per_trial
    if spec.is_race and budget.minutes is not None:
        trials = min(trials, budget.minutes * 60 / seconds)
    steps = trials * fmean(outcome.env_steps for outcome in outcomes)
    calls = setup_calls(spec) + proposal_calls(spec, planned_cycles(spec, budget))
    calls = calls if budget.llm_calls is None else min(calls, budget.llm_calls)
    minutes = (trials * seconds + calls * CALL_SECONDS) / 60
    minutes = minutes if budget.minutes is None else min(minutes, budget.minutes)
    hours = f", or {minutes / 60:.1f} hours," if minutes >= 120 else ""
    pace = f"{seconds:.2g} s a trial" + (f", {CALL_SECONDS} s a call assumed" if calls else "")
    pace += "".join(f"; {p.setup_activity} comes on top" for p in presets if p.setup_steps)
    early = any(preset.metrics for preset in presets)  # which depend on what is yet to be learned
    return [
        *([] if early else [("tried", study_text.glance(spec, summarize(outcomes)))]),
        *_reading_rows(spec, outcomes[0]),
        *([] if testing is None else [("tested", _test_cost(testing, seconds))]),
        (
            "trials",
            f"up to {trials:,.0f}"
            + f": about {steps:,.0f} steps at the baseline's pace" * spec.counts_steps,
        ),
        ("minutes", f"about {max(minutes, 0.1):.1f}{hours} on one core ({pace})"),
        *([("files", _disk(spec, fmean(sizes) / 2**20, trials))] if sizes else []),
        *snapshot_rows(snapshot),
        *_model_rows(spec, calls, outcomes),
        *findings,
    ]


def _time_tests(spec: Spec, study: Path) -> float:
    began = time.monotonic()
    try:
        run_tests(spec.setup, Trial(spec.baseline, 0, study=study))
    except TrialError as error:
        raise Halt(
            f"{error}\nIt must pass on your unedited files, confined. Mend it, or leave it out."
        ) from None
    return time.monotonic() - began


def _test_cost(testing: float, training: float) -> str:
    share = min(testing / training, 1.0)
    return (
        f"agent.test passed in {duration(testing)}: each edit pays {share:.0%} of a training more"
    )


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
    seeds = spec.seeds.draw("smoke", 0, _TIMED_TRIALS)
    tried = [*try_baseline(spec.setup, [Trial(spec.baseline, seed) for seed in seeds])]
    return [outcome for outcome, _ in tried], tried[-1][1]  # the first also pays for setting up


def _try_script(spec: Spec, study: Path) -> tuple[list[Outcome], float, list[Row]]:
    """Only a quick one is run again, to see whether a seed repeats its result."""
    first, other, *more = spec.seeds.draw("smoke", 0, _EQUAL_RUNS)
    outcomes, seconds, warnings, rows = [], 0.0, [], list[Row]()
    for outcome, seconds in _run_script(spec, study, [first, other, first]):
        outcomes.append(outcome)
        rows = rows or _curve_rows(spec, outcome, trial_folder(study, spec.baseline, first))
        if seconds > _QUICK_SCRIPT and len(outcomes) == 1:
            return outcomes, seconds, [*rows, ("seeding", "not checked, as the script is slow")]
    if outcomes[0] == outcomes[1] and not spec.setup.agent.get("deterministic"):
        further = [outcome for outcome, _ in _run_script(spec, study, more)]
        refuse_one_run(spec, [summarize([*outcomes[:2], *further])])
        warnings.append("Two seeds gave the same result. Does the script use its seed?")
    seeded = spec.setup.agent["seeded"]
    if seeded and outcomes[0].metrics["score"] != outcomes[2].metrics["score"]:
        warnings.append(f"One seed gave two different scores. {NOT_REPEATABLE}")
    passed = (
        [("seeding", "reproducible: the same seed gave the same result twice")] if seeded else []
    )
    return outcomes[:2], seconds, rows + ([("warning", text) for text in warnings] or passed)


def _run_script(spec: Spec, study: Path, seeds: list[int]) -> Iterator[tuple[Outcome, float]]:
    """A failure names the command, as the trial's folder does not last."""
    trials = [
        Trial(spec.baseline, seed, folder=trial_folder(study, spec.baseline, seed), study=study)
        for seed in seeds
    ]
    try:
        yield from try_baseline(spec.setup, trials)
    except Halt as error:
        lines = [re.sub(r" See trials/\S+$", "", str(error))]
        saved = [*study.glob("trials/*/*/command.txt")]
        if last := max(saved, key=lambda path: path.stat().st_mtime_ns, default=None):
            for name, folder in (
                ("command", last.parent),
                ("evaluation", last.parent / EVALUATION),
            ):
                if (file := folder / last.name).exists():
                    typed = file.read_text("utf-8").strip().replace(str(folder), "{dir}")
                    typed = typed.replace(str(last.parent), "{trained}")
                    typed = typed.replace(f"{spec.setup.agent['project']}/", "")
                    lines.append(f"The {name} was: {typed}")
        lists = [k for k, value in spec.baseline.values.items() if isinstance(value, tuple)]
        if lists and "The script ended with status" in lines[0]:
            lines.append(
                f"{lists[0]} is a list, which becomes several arguments. For one with commas, "
                'write each choice as text: "64,64".'
            )
        raise Halt("\n".join(lines)) from None


def _curve_rows(spec: Spec, outcome: Outcome, folder: Path) -> list[Row]:
    script = build(spec.setup.agent)
    source = curve_source(script, not_the_trainings(script, folder), folder)
    if source and outcome.curve:
        return [("curve", f"{source.score} in {source.results}")]
    cause = "the score is one final value"
    if script.named_curve:
        cause = "agent.curve names no series that the training logs"
    fix = "Let the training print its return as it goes, and name that in agent.curve."
    for curve in possible_curves(script, folder)[:1]:
        fix = f"For one, add under agent:  curve: {json.dumps(curve)}"
    return [("no curve", f"{cause}, so no run can be stopped early.\n{fix}")]


def _model_rows(spec: Spec, calls: int, outcomes: list[Outcome]) -> list[Row]:
    if not (cost := model_cost(spec, outcomes)):
        return [("model cost", "0 calls, 0 tokens, $0")]
    most = cost.most(planned_cycles(spec, spec.budget))
    share = calls / max(most.llm_calls, 1)  # what budget.llm_calls leaves
    first, price, window = cost.proposal or cost.setup, cost.llm.price(1, 1), cost.llm.window()
    rows = [("calls", f"{calls}, and one more for each reply that must be sent back")]
    if first and first.tokens:
        room = f" of a window of {window:,}" if window else ""
        total = f"up to about {share * most.tokens:,.0f} in all"
        rows.append(("tokens", f"{first.tokens:,} in the first prompt{room}; {total}"))
    if price is None:
        return [*rows, ("dollars", "not known for this model")]
    return [*rows, ("dollars", f"up to about ${share * most.usd:.4f}" if price else "$0")]
