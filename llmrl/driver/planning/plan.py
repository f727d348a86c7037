"""A study's plan: what it will do, and what it will cost at most."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llmrl.core.budget import Budget
from llmrl.core.errors import suggest
from llmrl.core.options import FromDocument
from llmrl.core.spec import Spec
from llmrl.core.text import count, shorten, show
from llmrl.driver.building import check_model, space_of
from llmrl.driver.planning.caps import cap_warnings
from llmrl.driver.planning.model_cost import planned_cycles
from llmrl.envs.custom import Custom
from llmrl.envs.registered import Registered
from llmrl.execution.snapshot import Snapshot
from llmrl.prompts import shipped_templates
from llmrl.report import ab_text, study_text
from llmrl.report.console.terminal import Row
from llmrl.report.formatting import figure
from llmrl.report.views import Views
from llmrl.runtime.components import build, component_class, with_values
from llmrl.search.budget import cycle_steps, least_steps
from llmrl.search.contest import SearchGate
from llmrl.search.race.budget import (
    MOST_TRAININGS,
    ablation_trainings,
    planned_split,
    planned_trainings,
)
from llmrl.trainers.script.results import score_rule

_MOST_FILES = 20


def plan_rows(spec: Spec, budget: Budget, asks_model: bool = True) -> list[Row]:
    """All that is known of a study without running anything."""
    rows = [*_setup_rows(spec), *_search_rows(spec)]
    rows += [("", line) for line in check_model(spec, budget)] if asks_model else []
    if spec.problem.isolation:
        rows.append(("sandbox", spec.problem.isolation))
    if spec.setup.test:
        cost = "once for the baseline and each edit, and its time counts against the budget"
        rows.append(("agent.test", f"{' '.join(spec.setup.test)}\n{cost}"))
    if (
        spec.setup.edit
        and spec.setup.is_script
        and "{seed}" not in str(spec.setup.agent["evaluate"])
    ):
        warning = "agent.evaluate has no {seed}. An edit can read seeds that are fixed in its code."
        rows.append(("warning", warning))
    rows += [row for views in Views.all(spec.setup) for row in views.plan_rows(spec, budget)]
    return [*rows, *_own_code_rows(spec), *_work_rows(spec, budget), *cap_warnings(spec, budget)]


def ab_rows(spec: Spec, budget: Budget) -> list[Row]:
    assert spec.sides is not None
    most = planned_trainings(spec, budget)
    limit = f"at most {count(most // 2 * 2, 'training')}" if most else "as long as the caps allow"
    work = f"both sides train on the same seeds until the answer is clear: {limit}"
    rows = [*_setup_rows(spec), ("A", spec.sides.a), ("B", spec.sides.b)]
    if files := spec.sides.files:
        more = f" and {len(files) - _MOST_FILES} more" * (len(files) > _MOST_FILES)
        rows.append(("differ in", ", ".join(files[:_MOST_FILES]) + more))
    if spec.sides.scored_by == "a":
        rows.append(("scoring", "both sides' models are scored with A's files and evaluation"))
    elif spec.sides.scored_by == "each":
        rows.append(("warning", ab_text.SCORES_ITSELF))
    return [*rows, ("work", work)]


def _setup_rows(spec: Spec) -> list[Row]:
    groups = ("agent",) if spec.setup.is_script else ("env", "agent", "rewards")
    chosen = [f"{group}={spec.choices[group]}" for group in groups if group in spec.choices]
    setup = " ".join([*chosen, f"seed={spec.seed}"])
    if spec.setup.is_script:
        rule = score_rule(build(spec.setup.agent))
        rows = [("setup", setup), *study_text.script_rows(spec, rule)]
    else:
        length, unit = spec.setup.training.length
        work = count(length or spec.episodes_per_trial, unit)
        rows = [("setup", f"{setup}; {work} a trial, {spec.problem.engine} engine")]
    objective = f"{spec.objective.goal} {spec.objective.metric}"
    if spec.problem.optimum is not None and spec.objective.metric == "score":
        objective += f"; the best possible score is {figure(spec.problem.optimum)}"
    return [("task", spec.task), *rows, ("objective", objective)]


def _search_rows(spec: Spec) -> list[Row]:
    rows, proposer = [], study_text.proposer_of(spec)
    if proposer != "none" and spec.choices.get("gate") != "threshold":
        for guardrail in spec.guardrails:
            way = "fall" if guardrail.goal == "maximize" else "rise"
            room = f"{show(guardrail.margin)} in a cycle and {show(guardrail.limit)} in all"
            room = show(guardrail.limit) if spec.is_race else room
            rows.append(("guardrail", f"{guardrail.metric} may {way} by {room}"))
    if proposer != "none" and all(views.lists_knobs(spec) for views in Views.all(spec.setup)):
        rows.append(("may change", _tunable(spec)))
    for each in spec.earlier:
        runs, way = (
            count(len(each.runs), "configuration"),
            f"{each.goal} {shorten(each.metric, 60)}",
        )
        rows.append(("earlier", "\n".join([f"{runs} from {each.source}; {way}", *each.notes])))
    if spec.earlier and proposer in ("random", "placebo", *["rules"] * (not spec.is_race)):
        rows.append(("warning", f"proposer={proposer} makes no use of earlier runs."))
    if spec.patch_limits.restricts_values:
        rows.append(("a variant", f"changes {spec.patch_limits.words}".replace("knob", "setting")))
    return [*rows, ("proposer", study_text.author(spec).removeprefix("proposer="))]


def _work_rows(spec: Spec, budget: Budget) -> list[Row]:
    cycles = planned_cycles(spec, budget)
    first = f"up to {count(cycles, 'cycle')} of {count(spec.variants, 'variant')}"
    if not cycles:
        first = f"the baseline on {count(build(spec.gate).screen_seeds, 'seed')}"
    rows = [("work", f"{first}, then a final test on {count(spec.test_seeds, 'seed')}")]
    if spec.is_race:
        rows = _race_rows(spec, budget) if cycles else [("work", "the baseline alone")]
    elif spec.counts_steps:
        rows.append(("steps", f"at most {most_steps(spec, budget):,} environment steps"))
    if cycles and not spec.is_race:
        rows += _small_test(spec.test_seeds, "Raise test_seeds")
    rows += _idle_knobs(spec) if cycles else []
    caps = {name: cap for name, cap in vars(budget).items() if cap is not None}
    if spec.is_race and cycles and budget.cycles >= MOST_TRAININGS:  # which it cannot reach
        del caps["cycles"]
    return [*rows, ("caps", " ".join(f"budget.{name}={cap:.10g}" for name, cap in caps.items()))]


def _race_rows(spec: Spec, budget: Budget) -> list[Row]:
    """The split of the study's first budget. A raised one is shared out when its search begins."""
    stops = "a run whose logged curve is clearly behind is stopped, and costs only its share"
    if spec.setup.is_script:  # whether it does is not known until it has run
        stops = (
            "if it logs a curve as it trains, a run that is clearly behind is stopped, and costs "
            "only its share"
        )
        if not build(spec.setup.agent).named_curve:
            stops += "\none final score is no curve: llmrl check tells if agent.curve is needed"
    rows = [("", stops)] if build(spec.gate).stops_early(spec) else []
    if budget != spec.budget or (shares := planned_split(spec, budget)) is None:
        return [("work", "explore on one seed, race the leaders, then one final test"), *rows]
    parts = [
        f"{shares.baseline} for the baseline",
        f"{shares.explore} to explore",
        f"{shares.race} to race the leaders",
        f"{shares.test} for the final test",
    ]
    parts += [f"{more} for the ablation"] if (more := ablation_trainings(spec)) else []
    total = count(shares.search + shares.test + more, "training")
    more_seeds = "Raise budget.trainings or gate.test_seeds"
    return [
        ("work", f"{total}: {', '.join(parts)}"),
        *rows,
        *_small_test(shares.test_seeds, more_seeds),
    ]


