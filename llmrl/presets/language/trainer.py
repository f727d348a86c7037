"""Training the guided agent: its curriculum, its earlier experience and its saved file."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.learning import Policy, Reward, Transition
from llmrl.core.type_names import Section
from llmrl.envs.interface import Env, World, final_signals, has_fired
from llmrl.presets.language.agent import Guided
from llmrl.presets.language.behaviour import BehaviourObserver
from llmrl.presets.language.hierarchy import GuidedAgent
from llmrl.presets.language.preset import Version
from llmrl.trainers.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from llmrl.trainers.ledger import Ledger, can_repay
from llmrl.trainers.plan import Key, Lessons, Loop, Parts, Plan, closed, followed, option

WINDOW = 10  # episodes, over which success is measured
_LAST_SHARE = 0.25  # of the episodes, which are the real thing whatever happens


def train(plan: Plan, guided: Guided, reward: Reward, loop: Loop) -> tuple[Lessons, Policy]:
    """`loop` is the engine's own."""
    parts = plan.parts
    versions = [easier(parts.training_env, guided.language.versions[n]) for n in guided.stages]
    with ExitStack() as stack:
        stages = [stack.enter_context(closed(w.make())) for w in (*versions, parts.training)]
        env = stages[0]
        if versions:
            final = final_signals(parts.training)
            env = Curriculum(stages, guided.advance_at, len(plan.term_slice), final)
        agent = guided.make(env.observation_space, env.action_space, plan.agent_seed)
        ledger = experienced(parts, agent, reward, guided.experience)
        observer, episodes = BehaviourObserver(guided.language, parts.training.horizon), 0

        def paid(transition: Transition) -> Mapping[str, float]:
            nonlocal episodes
            if episodes < len(agent.intrinsic):
                episodes += 1
                observer.begin()
            observer.see(transition)
            terms = reward(transition)
            if plan.model_file:
                ledger.note(transition)
            return terms

        lessons = loop(plan, followed(env, reward, parts.training), agent, paid)
    if plan.model_file:
        columns = ledger.columns() if can_repay(reward) else {}
        write_checkpoint(plan.model_file, Checkpoint(Guided.__name__, agent.snapshot(), columns))
    intrinsic = np.bincount(plan.term_slice, agent.intrinsic).astype(np.float64)
    terms = {**lessons.terms, "intrinsic": intrinsic}
    return lessons._replace(terms=terms, visited=observer.shares()), agent.policy()


def easier(env: Section, version: Version) -> World:
    world: World = option(Key.of({**env, **version.settings})).training_world()
    return world


def check_experience(parts: Parts) -> None:
    """Raises `BadInput` if the agent is to start from a file that does not fit it."""
    if isinstance(parts.agent, Guided) and parts.agent.experience:
        with closed(parts.scoring.make()) as env, closed(parts.rewards.make()) as reward:
            agent = parts.agent.make(env.observation_space, env.action_space, 0)
            experienced(parts, agent, reward, parts.agent.experience, relearn=False)


def experienced(
    parts: Parts, agent: GuidedAgent, reward: Reward, file: Path | None, relearn: bool = True
) -> Ledger:
    """Give the agent what an earlier one learned, with its steps paid by this reward."""
    checkpoint = read_checkpoint(Path(file)) if file else None
    past = checkpoint.ledger if checkpoint else {}
    ledger = Ledger(reward, parts.training.signals, agent.capacity, past)
    try:
        if file and (checkpoint is None or checkpoint.kind != Guided.__name__):
            raise ValueError("it holds another kind of agent")
        if checkpoint:
            if not (past and can_repay(reward)):
                raise ValueError("its steps cannot be paid again by these rewards")
            agent.restore(checkpoint.agent)
            rewards = ledger.repaid()
            if relearn:
                agent.repay(rewards)
    except (ValueError, KeyError, IndexError) as error:
        raise BadInput(
            f"agent.experience: {file} does not fit this study: {error}.\n"
            "Give a finished study of agent=guided with the same env and rewards."
        ) from None
    return ledger


class Curriculum(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Moves to the next of `stages` once enough recent episodes reach the goal.

    The last stage is the training environment itself. `episodes_in` counts those of each.
    `final` are the world's `final_signals`.
    """

    def __init__(
        self, stages: Sequence[Env], advance_at: float, episodes: int, final: Collection[str] = ()
    ) -> None:
        super().__init__(stages[0])
        self.episodes_in = [0] * len(stages)
        self._stages, self._stage, self._advance_at = stages, 0, advance_at
        self._easy_episodes = episodes * (1 - _LAST_SHARE)
        self._recent: deque[bool] = deque(maxlen=WINDOW)
        self._seed: int | None = None
        self._final = final

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seed = self._seed if seed is None else seed
        stage, last = self._stage, len(self._stages) - 1
        if sum(self.episodes_in) >= self._easy_episodes:
            stage = last
        elif len(self._recent) == WINDOW and sum(self._recent) >= self._advance_at * WINDOW:
            stage = min(stage + 1, last)
        if stage != self._stage:
            self._stage, self.env = stage, self._stages[stage]
            self._recent.clear()
            seed = None if self._seed is None else self._seed + stage
        self._recent.append(False)
        self.episodes_in[stage] += 1
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        signals = result[4].get("signals", {})
        self._recent[-1] = has_fired("goal", signals, self._recent[-1], self._final)
        return result
