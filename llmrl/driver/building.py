"""A study's parts, built from its spec, and the checks that they fit together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.knobs import Knob
from llmrl.core.options import ChecksSpace
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.text import show
from llmrl.core.trials import Setup
from llmrl.core.type_names import Section
from llmrl.keys.variables import with_variables
from llmrl.llm.interface import LLM
from llmrl.llm.replay import Replay
from llmrl.prompts import wording
from llmrl.runtime.components import build, has_field
from llmrl.search.budget import check_budget
from llmrl.search.contest import SearchGate
from llmrl.search.folder import SPEC_FILE, read_spec
from llmrl.trainers.problem import check_candidate

_NO_FOLDER = Path("no-study-yet")


def make_space(
    setup: Setup, knobs: Sequence[Knob], tune: Sequence[str], limits: PatchLimits = NO_LIMITS
) -> Space:
    return Space(tuple(knobs), tuple(tune), partial(check_candidate, setup), limits)


def space_of(spec: Spec) -> Space:
    space = make_space(spec.setup, spec.knobs, spec.tune, spec.patch_limits)
    return replace(space, baseline=spec.baseline.values)


def make_llm(section: Section, folder: Path = _NO_FOLDER) -> LLM:
    llm: LLM = build(section, folder=folder)
    return llm


def idle_proposer(spec: Spec) -> Any:
    """The proposer with no model behind it, to be asked about itself."""
    return build(spec.proposer, llm=None)


def check_spec(spec: Spec) -> None:
    """Refuse combinations that could not work, before anything is spent."""
    if not spec.is_search:
        return
    gate, proposer = build(spec.gate), idle_proposer(spec)
    gate.check(spec.problem)
    if isinstance(gate, SearchGate):
        gate.check_spec(spec)
    check_budget(spec, gate)
    if isinstance(proposer, ChecksSpace):
        proposer.check(space_of(spec), spec.baseline)


def check_variables(setup: Setup) -> None:
    """Raise `BadInput` for an `{env:NAME}` with no value, which would fail every trial."""
    for section in (setup.env, setup.rewards, setup.agent):
        with_variables(section.get("kwargs"), Path.cwd())
    if setup.is_script:
        told = [setup.agent[name] for name in ("command", "evaluate", "variables")]
        project = Path(setup.agent["project"])
        with_variables(told, project if project.is_dir() else Path.cwd())


def check_model(spec: Spec, budget: Budget) -> list[str]:
    """Refuse a model with no key, or no price under a dollar cap. Returns lines for the plan."""
    if spec.llm is None:
        return []
    llm = make_llm(spec.llm)
    lines = llm.check()
    if isinstance(llm, Replay) and not (
        llm.compares_prompts(wording()) if has_field(spec.proposer, "prompt") else llm.exact
    ):
        _check_same_study(spec, llm.folder)
        why = "The recording is from another version" if llm.exact else "llm.exact is false"
        lines.append(f"{why}, so its prompts are not compared.")
    if budget.usd is not None and llm.price(1, 1) is None:
        raise BadInput(
            f"budget.usd cannot be enforced: the price of {llm.name} is not known.\n"
            "Give it with llm.usd_per_million_input=... and llm.usd_per_million_output=..., "
            "or use budget.usd=null and cap budget.tokens instead."
        )
    return lines


def _check_same_study(spec: Spec, folder: Path) -> None:
    """Where a replay cannot compare its prompts, this keeps replies from another study's use."""
    if not (folder / SPEC_FILE).is_file():
        return
    now, taped = (
        {"seed": each.seed, "task": each.task, "tune": list(each.tune)}
        | {group: each.choices.get(group) for group in ("env", "agent", "rewards", "proposer")}
        for each in (spec, read_spec(folder))
    )
    for key in (key for key in now if now[key] != taped[key]):
        raise BadInput(
            f"The replies in {folder} were recorded with {key}={show(taped[key])}, "
            f"not {show(now[key])}.\n"
            "Replay with the original study's settings, or choose a live model."
        )


def check_models(specs: Sequence[Spec]) -> None:
    for spec in {repr((spec.llm, spec.budget.usd)): spec for spec in specs}.values():
        check_model(spec, spec.budget)
