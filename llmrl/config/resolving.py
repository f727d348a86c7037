"""From a composed config to a study's spec. Every check of the user's input happens here."""

import math
import secrets
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from llmrl.config.composing import plain
from llmrl.config.earlier.runs import with_earlier
from llmrl.config.earlier.sources import sources_of
from llmrl.config.groups import Group, read_group
from llmrl.config.knobs import with_full_names
from llmrl.config.options import GROUPS
from llmrl.config.patch_limits import read_patch_limits
from llmrl.config.project import own_prompts
from llmrl.config.project_files import env_sources, read_project_files
from llmrl.config.reader import Config, Reader, every_reader, whole_schema
from llmrl.config.schema import GuardrailSettings, checked
from llmrl.config.script_settings import refuse_beside_a_script, script_training
from llmrl.config.secrets import without_keys
from llmrl.config.start import Start, read_start
from llmrl.config.task import task_of
from llmrl.core.budget import Budget
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, suggest
from llmrl.core.evidence import searches
from llmrl.core.options import FitsKnobs
from llmrl.core.overrides import split
from llmrl.core.preset import Preset
from llmrl.core.space import Space
from llmrl.core.spec import Problem, SnapshotRules, Spec, Tracking
from llmrl.core.text import digest
from llmrl.core.trials import WORST_QUARTILE, Limits, Setup, Training
from llmrl.core.type_names import SCRIPT, Section
from llmrl.core.verdicts import Guardrail, Objective
from llmrl.driver.building import check_spec, check_variables, make_llm, make_space
from llmrl.driver.planning.caps import AUTO, with_default_cap
from llmrl.driver.user_code import own_files
from llmrl.llm.replay import Replay
from llmrl.report.mlflow.uri import absolute_uri
from llmrl.runtime.components import build, component_class, has_field
from llmrl.search.contest import ReadsMetrics
from llmrl.search.folder import SPEC_FILE, lone_study, read_spec
from llmrl.search.race.budget import USUAL_TRAININGS, planned_split, usual_ablation_seeds
from llmrl.search.race.split import split as usual_split
from llmrl.trainers.metrics import refuse_easier_training
from llmrl.trainers.problem import describe, spaces_of, world_of_section
from llmrl.trainers.sb3 import LAYERS, has_net_arch

_HIGHER_IS_BETTER = ("score", "success_rate", "curve_area", WORST_QUARTILE)


