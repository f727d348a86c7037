"""What a search will ask of its model, found without asking it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from llmrl.core.budget import Budget, Spent
from llmrl.core.evidence import gather_evidence, searches
from llmrl.core.options import CountsCalls, SamplesQuestion
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome, summarize
from llmrl.driver.building import idle_proposer, make_llm, space_of
from llmrl.llm.interface import LLM, Question
from llmrl.llm.limits import Prompt, fit_window, least_room, suited_to, worst_case
from llmrl.runtime.components import build
from llmrl.search.callback import Callback
from llmrl.search.race.budget import USUAL_TRAININGS

_HISTORY_GROWTH = 1.5  # a later prompt against the first, as verdicts are added
_CURVES, _MOST_CURVES = 1500, 12_000  # tokens in the mean full prompt: for each later call; in all
_OPENING = 6  # variants, in the first question of a race
_SETUP_TOKENS = 10  # a bare answer, as those before the baseline are


@dataclass(frozen=True)
class ModelCost:
    """`proposal` is the first cycle's prompt, and `setup` one from before the baseline."""

    spec: Spec
    llm: LLM
    proposal: Prompt | None
    setup: Prompt | None

    def most(self, cycles: int) -> Spent:
        """With every reply filling its room, and none sent back."""
        total = Spent()
        for prompt, calls in (
            (self.setup, setup_calls(self.spec)),
            (self.proposal, proposal_calls(self.spec, cycles)),
        ):
            if prompt:
                tokens = round(prompt.tokens * _HISTORY_GROWTH)
                if prompt is self.proposal and self._is_full:
                    tokens += min(_CURVES * max(calls - 1, 0), _MOST_CURVES)
                total += _times(worst_case(self.llm, tokens, prompt.room), calls)
        return total

    @property
    def _is_full(self) -> bool:
        form = self.spec.proposer.get("prompt")
        return form == "full" or (form == "auto" and not self.llm.is_small())

    def least(self) -> Spent:
        """What the caps must hold for the first cycle's request to be sent."""
        total = Spent()
        if self.setup:
            reply = min(_SETUP_TOKENS, self.setup.room)
            total += _times(worst_case(self.llm, self.setup.tokens, reply), setup_calls(self.spec))
        if self.proposal:
            total += worst_case(self.llm, self.proposal.tokens, least_room(self.proposal.room))
        return total


def model_cost(spec: Spec, outcomes: Sequence[Outcome] = ()) -> ModelCost | None:
    """None if no model is asked. Raises `BadInput` for a prompt that the window cannot hold.

    Without the baseline's `outcomes`, the prompt is sized with zeros in their place.
    """
    proposer = idle_proposer(spec)
    if spec.llm is None or not (setup_calls(spec) or isinstance(proposer, SamplesQuestion)):
        return None
    llm, proposal, setup = make_llm(spec.llm), None, None

    def fitted(question: Question[Any]) -> Prompt:
        question = suited_to(llm, question)
        return fit_window(llm, question, lambda history, _: question.render(history), spec.budget)

    if isinstance(proposer, SamplesQuestion):
        outcomes = outcomes or [Outcome(dict.fromkeys(spec.problem.metrics, 0.0), 0)]
        record = replace(Record.start(spec), baseline_measurement=summarize(outcomes))
        evidence = gather_evidence(record, space_of(spec))
        variants = spec.variants
        if spec.is_race:
            evidence, variants = replace(evidence, trainings=USUAL_TRAININGS), _OPENING
        proposal = fitted(proposer.sample_question(evidence, variants))
    for callback in Callback.all(spec.setup):
        if question := callback.setup_question(spec):
            setup = fitted(question)
    return ModelCost(spec, llm, proposal, setup)


def planned_cycles(spec: Spec, budget: Budget) -> int:
    if spec.is_race and spec.llm:
        budget = replace(budget, cycles=min(budget.cycles, build(spec.gate).questions(spec)))
    return budget.cycles if searches(idle_proposer(spec)) else 0


def proposal_calls(spec: Spec, cycles: int) -> int:
    proposer = idle_proposer(spec)
    return proposer.calls(cycles) if spec.llm and isinstance(proposer, CountsCalls) else 0


def setup_calls(spec: Spec) -> int:
    return sum(preset.setup_calls for preset in spec.setup.presets)


def cap_override(name: str, amount: float) -> str:
    """The override for a cap of at least `amount`. Estimates are rounded up to two figures."""
    if name in ("usd", "tokens", "minutes") and amount > 0:
        unit = Decimal(10) ** (math.floor(math.log10(amount)) - 1)
        return f"budget.{name}={(math.ceil(Decimal(str(amount)) / unit) * unit).normalize():f}"
    return f"budget.{name}={math.ceil(amount)}"


def _times(cost: Spent, calls: int) -> Spent:
    return Spent(llm_calls=calls, tokens=calls * cost.tokens, usd=calls * cost.usd)
