"""An adviser says which knobs to move and where to look, and TPE fills in the numbers."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from llmrl.core.candidates import Proposal
from llmrl.core.codec import decode, encode
from llmrl.core.errors import NoValidReply
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.llm.interface import Question
from llmrl.proposers.advice import Advice, Move, parse_advice, random_advice
from llmrl.proposers.batch import Batch
from llmrl.proposers.observations import observations
from llmrl.proposers.prompting import advice_prompt, may_stop
from llmrl.proposers.scalars import Sampler, fill_at_random, scalar_knobs
from llmrl.proposers.schemas import advice_schema, short_schema
from llmrl.proposers.settings import at_least
from llmrl.proposers.tpe import TRIES, Estimator

if TYPE_CHECKING:
    from numpy.random import Generator

    from llmrl.llm.conversation import Conversation


@dataclass(frozen=True)
class _Advised(Sampler, ABC):
    """Advice is sought every `every` cycles, and the memo carries it through those between."""

    every: int
    moves: int
    startup: int

    def __post_init__(self) -> None:
        at_least(self, every=1, moves=1, startup=0)

    @property
    @abstractmethod
    def adviser(self) -> str: ...

    @abstractmethod
    def advise(self, evidence: Evidence, rng: "Generator") -> Advice | Proposal:
        """New advice, or a stop."""

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        due = (evidence.cycle - 1) % self.every == 0
        if due or not evidence.history:
            advice = self.advise(evidence, rng)
            if isinstance(advice, Proposal):
                return advice
        else:
            advice = decode(Advice, evidence.history[-1].proposal.memo["advice"])
        knobs = scalar_knobs(evidence.space, evidence.incumbent)
        moves = [move for move in advice.moves if move.knob in knobs]
        batch = Batch(evidence, n)
        for index in range(_advised_share(evidence, n) if moves else 0):
            # The first follows all of the advice. The rest take parts, in case some is wrong.
            whole = index == 0 and due
            part = [move for move in moves if whole or rng.random() < 0.6]
            part = part or [moves[rng.integers(len(moves))]]
            estimator = Estimator(
                evidence, {m.knob: knobs[m.knob] for m in part}, self.startup, rng
            )
            batch.draw(
                partial(_follow, estimator, part, knobs),
                explanation=advice.explanation,
                author=f"{self.adviser}+tpe",
                advice=", ".join(f"{move.knob} {move.words}" for move in part),
                tries=TRIES,
            )
        Estimator(evidence, knobs, self.startup, rng).fill(batch)
        fill_at_random(batch, evidence, rng, author="tpe")
        return batch.proposal(advice.explanation, {"format": 1, "advice": encode(advice)})


@dataclass(frozen=True)
class RandomHybrid(_Advised):
    """The control that shows what a model's advice adds."""

    @property
    def adviser(self) -> str:
        return "random"

    def advise(self, evidence: Evidence, rng: "Generator") -> Advice:
        return random_advice(evidence, self.moves, rng)


@dataclass(frozen=True)
class Hybrid(_Advised):
    """A model advises. If it gives no usable reply, TPE goes on alone until the next question."""

    history: int
    llm: "Conversation | None" = None

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, history=0)

    @property
    def adviser(self) -> str:
        return "llm"

    def calls(self, cycles: int) -> int:
        return math.ceil(cycles / self.every)

    def sample_question(self, evidence: Evidence, n: int) -> Question[Advice | Proposal]:
        from numpy.random import default_rng

        return self._question(evidence, default_rng(0))

    def advise(self, evidence: Evidence, rng: "Generator") -> Advice | Proposal:
        assert self.llm is not None
        try:
            return self.llm.ask(self._question(evidence, rng))
        except NoValidReply as error:
            return Advice(f"TPE goes on without advice. {error}", ())

    def _question(self, evidence: Evidence, rng: "Generator") -> Question[Advice | Proposal]:
        knobs = scalar_knobs(evidence.space, evidence.incumbent)
        guess = Estimator(evidence, knobs, self.startup, rng).best_guess()
        schema = advice_schema(knobs, evidence.incumbent.values, self.moves, may_stop(evidence))
        return Question(
            cycle=evidence.cycle,
            render=partial(advice_prompt, evidence, self.moves, guess),
            history=min(self.history, len(evidence.history)),
            parse=partial(parse_advice, evidence=evidence),
            schema=schema,
            short_schema=short_schema(schema, knobs),
            seed=int(rng.integers(2**31)),
        )


def _follow(estimator: Estimator, moves: list[Move], knobs: dict[str, Knob]) -> dict[str, Value]:
    values = estimator.suggest({m.knob: (m.low, m.high) for m in moves if m.low < m.high})
    return values | {m.knob: knobs[m.knob].from_unit(m.low) for m in moves if m.low == m.high}


def _advised_share(evidence: Evidence, n: int) -> int:
    """Two thirds of the variants, or one third once TPE alone has done better than the advice."""
    seen = observations(evidence)
    best = {True: -math.inf, False: -math.inf}
    for cycle in evidence.history[-3:]:
        for patch in cycle.proposal.patches:
            found = seen.get(patch.candidate.id)
            if found and found.merit is not None:
                best[bool(patch.advice)] = max(best[bool(patch.advice)], found.merit)
    thirds = 2 if best[True] >= best[False] else 1
    done = n * (evidence.cycle - 1)
    return math.ceil((done + n) * thirds / 3) - math.ceil(done * thirds / 3)
