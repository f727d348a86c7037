"""Random search, CMA-ES and the hybrids, on a policy's vector."""

import heapq
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from llmrl.core.candidates import Proposal, Screening
from llmrl.core.errors import BadValue, NoValidReply
from llmrl.core.evidence import Evidence
from llmrl.llm.interface import Question
from llmrl.presets.policy_search.evolution import MEMO_FORMAT, Evolution, Settings
from llmrl.presets.policy_search.finals import FLAWLESS_EPISODES
from llmrl.presets.policy_search.prompting import Answer, Brief, Entry, question
from llmrl.presets.policy_search.vectors import (
    HistoryCache,
    VectorProposer,
    patch_to,
    random_vector,
)
from llmrl.proposers.sampler import at_least

if TYPE_CHECKING:
    from numpy.random import Generator

    from llmrl.llm.conversation import Conversation


@dataclass(frozen=True)
class RandomPolicies(VectorProposer):
    """Every vector is drawn afresh, as those of the warm-up are."""

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        vectors = dict.fromkeys(random_vector(evidence, rng) for _ in range(n))
        return Proposal(tuple(patch_to(evidence, v, "Drawn at random.", "random") for v in vectors))


@dataclass(frozen=True)
class PolicyCMAES(VectorProposer):
    """A cycle screens one vector. The memo keeps its place in the search, before rounding.

    CMA-ES tries both normalised and raw observations, and goes on with whichever starts better. A
    generation shares one episode, and more once progress stalls. A fifth of the episodes go to
    comparing its best vectors, and the winner of those is what it recommends.
    """

    population: int | None
    sigma: float
    bias: bool
    optimum: float | None

    def __post_init__(self) -> None:
        if self.population is not None and not 4 <= self.population <= 1000:
            raise BadValue(
                f"proposer.population={self.population} is not allowed.", "Use 4 to 1000, or null."
            )
        if not 0 < self.sigma <= 100:
            raise BadValue(
                f"proposer.sigma={self.sigma} is not allowed.", "Use above 0, up to 100."
            )

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        history = [cycle for cycle in evidence.history if not cycle.is_users]
        seed = history[0].proposal.memo["seed"] if history else int(rng.integers(2**31))
        search = self._cache.catch_up(history, lambda: Evolution(evidence, self._settings, seed))
        step, memo = search.step, {"format": MEMO_FORMAT, "seed": seed}
        if step is None:
            reason = f"a policy earned the optimum in each of {FLAWLESS_EPISODES} episodes."
            return Proposal(stop=True, explanation=reason)
        try:
            vector, explanation = step.vector, step.explanation
            if vector is None:
                vector, explanation = self._advise(evidence, search, rng)
        except NoValidReply as error:
            return Proposal(explanation=f"CMA-ES goes on without advice. {error}", memo=memo)
        return Proposal(
            (patch_to(evidence, vector, explanation, step.author),),
            memo={**memo, "point": list(step.point)},
            screening=Screening(step.series, step.seeds),
            recommended=search.favourite.screens[0].cycle or None,
        )

    @property
    def _settings(self) -> Settings:
        return Settings(self.population, self.sigma, self.bias, self.optimum)

    def _advise(self, evidence: Evidence, search: Evolution, rng: "Generator") -> Answer:
        return random_vector(evidence, rng), "Random advice."

    @cached_property
    def _cache(self) -> HistoryCache[Evolution]:
        return HistoryCache()


@dataclass(frozen=True)
class RandomPolicyHybrid(PolicyCMAES):
    """The control that shows what a model's advice adds."""

    every: int

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, every=1)

    @property
    def _settings(self) -> Settings:
        return replace(super()._settings, adviser="random", every=self.every)


@dataclass(frozen=True)
class PolicyHybrid(RandomPolicyHybrid):
    """The model writes a policy from the task's description, and CMA-ES may refine it."""

    best: int
    description: str | None
    llm: "Conversation | None" = None

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, best=0)

    def calls(self, cycles: int) -> int:
        """A cycle takes a few episodes, so this is a guess."""
        return min(math.ceil(2 * cycles / self.every), cycles)

    def sample_question(self, evidence: Evidence, n: int) -> Question[Answer]:
        return self._question(evidence, Evolution(evidence, self._settings, 0), seed=0)

    @property
    def _settings(self) -> Settings:
        return replace(super()._settings, adviser="llm")

    def _advise(self, evidence: Evidence, search: Evolution, rng: "Generator") -> Answer:
        assert self.llm is not None
        return self.llm.ask(self._question(evidence, search, int(rng.integers(2**31))))

    def _question(self, evidence: Evidence, search: Evolution, seed: int) -> Question[Answer]:
        sign = evidence.objective.sign
        scored = {
            vector: Entry(vector, sign * finalist.merit(), found.trajectory)
            for vector, finalist in search.finals.finalists.items()
            if (found := finalist.screens[0].measurement) and finalist.merit() > -math.inf
        }
        best = heapq.nlargest(self.best, scored.values(), key=lambda entry: sign * entry.score)
        brief = Brief(self.description or evidence.task, self.optimum, None, explain=True)
        return question(evidence, brief, best, [], scored, seed)