def _small_test(seeds: int, fix: str) -> list[Row]:
    text = f"{count(seeds, 'seed')} a side can prove only a very large gain. {fix}."
    return [("test", text)] if seeds <= 2 else []


def _idle_knobs(spec: Spec) -> list[Row]:
    if not issubclass(component_class(spec.setup.rewards), FromDocument):
        return []
    rewards = build(with_values(spec.setup.rewards, "rewards", spec.baseline))
    tuned = space_of(spec).reachable(spec.baseline)
    idle = [name for name in rewards.unread if f"rewards.{name}" in tuned]
    fix = "Leave it out of tune, or use it in the spec, rewards.progress or rewards.penalties."
    return [("warning", f"rewards.{name} is tuned, but nothing reads it. {fix}") for name in idle]


def _tunable(spec: Spec) -> str:
    """One line for each group: `agent: discount=0.9, ...`."""
    groups: dict[str, list[str]] = {}
    for name in space_of(spec).reachable(spec.baseline):
        group, _, key = name.partition(".")
        if name in spec.edited or name.rpartition(":")[0] in spec.edited:
            group, key = "files", name
        groups.setdefault(group, []).append(f"{key}={show(spec.baseline.values[name]) or 'none'}")
    return "\n".join(f"{group}: {', '.join(keys)}" for group, keys in groups.items()) or "none"


