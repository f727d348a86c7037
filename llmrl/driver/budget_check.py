"""Whether a budget can pay for what is planned, and a value that can."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome
from llmrl.driver.building import make_llm
from llmrl.driver.default_cap import DEFAULT_TOKENS, DEFAULT_USD, default_caps
from llmrl.driver.model_cost import (
    ModelCost,
    cap_override,
    model_cost,
    planned_cycles,
    proposal_calls,
    setup_calls,
)
from llmrl.driver.preset_driver import driver_of
from llmrl.prompts import replaced_by
from llmrl.runtime.components import build
from llmrl.search.allowance import (
    first_cycle_episodes,
    first_cycle_seconds,
    first_cycle_steps,
    first_cycle_trainings,
)
from llmrl.search.race.split import FEWEST_TRAININGS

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
        refuse_caps(spec.budget, list(_cycle_needs(spec, outcomes, seconds)), "one cycle")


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
    return f"${amount:,.{2 if amount >= 1 else 4}f}" if name == "usd" else f"{amount:,.0f} tokens"


def default_words(name: str) -> str:
    if name == "usd":
        return f"by default a study or a whole sweep may spend ${DEFAULT_USD:g}"
    return (
        f"by default a study or a whole sweep may take {DEFAULT_TOKENS:,} tokens of a model "
        "whose price is not known"
    )
