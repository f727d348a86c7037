"""`budget.usd=auto`, the default, caps a model that has a price at $5.

A hosted model with no known price, or a program under `llm=command`, gets 250,000 tokens unless you
set `budget.tokens`. A free model, or one with no price at a private address, has no cap.

The default cap covers a study or a whole sweep, with every resume, and a sweep divides it equally
among the studies that pay. A value that you give caps each study instead, so `-m seed=0,1,2
budget.usd=2` may spend $6. `budget.usd=null` is no cap.

The plan says if a cap may end the search early, and what would pay for all of it. A study is
refused if the default cannot pay for one cycle, or for all the runs of a model as the agent.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome
from llmrl.driver.building import make_llm
from llmrl.driver.changes import Changes
from llmrl.driver.planning.model_cost import (
    ModelCost,
    cap_override,
    model_cost,
    planned_cycles,
    proposal_calls,
    setup_calls,
)
from llmrl.driver.preset_driver import driver_of
from llmrl.prompts import replaced_by
from llmrl.report.formatting import dollars
from llmrl.runtime.components import build
from llmrl.search.budget import (
    first_cycle_episodes,
    first_cycle_seconds,
    first_cycle_steps,
    first_cycle_trainings,
)
from llmrl.search.folder import read_sweep, sweep_of
from llmrl.search.race.split import FEWEST_TRAININGS

AUTO = "auto"
DEFAULT_USD = 5.0
DEFAULT_TOKENS = 250_000  # where no price is known; the same dollars at $20 a million
CALL_SECONDS = 20  # a small model on a laptop; hosted ones are usually quicker
_MODEL_CAPS = ("llm_calls", "tokens", "usd")
_PACE_MARGIN = 1.1  # as two trials give the pace only roughly
_TIME_MARGIN = 2  # for a busy machine, and variants that are slower than the baseline
_COMPILE_SECONDS = 30


class Need(NamedTuple):
    """A cap under `least` is refused, and `enough` is named in its place."""

    name: str
    least: float
    enough: float


def default_caps(specs: Sequence[Spec], shares: int = 1) -> dict[str, Any]:
    """One of `shares` equal parts of the cap on these studies' models. Free models have none."""
    models = [make_llm(spec.llm) for spec in specs if spec.llm and not spec.cap_is_explicit]
    if any(llm.price(1, 1) for llm in models):
        return {"usd": math.floor(DEFAULT_USD / shares * 10_000) / 10_000}
    if any(llm.price(1, 1) is None and not llm.is_self_hosted() for llm in models):
        return {"tokens": DEFAULT_TOKENS // shares}
    return {}


def with_default_cap(spec: Spec, shares: int = 1) -> Spec:
    return replace(spec, budget=replace(spec.budget, **default_caps([spec], shares)))


def share_default_cap(specs: Sequence[Spec]) -> list[Spec]:
    """Make the default cap hold for a sweep as a whole.

    Searches get equal parts, so that no process needs to know what another has spent, and no
    result depends on which ran first. For other studies, one process counts for all.
    """
    if any(spec.is_search for spec in specs):
        paying = sum(bool(default_caps([spec])) for spec in specs)
        return [with_default_cap(spec, max(paying, 1)) for spec in specs]
    caps = default_caps(specs)
    shared = [replace(spec, budget=replace(spec.budget, **caps)) for spec in specs]
    return list(map(_under_dollar_cap, shared)) if "usd" in caps else shared


def _under_dollar_cap(spec: Spec) -> Spec:
    """The cap needs every model's price. The user's own server is free, and others are refused."""
    assert spec.llm is not None
    llm = make_llm(spec.llm)
    if llm.price(1, 1) is not None:
        return spec
    if not llm.is_self_hosted():
        raise BadInput(
            f"The price of {llm.name} is not known, so it cannot share the default dollar cap.\n"
            "Run it in a sweep of its own, or use budget.usd=null and cap budget.tokens instead."
        )
    return replace(spec, llm={**spec.llm, "usd_per_million_input": 0, "usd_per_million_output": 0})


def current_budget(folder: Path, records: Sequence[Record], changes: Changes) -> Budget:
    """The caps for this run of the studies that share them: the stored ones, as raised.

    A paid model that was stored with no cap, and not by choice, gets the default on top of what
    it has spent. That never reopens a study that has ended.
    """
    budget, specs = records[0].budget, [record.spec for record in records]
    goes_on = any(r.stopped is None or (changes.budget and not r.stopped.final) for r in records)
    uncapped = all(caps.usd is None for caps in (budget, specs[0].budget))
    if goes_on and uncapped and (caps := default_caps(specs)):
        if specs[0].is_search and (sweep := sweep_of(folder)):
            caps = default_caps(specs, shares=len(read_sweep(sweep).specs))
        for name, cap in caps.items():
            if getattr(budget, name) is None and getattr(specs[0].budget, name) is None:
                spent = sum(getattr(record.spent, name) for record in records)
                budget = replace(budget, **{name: changes.budget.get(name, round(spent + cap, 4))})
    return changes.raised(budget)


def arms_of(specs: Sequence[Spec]) -> list[list[Spec]]:
    """The studies in groups that differ only by seed, and so cost the same."""
    arms: dict[tuple[str, ...], list[Spec]] = {}
    for spec in specs:
        arms.setdefault(tuple(o for o in spec.overrides if split(o)[0] != "seed"), []).append(spec)
    return list(arms.values())


def check_default_cap(specs: Sequence[Spec]) -> None:
    """Refuse work that the default cap would cut to nothing useful, as a search with no cycle."""
    if driver := driver_of(specs[0]):
        return driver.check_default_cap(specs)
    for spec, *_ in arms_of(specs):
        for name in default_caps([spec]):
            cycles, cap = planned_cycles(spec, spec.budget), getattr(spec.budget, name)
            with replaced_by(spec.prompts):
                cost = _paid_cost(spec)
            if cycles and cost and cap < getattr(cost.least(), name):
                raise BadInput(
                    f"One cycle with {spec.model} needs more than this study's "
                    f"{amount_words(name, cap)}, as {default_words(name)}.\n"
                    f"Add {cap_override(name, getattr(cost.most(cycles), name))}, which caps "
                    "each study and pays for all its cycles, or budget.usd=null for no cap."
                )


def cap_warnings(spec: Spec, budget: Budget) -> list[tuple[str, str]]:
    """The plan's rows for a cap on a paid model that may end the search early."""
    caps = {name: cap for name in ("tokens", "usd") if (cap := getattr(budget, name)) is not None}
    if not (caps and (cost := _paid_cost(spec))):
        return []
    most = cost.most(planned_cycles(spec, budget))
    return [
        (
            "warning",
            f"With the longest replies this study needs {amount_words(name, needed)}, so its cap "
            f"may end it early. {cap_override(name, needed)} pays for all of it.",
        )
        for name, cap in caps.items()
        if cap < (needed := getattr(most, name))
    ]


def check_one_cycle(spec: Spec, outcomes: Sequence[Outcome], seconds: float) -> None:
    """Refuse caps under which a search could not finish a cycle. A trial took `seconds`."""
    if planned_cycles(spec, spec.budget):
        least = "one variant and the final test" if spec.is_race else "one cycle"
        refuse_caps(spec.budget, list(_cycle_needs(spec, outcomes, seconds)), least)


def _cycle_needs(spec: Spec, outcomes: Sequence[Outcome], seconds: float) -> Iterator[Need]:
    if cost := model_cost(spec, outcomes):
        yield from model_needs(cost.least(), cost.most(1))
    if spec.is_race:  # whose other caps were checked as it was sized
        least = FEWEST_TRAININGS * seconds / 60
        yield Need("minutes", least, _TIME_MARGIN * least + 1)
        return
    gate = build(spec.gate)
    trainings = first_cycle_trainings(spec, gate)
    yield Need("trainings", trainings, trainings)
    pace = _PACE_MARGIN * fmean(outcome.env_steps for outcome in outcomes) / spec.steps_per_trial
    least, most = (first_cycle_steps(spec, gate, share) for share in (min(pace, 1), 1))
    yield Need("env_steps", least, most)
    episodes = first_cycle_episodes(spec, gate)
    yield Need("episodes", episodes, episodes)
    working = first_cycle_seconds(spec, gate, seconds)
    waiting = _COMPILE_SECONDS + CALL_SECONDS * (setup_calls(spec) + proposal_calls(spec, 1))
    yield Need("minutes", working / 60, _TIME_MARGIN * (working + waiting) / 60)


def model_needs(least: Spent, enough: Spent) -> Iterator[Need]:
    return (Need(name, getattr(least, name), getattr(enough, name)) for name in _MODEL_CAPS)


def refuse_caps(budget: Budget, needs: Sequence[Need], what: str) -> None:
    caps = {name: cap for name, cap in vars(budget).items() if cap is not None}
    if short := [need for need in needs if caps.get(need.name, need.least) < need.least]:
        given = " and ".join(f"budget.{need.name}={caps[need.name]:.10g}" for need in short)
        enough = " ".join(cap_override(need.name, need.enough) for need in short)
        raise BadInput(f"{given} cannot pay for {what}.\nUse {enough} or more.")


def _paid_cost(spec: Spec) -> ModelCost | None:
    if spec.llm and make_llm(spec.llm).price(1, 1) != 0:
        with suppress(BadInput):  # the study itself reports a small window, and can be resumed
            return model_cost(spec)
    return None


def amount_words(name: str, amount: float) -> str:
    return dollars(amount) if name == "usd" else f"{amount:,.0f} tokens"


def default_words(name: str) -> str:
    if name == "usd":
        return f"by default a study or a whole sweep may spend ${DEFAULT_USD:g}"
    return (
        f"by default a study or a whole sweep may take {DEFAULT_TOKENS:,} tokens of a model "
        "whose price is not known"
    )