def resolve(config: DictConfig, overrides: Sequence[str]) -> Spec:
    """The checked spec. Raises `BadInput`, having spent and written nothing."""
    data = without_keys(plain(config))
    explicit = not isinstance(data.get("budget"), dict) or data["budget"].get("usd") != AUTO
    if not explicit:
        data["budget"]["usd"] = None
    settings = checked(whole_schema(), data)
    given = {split(override)[0] for override in overrides}
    choices = {group: str(config.hydra.runtime.choices.get(group)) for group in GROUPS}
    choices["gate"] = "sequential" if choices["gate"] == "auto" else choices["gate"]

    for reader in every_reader():
        settings = reader.adjust(settings, given)
    script = settings["agent"].get("type") == SCRIPT
    if script:
        refuse_beside_a_script(settings, choices, given)
    for key in given & {f"agent.{name}" for name in LAYERS if has_net_arch(settings["agent"])}:
        raise BadInput(f"{key} would do nothing beside a net_arch.\nKeep one of them.")
    settings["agent"], files = read_project_files(settings)
    env = read_group("env", settings["env"])
    whole = Config(settings, choices, given, env)
    presets = tuple(filter(None, (reader.read(whole) for reader in every_reader())))
    fewest = min((preset.fewest_steps for preset in presets), default=Preset.fewest_steps)
    groups = [env, _rewards(settings, env, given), _agent(settings, env)]
    sections = dict(zip(("env", "rewards", "agent"), (g.section for g in groups), strict=True))
    knobs = with_full_names([knob for group in reversed(groups) for knob in group.knobs], sections)
    if script and (when := {knob.name: knob.when for knob in knobs if knob.when}):
        groups[2].section = {**groups[2].section, "active_when": when}
    gate = component_class(settings["gate"])
    setup = Setup(
        env=env.section,
        rewards=groups[1].section,
        agent=groups[2].section,
        training=script_training(settings) if script else _training(settings, env, given, fewest),
        limits=Limits(**settings["limits"]),
        engine=settings["engine"],
        presets=presets,
        needed_metrics=gate.metrics_read if issubclass(gate, ReadsMetrics) else (),
        trials_per_job=settings.get("trials_per_job"),
        gpus=tuple(settings.get("gpus") or ()),
        edit=tuple(files.edited),
        test=files.test,
        allow_unconfined=files.allow_unconfined,
    )
    check_variables(setup)
    knobs += files.knobs
    space = make_space(setup, knobs, _as_tuple(settings["tune"]))
    values = {name: value for group in groups for name, value in group.values.items()}
    values |= files.edited
    origin = (
        read_start(Path(settings["start"]), space.knobs_of(Candidate(values)), setup)
        if settings["start"]
        else None
    )
    if origin:
        origin = origin.over(files.edited)
        _check_origin(origin, setup, given)
    baseline = _baseline(space, values, origin, given)
    if "tune" in given:
        _check_tune(space, baseline)
    problem = describe(setup, baseline)

    proposer = read_group("proposer", settings["proposer"]).section
    searched = searches(component_class(proposer))
    limits = read_patch_limits(
        settings.get("patch") if searched else None, space, baseline, overrides
    )
    asks_a_model = has_field(proposer, "llm") or any(preset.asks_model for preset in presets)
    llm = _llm(settings["llm"]) if asks_a_model else None
    if llm is None:
        _check_unused_llm(settings["llm"])
    if settings["ablation_seeds"] == 1:
        raise BadInput("ablation_seeds=1 gives no interval.\nUse 2 or more, or 0 for no ablation.")
    if files.edited and searched and not (settings["seed"] or "seed" in given):
        settings["seed"] = _unguessable_seed(llm)
        overrides = [*overrides, f"seed={settings['seed']}"]
    spec = Spec(
        study_id=uuid.uuid4().hex,
        overrides=tuple(overrides),
        choices=choices,
        seed=settings["seed"],
        lineage=origin.lineage if origin else "",
        task=settings["task"],
        notes=_as_tuple(settings["notes"]),
        setup=setup,
        problem=problem,
        knobs=knobs,
        tune=space.tune,
        baseline=baseline,
        variants=settings["variants"],
        proposer=proposer,
        llm=llm,
        model=make_llm(llm).name if llm else None,
        gate=read_group("gate", settings["gate"]).section,
        objective=_objective(settings["objective"], problem),
        objective_bounds=_bounds(settings["objective"].get("bounds")),
        guardrails=_guardrails(settings["guardrails"], problem),
        test_seeds=settings["test_seeds"] or 0,
        ablation_seeds=settings["ablation_seeds"] or 0,
        budget=Budget(**settings["budget"]),
        cap_is_explicit=explicit or _caps_tokens_instead(llm, settings["budget"], given),
        tracking=Tracking(
            absolute_uri(settings["tracking"]["uri"]), settings["tracking"]["experiment"]
        ),
        patch_limits=limits,
        edited=files.edited,
        shown=files.shown,
        env_sources=env_sources(env.section, files) if proposer.get("env_source") else {},
        prompts=own_prompts(config.hydra.searchpath),
        snapshot=SnapshotRules(**{key: tuple(each) for key, each in settings["snapshot"].items()}),
    )
    spec = replace(spec, files=own_files(spec), task=task_of(spec, env.whole, given))
    tuned = replace(space, limits=limits).reachable(baseline) if searched else ()
    for reader in Reader.all(setup):
        reader.check(spec, tuned)
    if setup.edit and settings["ablation_seeds"] is None:
        spec = replace(spec, ablation_seeds=usual_ablation_seeds(spec))
    spec = _sized(spec)
    if searched and (sources := sources_of(settings.get("earlier"))):
        spec = with_earlier(spec, sources, space)
    if searched:
        for name in (f"env.{key}" for key in baseline.of_group("env")):
            if name in space.tunable(baseline):
                refuse_easier_training(spec, name, f"Leave {name} out of tune")
    check_spec(spec)
    return with_default_cap(spec)


