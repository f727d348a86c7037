"""The cap on a paid model that holds where the user has set none: `budget.usd=auto`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.driver.building import make_llm
from llmrl.driver.changes import Changes
from llmrl.search.folder import read_sweep, sweep_of

AUTO = "auto"
DEFAULT_USD = 5.0
DEFAULT_TOKENS = 250_000  # where no price is known; the same dollars at $20 a million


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
