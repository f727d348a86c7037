"""The proposer in which a model writes every variant."""

from dataclasses import dataclass
from functools import partial

from numpy.random import Generator

from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.errors import BadInput
from llmrl.core.evidence import Evidence
from llmrl.core.space import Space
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Question
from llmrl.proposers.prompting import may_stop, tuning_prompt
from llmrl.proposers.replies import parse_reply
from llmrl.proposers.sampler import at_least
from llmrl.proposers.schemas import short_schema, tuning_schema

_RACE_CHANGES = 6  # so that four variants fit in the default model's reply


@dataclass(frozen=True)
class LLMProposer:
    """Each cycle the model tunes, rewrites or stops."""

    changes: int
    history: int
    llm: Conversation | None = None

    def __post_init__(self) -> None:
        at_least(self, changes=1, history=0)

    def check(self, space: Space, baseline: Candidate) -> None:
        if not space.tunable(baseline):
            raise BadInput(
                f"tune=[{','.join(space.tune)}] opens no knob.\n"
                "Name one in tune, or use proposer=none to train without a search."
            )

    def calls(self, cycles: int) -> int:
        return cycles

    def sample_question(self, evidence: Evidence, n: int) -> Question[Proposal]:
        return self._question(evidence, n, seed=0)

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        assert self.llm is not None
        return self.llm.ask(self._question(evidence, n, seed=int(rng.integers(2**31))))

    def _question(self, evidence: Evidence, n: int, seed: int) -> Question[Proposal]:
        space, incumbent = evidence.space, evidence.incumbent
        knobs = space.reachable(incumbent)
        changes, history = self.changes, min(self.history, len(evidence.history))
        if evidence.trainings:  # a race can afford few variants, so each may be a whole guess
            changes, history = max(changes, min(len(knobs), _RACE_CHANGES)), len(evidence.history)
        schema = tuning_schema(
            knobs, incumbent.values, n, changes, may_stop(evidence), space.limits
        )
        return Question(
            cycle=evidence.cycle,
            render=partial(tuning_prompt, evidence, n, changes),
            history=history,
            parse=partial(parse_reply, evidence=evidence, n=n),
            schema=schema,
            seed=seed,
            short_schema=short_schema(schema, knobs),
        )
