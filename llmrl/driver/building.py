"""From a spec to the objects of a study."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.knobs import Knob
from llmrl.core.options import ChecksSpace
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.trials import Setup
from llmrl.core.type_names import Section
from llmrl.core.watcher import Watcher
from llmrl.llm.interface import LLM
from llmrl.runtime.components import build
from llmrl.search.allowance import Allowance, check_budget
from llmrl.search.callback import Callback
from llmrl.search.contest import SearchGate
from llmrl.search.journal import Journal
from llmrl.trainers.problem import check_candidate

if TYPE_CHECKING:
    from llmrl.execution.executors import Executor
    from llmrl.execution.snapshot import Snapshot
    from llmrl.execution.workspace import Workspace
    from llmrl.search.study import Study

_NO_FOLDER = Path("no-study-yet")


def make_space(
    setup: Setup, knobs: Sequence[Knob], tune: Sequence[str], limits: PatchLimits = NO_LIMITS
) -> Space:
    return Space(tuple(knobs), tuple(tune), partial(check_candidate, setup), limits)


def space_of(spec: Spec) -> Space:
    return make_space(spec.setup, spec.knobs, spec.tune, spec.patch_limits)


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


def check_model(spec: Spec, budget: Budget) -> list[str]:
    """Refuse a model with no key, or no price under a dollar cap. Returns lines for the plan."""
    if spec.llm is None:
        return []
    llm = make_llm(spec.llm)
    lines = llm.check()
    if budget.usd is not None and llm.price(1, 1) is None:
        raise BadInput(
            f"budget.usd cannot be enforced: the price of {llm.name} is not known.\n"
            "Give it with llm.usd_per_million_input=... and llm.usd_per_million_output=..., "
            "or use budget.usd=null and cap budget.tokens instead."
        )
    return lines


def check_models(specs: Sequence[Spec]) -> None:
    for spec in {repr((spec.llm, spec.budget.usd)): spec for spec in specs}.values():
        check_model(spec, spec.budget)


def make_study(
    folder: Path,
    journal: Journal,
    budget: Budget,
    executor: "Executor",
    watcher: Watcher,
    snapshot: "Snapshot | None" = None,
    workspace: "Workspace | None" = None,
    interactive: bool = False,
) -> "Study":
    """The study in a folder, ready to run. This reads the tape and writes nothing."""
    # Imported here, so that refusing a bad setting does not wait for them.
    from llmrl.llm.conversation import Conversation
    from llmrl.search.runner import Runner
    from llmrl.search.study import Study

    spec = journal.record.spec
    gate = build(spec.gate)
    allowance = Allowance(journal, gate)
    conversation = None
    if spec.llm is not None:
        llm = make_llm(spec.llm, folder)
        conversation = Conversation(llm, folder, budget, watcher, allowance.search_seconds)
    kind = gate.study_class() if isinstance(gate, SearchGate) else Study
    return kind(
        folder=folder,
        journal=journal,
        space=space_of(spec),
        proposer=build(spec.proposer, llm=conversation),
        gate=gate,
        runner=Runner(folder, journal, executor, allowance, watcher, snapshot, workspace),
        allowance=allowance,
        watcher=watcher,
        conversation=conversation,
        callbacks=Callback.all(spec.setup),
        interactive=interactive,
    )