def _llm(data: Mapping[str, Any]) -> Section:
    section = read_group("llm", data).section
    if component_class(section) is Replay and section.get("tape"):
        return {**section, "tape": str(lone_study(Path(section["tape"])))}
    return section


def _unguessable_seed(llm: Section | None) -> int:
    """Edited code could derive the evaluation's seeds from 0. A replay needs its original's."""
    model = make_llm(llm) if llm else None
    if isinstance(model, Replay) and (model.folder / SPEC_FILE).exists():
        return read_spec(model.folder).seed
    return secrets.randbits(53)  # which JSON's readers all keep exactly


def _sized(spec: Spec) -> Spec:
    """A race always has a cap, and sizes its test from that."""
    if not spec.is_race:
        if spec.choices["proposer"] == "sampler":
            raise BadInput("proposer=sampler is the race's own.\nUse gate=race, or proposer=tpe.")
        if not spec.test_seeds:
            raise BadInput("test_seeds=null needs gate=race.\nGive a number, such as 10.")
        return spec
    budget = spec.budget
    if (budget.trainings, budget.minutes, budget.env_steps) == (None, None, None):
        budget = replace(budget, trainings=USUAL_TRAININGS)
    shares = planned_split(spec, budget) or usual_split(USUAL_TRAININGS)
    return replace(spec, budget=budget, test_seeds=spec.test_seeds or shares.test_seeds)


def _caps_tokens_instead(llm: Section | None, budget: Mapping[str, Any], given: set[str]) -> bool:
    """The default cap on a model with no known price is one on tokens, so the user's wins."""
    chosen = budget["tokens"] is not None or "budget.tokens" in given
    return chosen and llm is not None and make_llm(llm).price(1, 1) is None


