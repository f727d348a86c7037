"""CMA-ES trains the guided agent's linear policies on the undiscounted return.

A generation has `agent.population` policies, and each plays `agent.rollouts` episodes from the same
starts. All of them count in `training.episodes`. The trained policy is the mean of the search. Each
generation also plays that mean, and the same with its bias negated, and the search moves to the
better of the two. Otherwise it would stay on whichever side of the track it found first.
"""

from collections.abc import Sequence
from itertools import product
from types import ModuleType

import numpy as np
from cmaes import CMA

from llmrl.core.arrays import Floats
from llmrl.envs.interface import World
from llmrl.presets.language.agent import Guided
from llmrl.presets.language.behaviour import clause_shares
from llmrl.presets.language.curiosity import SUGGESTED
from llmrl.presets.language.curriculum import Schedule
from llmrl.presets.language.linear import LinearAgent
from llmrl.presets.language.rewards import Paying
from llmrl.presets.language.rollouts import Episode, Rollouts
from llmrl.trainers.plan import Plan
from llmrl.trainers.results import TrainResult

_SKILL_STEP = 0.5  # of the task's first step size
_VOTE_DECAY = 0.8  # from one generation to the next


def evolve(
    plan: Plan, guided: Guided, agent: LinearAgent, reward: Paying, stages: Sequence[World]
) -> TrainResult:
    """Leaves the mean of the search in `agent`. The last of `stages` is the real environment."""
    episodes = len(plan.term_slice)
    rollouts = Rollouts(guided.language.phrasebook, agent.subgoals, plan.env_seed)
    returns = Returns(guided, rollouts, agent.subgoals, reward)
    schedule = Schedule(len(stages), guided.advance_at, episodes)
    search = Search(agent.weights, guided.sigma, guided.population, plan.agent_seed)
    rng, steps = np.random.default_rng(plan.env_seed), 0
    played: list[Episode] = []
    paid: list[Floats] = []
    while (first := len(played)) < episodes:
        schedule.advance()
        world = stages[schedule.stage]
        assert world.port is not None and isinstance(world.port.physics, ModuleType)
        # The whole generation plays from the same starts, so that luck does not rank it.
        starts = [world.port.physics.start(rng) for _ in range(guided.rollouts)]
        generation = list(product(map(agent.matrices, search.ask()), starts))
        for matrices, start in generation[: episodes - first]:
            played.append(episode := rollouts.play(world, matrices, start))
            schedule.add_episode(episode.succeeded)
            steps += episode.length
            plan.report(steps, {"score": episode.score})
        paid.append(terms := returns.pay(played[first:], world.horizon))
        if len(terms) == len(generation):
            exploring = len(played) <= guided.exploration_fraction * episodes
            totals = terms[:, -1] if exploring else terms.sum(axis=1)
            search.tell(totals.reshape(-1, guided.rollouts).mean(axis=1))
    agent.weights = search.mean
    for episode in played if agent.subgoals else ():
        done = np.flatnonzero(episode.steps.any(axis=1))[-1]
        agent.begun[: done + 1] += 1
        agent.done[:done] += 1
    columns = zip(Returns.TERMS, np.vstack(paid).T, strict=True)
    visits = dict(zip(rollouts.captions, map(int, returns.visits), strict=True))
    return TrainResult(
        np.array([episode.score for episode in played]),
        np.array([episode.length for episode in played]),
        {
            name: np.bincount(plan.term_slice, column).astype(np.float64)
            for name, column in columns
            if name != "skills" or agent.subgoals
        },
        visited=clause_shares(guided.language.phrasebook, visits, episodes),
    )


class Search:
    """CMA-ES, which also tries its mean with every bias negated, and moves there if that wins.

    The bias sets the side on which a policy settles. If a reward prefers both sides to the middle,
    CMA-ES alone stays on whichever it finds first.
    """

    def __init__(self, weights: Floats, sigma: float, population: int, seed: int) -> None:
        widths = np.full(weights.shape, _SKILL_STEP)
        widths[-1] = 1.0
        self._strategy = CMA(
            weights.ravel().copy(),
            sigma,
            seed=seed % 2**32,
            population_size=population,
            cov=np.diag(widths.ravel() ** 2),
        )
        self._mirror = np.ones(weights.shape)
        self._mirror[:, -1] = -1.0
        self._signs = np.ones(weights.shape)
        self._points: list[Floats] = []
        self._votes = 0.0  # for the mirror image, so that one unlucky episode does not decide

    @property
    def mean(self) -> Floats:
        return self._weights(self._strategy.mean)

    def ask(self) -> list[Floats]:
        """The population, then the mean, then its mirror image."""
        self._points = [self._strategy.ask() for _ in range(self._strategy.population_size)]
        return [*map(self._weights, self._points), self.mean, self.mean * self._mirror]

    def tell(self, returns: Floats) -> None:
        *population, of_mean, of_mirror = returns
        if np.ptp(population):  # learning from a tie would only narrow the search
            self._strategy.tell(list(zip(self._points, np.negative(population), strict=True)))
        self._votes = _VOTE_DECAY * self._votes + np.sign(of_mirror - of_mean)
        if self._votes > 0:
            self._signs, self._votes = self._signs * self._mirror, -self._votes

    def _weights(self, point: Floats) -> Floats:
        return point.reshape(self._signs.shape) * self._signs


class Returns:
    """What an episode earns under each term. `visits` counts each caption in those paid so far."""

    TERMS = ("extrinsic", "language", "skills", "intrinsic")

    def __init__(
        self, guided: Guided, rollouts: Rollouts, subgoals: Sequence[int], reward: Paying
    ) -> None:
        self.visits = np.zeros(len(rollouts.captions))
        self._extrinsic = reward.extrinsic_weight
        self._language = np.array([reward.for_a_step(caption) for caption in rollouts.captions])
        # A skill that is done earns half of its share at every step, and all of it while it holds.
        shares = (1 + rollouts.holds[:, list(subgoals)].T) / (2 * max(len(subgoals), 1))
        self._skills = np.vstack([np.zeros(len(self.visits)), shares.cumsum(axis=0)])
        at_goal = rollouts.holds[:, sorted(guided.guidance.goals)].any(axis=1)
        self._novelty = guided.intrinsic_reward_scale * np.where(at_goal, SUGGESTED, 1.0)

    def pay(self, episodes: Sequence[Episode], horizon: int) -> Floats:
        """A row for each episode. As for the judge, an ending lasts until the step limit."""
        by_skill = np.array([episode.steps for episode in episodes])
        steps = by_skill.sum(axis=1)
        cut_short = horizon - steps.sum(axis=1)
        terms = [
            self._extrinsic * np.array([episode.score for episode in episodes]),
            steps @ self._language + cut_short * self._language[-1],
            (by_skill * self._skills).sum(axis=(1, 2)),
            steps @ (self._novelty / np.sqrt(1 + self.visits)),
        ]
        self.visits += steps.sum(axis=0)
        # Rounded, so that another processor's last digits give the same ranking.
        return np.column_stack(terms).round(6)
