"""The proposer that offers one piece of guidance in each cycle, for the gate to judge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from llmrl.core.candidates import Candidate, Proposal, describe_changes
from llmrl.core.errors import BadInput, BadReply, BadValue, NoValidReply
from llmrl.core.evidence import Evidence
from llmrl.core.space import Space
from llmrl.llm.interface import Question
from llmrl.presets.language.guidance import Ask, Brief, ask_curriculum, ask_goals, ask_skills
from llmrl.presets.language.preset import Language
from llmrl.proposers.batch import Batch
from llmrl.proposers.sampler import at_least

if TYPE_CHECKING:
    from numpy.random import Generator

    from llmrl.llm.conversation import Conversation

REWARD = "rewards.language_weight"
_ATTEMPTS = 4
_ASKS: dict[str, Callable[[Brief], Ask]] = {
    "agent.skills": ask_skills,
    "agent.curriculum": ask_curriculum,
    "agent.goals": ask_goals,
}
_EXPLANATIONS = {
    REWARD: "Add the language reward.",
    "agent.skills": "Learn the task as skills. {}.",
    "agent.curriculum": "Train in easier versions first: {}.",
    "agent.goals": "Explore by curiosity, towards these: {}.",
}


@dataclass(frozen=True)
class Guide:
    """A piece is named by its knob. One that is not kept is asked for again, up to `tries`."""

    use_reward_model: bool
    use_skill_decomposition: bool
    use_curriculum: bool
    use_exploration_guide: bool
    language_weight: float
    intrinsic_reward_scale: float
    exploration_fraction: float
    tries: int
    llm: "Conversation | None" = None

    def __post_init__(self) -> None:
        at_least(self, tries=1)
        if self.use_exploration_guide and self.intrinsic_reward_scale <= 0:
            raise BadValue(
                "The exploration guide works through curiosity.",
                "Set intrinsic_reward_scale above 0, or use_exploration_guide=false.",
            )

    def check(self, space: Space, baseline: Candidate) -> None:
        knobs = space.knobs_of(baseline)
        if REWARD not in knobs and "agent.skills" not in knobs:
            raise BadInput(
                "proposer=guide has nothing to guide here.\nAdd experiment=language_guided."
            )
        for name, value in (self._with(REWARD) | self._with("agent.goals")).items():
            if name in knobs:
                knobs[name].check(value)

    def calls(self, cycles: int) -> int:
        asked = self.use_skill_decomposition + self.use_curriculum + self.use_exploration_guide
        return min(cycles, asked * self.tries)

    def sample_question(self, evidence: Evidence, n: int) -> Question[Proposal]:
        return self._question("agent.skills", evidence, seed=0)

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        piece = self._next_piece(evidence)
        if piece is None:
            return Proposal(stop=True, explanation="It has offered all its guidance.")
        try:
            if piece == REWARD:
                return self._proposal(piece, {}, evidence, author="guide")
            assert self.llm is not None
            return self.llm.ask(self._question(piece, evidence, int(rng.integers(2**31))))
        except (NoValidReply, BadValue) as error:
            return Proposal(explanation=f"{piece}: {error}", memo={"piece": piece})

    def _next_piece(self, evidence: Evidence) -> str | None:
        wanted = {
            REWARD: self.use_reward_model,
            "agent.skills": self.use_skill_decomposition,
            "agent.curriculum": self.use_curriculum and bool(evidence.extra(Language).versions),
            "agent.goals": self.use_exploration_guide,
        }
        incumbent = evidence.incumbent
        offered = [cycle.proposal.memo.get("piece") for cycle in evidence.history]
        left = [
            piece
            for piece in evidence.space.tunable(incumbent)
            if wanted.get(piece)
            and not incumbent.values[piece]
            and offered.count(piece) < (1 if piece == REWARD else self.tries)
        ]
        return min(left, key=lambda p: (offered.count(p), list(wanted).index(p)), default=None)

    def _with(self, piece: str) -> dict[str, object]:
        """The numbers that come with a piece."""
        if piece == REWARD:
            return {REWARD: self.language_weight}
        curiosity = ("intrinsic_reward_scale", "exploration_fraction")
        return {f"agent.{n}": getattr(self, n) for n in curiosity if piece == "agent.goals"}

    def _proposal(
        self, piece: str, changes: dict[str, object], evidence: Evidence, author: str
    ) -> Proposal:
        batch, explanation = Batch(evidence, 1), _EXPLANATIONS[piece].format(changes.get(piece))
        batch.add(changes | self._with(piece), explanation=explanation, author=author)
        return batch.proposal(explanation, {"piece": piece})

    def _question(self, piece: str, evidence: Evidence, seed: int) -> Question[Proposal]:
        tried = [
            f"{describe_changes(cycle.parent, patch.candidate)}: {cycle.verdict.kind}"
            for cycle in evidence.history
            for patch in cycle.proposal.patches
            if piece in patch.changes
        ]
        visited = evidence.measurement.visited
        ask = _ASKS[piece](
            Brief(evidence.task, evidence.extra(Language), evidence.notes, tried, visited)
        )

        def parse(reply: str) -> Proposal:
            try:
                return self._proposal(piece, {piece: ask.read(reply)}, evidence, author="llm")
            except BadValue as error:
                raise BadReply(error.problem) from None

        return Question(
            evidence.cycle, lambda _: ask.messages, 0, parse, ask.schema, seed, attempts=_ATTEMPTS
        )