def _as_tuple(value: str | list[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _training(settings: Mapping[str, Any], env: Group, given: set[str], fewest: int) -> Training:
    """Budgets bound a trial by episodes of full length, so steps are counted in those."""
    training = Training(**settings["training"])
    if training.steps is None:
        return training
    if training.steps < fewest:
        raise BadInput(f"training.steps={training.steps} is too few.\nUse {fewest} or more.")
    if "training.episodes" in given or settings["budget"].get("episodes") is not None:
        raise BadInput(
            f"This agent trains for training.steps={training.steps}, so episodes are not counted."
            "\nSet training.steps and budget.env_steps, and leave out their episodes."
        )
    return replace(
        training, episodes=math.ceil(training.steps / world_of_section(env.whole).horizon)
    )


def _rewards(settings: Mapping[str, Any], env: Group, given: set[str]) -> Group:
    """The rewards, less the weights of signals that the environment does not declare."""
    data = settings["rewards"]
    if not data.get("per_signal"):
        return read_group("rewards", data)
    signals = world_of_section(env.whole).signals
    unused = [key for key in data.get("knobs", {}) if key not in signals]
    if len(unused) == len(data.get("knobs", {})):
        raise BadInput(
            "These rewards weigh signals, and this environment declares none of them.\n"
            "Use rewards=native."
        )
    for key in unused:
        if f"rewards.{key}" in given:
            raise BadInput(
                f"rewards.{key} would do nothing: this environment has no {key} signal.\n"
                f"Its signals are {', '.join(signals)}."
            )
    return read_group("rewards", data, without=unused)


def _agent(settings: Mapping[str, Any], env: Group) -> Group:
    """The agent, with any knobs whose shape depends on the environment."""
    agent = read_group("agent", settings["agent"])
    if issubclass(component_class(agent.section), FitsKnobs):
        searched = searches(component_class(settings["proposer"]))
        fitted = build(agent.whole).fitted_knobs(*spaces_of(env.whole), searched=searched)
        agent.knobs += fitted
        agent.values |= {knob.name: value for knob, value in fitted.items()}
        names = {knob.name for knob in fitted}
        agent.section = {k: v for k, v in agent.section.items() if f"agent.{k}" not in names}
    return agent


def _baseline(
    space: Space, values: dict[str, Any], origin: Start | None, given: set[str]
) -> Candidate:
    """A knob's value on the command line wins over one from `start`."""
    # A file of code brings its own knobs, so nothing of that group is inherited.
    inherited = {
        name: value
        for name, value in (origin.values if origin else {}).items()
        if f"{name.partition('.')[0]}.file" not in given
    }
    values = {**values, **{name: v for name, v in inherited.items() if name not in given}}
    baseline = space.candidate(values)
    for name in values:
        if origin and name in inherited and name not in baseline.values:
            raise BadInput(
                f"start has a value for {name}, which is not a tunable setting here.\n"
                f"It was made with {_made_with(origin)}: add those."
            )
        if name not in baseline.values:
            raise BadInput(f"{name} is not a setting. {suggest(name, baseline.values)}")
    return baseline


def _check_origin(origin: Start, setup: Setup, given: set[str]) -> None:
    """A winner may be moved to another environment, but not by forgetting to name its own."""
    if origin.env not in ("", digest(setup.env)) and "env" not in {k.split(".")[0] for k in given}:
        raise BadInput(
            f"start was made in another environment, with {_made_with(origin)}.\n"
            "Give that study's env settings again, or name the env that you mean to move it to."
        )


def _made_with(origin: Start) -> str:
    return " ".join(f"{group}={option}" for group, option in origin.choices.items())


def _check_tune(space: Space, baseline: Candidate) -> None:
    for pattern in space.tune:
        matches = any(fnmatchcase(name, pattern) for name in baseline.values)
        # A whole group may have no knobs, as rewards=native has none.
        if not matches and pattern not in ("agent.*", "rewards.*", "env.*"):
            raise BadInput(
                f"tune: {pattern} is not a tunable setting. {suggest(pattern, baseline.values)}"
            )


def _check_unused_llm(data: Mapping[str, Any]) -> None:
    """A model that no proposer asks needs no key or file, but a misspelt key is still a mistake."""
    names = [f"llm.{field.name}" for field in fields(component_class(data))]
    for key in data:
        if key != "type" and f"llm.{key}" not in names:
            raise BadInput(f"llm.{key} is not a setting. {suggest(f'llm.{key}', names)}")


def _known_metric(name: str, setting: str, problem: Problem) -> str:
    metrics = [*problem.metrics, WORST_QUARTILE]
    if name not in metrics:
        needs_more = name == "steps_to_threshold"
        fix = "Set training.threshold." if needs_more else suggest(name, metrics)
        raise BadInput(f"{setting}: {name} is not a metric here. {fix}")
    return name


def _objective(data: Mapping[str, Any], problem: Problem) -> Objective:
    metric = _known_metric(data["metric"], "objective.metric", problem)
    if data["goal"] is None and metric not in _HIGHER_IS_BETTER:
        raise BadInput(
            f"objective.metric={metric} needs a direction.\n"
            "Add objective.goal=minimize or objective.goal=maximize."
        )
    return Objective(metric, data["goal"] or "maximize")


def _bounds(given: Sequence[float] | None) -> tuple[float, ...]:
    if given is not None and not (len(given) == 2 and given[0] < given[1]):
        raise BadInput(
            f"objective.bounds={list(given)} is not a lowest and a highest value.\n"
            "Write it like objective.bounds=[0,500]."
        )
    return tuple(map(float, given or ()))


def _guardrails(data: Mapping[str, Any], problem: Problem) -> tuple[Guardrail, ...]:
    guardrails = []
    for name, entry in data.items():
        if entry is not None:
            metric = _known_metric(name, "guardrails", problem)
            bounds = checked(GuardrailSettings, entry, f"guardrails.{name}.")
            if bounds.get("limit") is None:
                bounds["limit"] = bounds["margin"]
            guardrails.append(Guardrail(metric, **bounds))
    return tuple(guardrails)