def snapshot_rows(snapshot: Snapshot | None) -> list[Row]:
    if not snapshot:
        return []
    manifest = snapshot.manifest
    project = manifest.top / manifest.project

    def listed(paths: Sequence[Path]) -> str:
        whole = (manifest.top / path for path in paths)
        names = (path.relative_to(project) if project in path.parents else path for path in whole)
        return shorten(", ".join(map(str, names)), 120)

    text = f"{count(len(manifest.copies), 'file')} copied, so that you can go on editing them"
    if manifest.watched:
        text += f"\nread in place, and not to be changed: {listed([*manifest.watched])}"
    if manifest.outputs:
        text += f"\nnot copied, as they look like earlier output: {listed(manifest.outputs)}"
    return [("snapshot", text)]


def _own_code_rows(spec: Spec) -> list[Row]:
    """What llmrl took from the user's code without being told."""
    rows = [("prompts", f"your own {', '.join(spec.prompts)}")] if spec.prompts else []
    for name in sorted(spec.prompts.keys() - set(shipped_templates())):
        if spec.proposer["type"].startswith("llmrl.") and name not in "".join(
            spec.prompts.values()
        ):
            rows.append(("warning", f"Nothing uses {name}. {suggest(name, shipped_templates())}"))
    if component_class(spec.setup.env) is Custom:
        rows.append(
            ("episodes", f"end after {spec.problem.step_limit:,} steps at most: see env.step_limit")
        )
    if "info" in spec.setup.env and issubclass(
        component_class(spec.setup.env), Custom | Registered
    ):
        info = spec.setup.env["info"]
        read = [
            f"{key} ({how['episode']}{', not seen in random play' * ('unseen' in how)})"
            for key, how in info.items()
        ]
        rows.append(("from info", ", ".join(read) or "no numbers were seen: see env.info"))
    if spec.setup.is_script:
        limit = f"at most {spec.setup.limits.disk_mb:,} MB (limits.disk_mb)"
        rows.append(("disk", f"{limit}: past that, the oldest trials lose their large files"))
        if words := [knob.name for knob in spec.knobs if "None" in knob.choices]:
            fix = "To leave the flag out, write null."
            rows.append(
                ("warning", f"{', '.join(words)}: the script is given the word None. {fix}")
            )
    return rows


def most_steps(spec: Spec, budget: Budget) -> int:
    """The environment steps of a study in which every episode and every look runs to its end."""
    if spec.is_race:
        return (planned_trainings(spec, budget) or MOST_TRAININGS) * spec.steps_per_trial
    gate, cycles = build(spec.gate), planned_cycles(spec, budget)
    steps = least_steps(replace(spec, budget=budget), gate) + cycles * cycle_steps(spec, gate)
    if not cycles:  # training goes on to the length of the test's all the same
        steps += (spec.test_length(budget) - 1) * spec.steps_per_trial
    elif isinstance(gate, SearchGate):
        steps += gate.further_steps(spec, cycles, steps)
    if budget.episodes is not None:
        steps = min(
            steps,
            budget.episodes * spec.problem.step_limit + spec.test_seeds * spec.steps_per_trial,
        )
    if cycles:
        knobs = len(space_of(spec).tunable(spec.baseline))
        seeds = spec.test_seeds + (knobs + 2) * spec.ablation_seeds
        steps += seeds * spec.test_length(budget) * spec.steps_per_trial
    steps = (
        steps if budget.trainings is None else min(steps, budget.trainings * spec.steps_per_trial)
    )
    return steps if budget.env_steps is None else min(steps, budget.env_steps)
