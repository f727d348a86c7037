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
from llmrl.proposers.briefing import Briefing
from llmrl.proposers.edits.excerpt import choose_excerpt
from llmrl.proposers.prompting import Form, excerpt_prompt, in_form, may_stop, tuning_prompt
from llmrl.proposers.replies import open_sources, parse_excerpt, parse_reply
from llmrl.proposers.sampler import at_least
from llmrl.proposers.schemas import short_schema, tuning_schema

# The short form's. In a race each variant is a whole guess, and four fit a small model's reply.
_CHANGES, _HISTORY = 2, 2
_RACE_CHANGES, _RACE_VARIANTS = 6, 4
_EXCERPT_ATTEMPTS = 4  # after which another excerpt is the better hope


@dataclass(frozen=True)
class LLMProposer:
    """Each cycle the model tunes, rewrites or stops. None leaves a limit to the prompt's form."""

    changes: int | None
    history: int | None
    llm: Conversation | None = None
    prompt: Form = "auto"
    env_source: bool = False  # the spec holds it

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
        return in_form(self.prompt, partial(self._worded, evidence, n, seed))

    def _worded(self, evidence: Evidence, n: int, seed: int, full: bool) -> Question[Proposal]:
        space, incumbent = evidence.space, evidence.incumbent
        knobs = space.reachable(incumbent)
        if not full:  # a small model does one thing at a time
            numbers = {name: knob for name, knob in knobs.items() if knob.kind != "code"}
            takes_turns = bool(numbers) and not evidence.trainings  # a race's sampler tunes
            turn, tunes = divmod(evidence.cycle - 1, 1 + takes_turns)
            if not tunes and (excerpt := choose_excerpt(open_sources(evidence), turn)):
                return Question(
                    cycle=evidence.cycle,
                    render=partial(excerpt_prompt, evidence, excerpt),
                    history=min(_HISTORY, len(evidence.history)),
                    parse=partial(parse_excerpt, evidence=evidence, excerpt=excerpt),
                    seed=seed,
                    attempts=_EXCERPT_ATTEMPTS,
                    pattern=excerpt.pattern,
                )
            knobs = numbers or knobs
        briefing = Briefing(evidence, self.history) if full else None
        if briefing:
            changes, history = self.changes or len(knobs), len(briefing.details)
        elif evidence.trainings:
            changes, history = self.changes or min(len(knobs), _RACE_CHANGES), len(evidence.history)
            n = min(n, _RACE_VARIANTS)
        else:
            changes = self.changes or _CHANGES
            history = min(_HISTORY if self.history is None else self.history, len(evidence.history))
        schema = tuning_schema(
            knobs, incumbent.values, n, changes, may_stop(evidence), space.limits
        )
        loose = short_schema(schema, knobs)
        return Question(
            cycle=evidence.cycle,
            render=partial(tuning_prompt, evidence, n, changes, briefing),
            history=history,
            parse=partial(parse_reply, evidence=evidence, n=n),
            schema=loose if full and not space.limits.restricts_values else schema,
            seed=seed,
            short_schema=loose,
        )
