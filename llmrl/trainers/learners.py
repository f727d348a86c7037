"""An agent that outlives a trial: made anew, restored, trained further and saved."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.core.learning import Policy, Saveable
from llmrl.envs.interface import final_signals
from llmrl.trainers.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from llmrl.trainers.gym import legal
from llmrl.trainers.plan import Plan, closed, followed
from llmrl.trainers.reward_log import RewardLog
from llmrl.trainers.reward_wrapper import TrainingRewardWrapper
from llmrl.trainers.sb3 import Deep, Greedy
from llmrl.trainers.sb3_state import DeepState


class Learner(ABC):
    """`state` is what saves the agent, and `env` pays it. `kind` names its algorithm."""

    state: Saveable | DeepState
    kind: str

    def __init__(self, plan: Plan, env: TrainingRewardWrapper, reward: Any) -> None:
        self.plan, self.env, self.reward = plan, env, reward

    @abstractmethod
    def train(self, segments_left: int) -> None:
        """One segment, which is the first of `segments_left`."""

    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def save(self, path: Path) -> None:
        """The trained agent, to be played later."""

    def resume(self, checkpoint: Checkpoint | None) -> None:
        """Go on from there, with its stored steps paid by this reward. Raises `ValueError`."""
        if checkpoint:
            if checkpoint.kind != self.kind:
                raise ValueError(f"it holds {checkpoint.kind}, and this agent is {self.kind}")
            self.state.restore(checkpoint.agent)
        signals, past = self.plan.parts.training.signals, checkpoint.ledger if checkpoint else {}
        self._reward_log = RewardLog(self.reward, signals, self.state.capacity, past)
        self.env.on_step = self._reward_log.note
        if len(rewards := self._reward_log.relabeled()):
            self.state.repay(rewards)

    def load(self, path: Path) -> None:
        """`resume` from a checkpoint file, or take a model file's weights. Raises `BadInput`."""
        checkpoint = read_checkpoint(path)
        try:
            self.resume(checkpoint)
            if checkpoint is None:
                if not isinstance(self.state, DeepState):
                    raise ValueError(f"it holds a network, and this agent is {self.kind}")
                self.state.take_weights(path)
        except (ValueError, KeyError) as error:
            raise BadInput(
                f"{path} does not fit this study: {error}.\n"
                "Give the env, agent and rewards that it was made with, or leave warm_start."
                "checkpoint out. If only the rewards differ, give its study's best_model.zip."
            ) from None

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.kind, self.state.snapshot(), self._reward_log.columns())


class DeepLearner(Learner):
    def __init__(
        self, plan: Plan, envs: list[TrainingRewardWrapper], reward: Any, option: Deep
    ) -> None:
        super().__init__(plan, envs[0], reward)
        self.option, self.model = option, option.model(envs, plan.steps, plan.agent_seed)
        self.state, self.kind = DeepState(self.model), option.algorithm

    def train(self, segments_left: int) -> None:
        steps = self.plan.steps
        self.option.learn(self.model, steps, later=(segments_left - 1) * steps)

    def policy(self) -> Greedy:
        return self.option.greedy(self.model, self.env)

    def save(self, path: Path) -> None:
        self.policy().save(path)


class PlainLearner(Learner):
    def __init__(
        self, plan: Plan, env: TrainingRewardWrapper, reward: Any, agent: Saveable
    ) -> None:
        super().__init__(plan, env, reward)
        self.state = self._agent = agent
        self.kind = type(plan.parts.agent).__name__

    def train(self, segments_left: int) -> None:
        env, act = self.env, legal(self._agent.act, self.env.action_space)
        observation, _ = env.reset(seed=self.plan.env_seed)
        for _ in range(self.plan.steps):
            action = act(observation)
            reached, paid, terminated, truncated, _ = env.step(action)
            self._agent.observe(observation, action, float(paid), reached, terminated, truncated)
            observation = env.reset()[0] if terminated or truncated else reached

    def policy(self) -> Policy:
        return self._agent.policy()

    def save(self, path: Path) -> None:
        write_checkpoint(path, self.checkpoint())


@contextmanager
def learner_for(plan: Plan) -> Iterator[Learner]:
    """An untrained agent in its own training environment. Call `resume` or `load` first."""
    parts = plan.parts
    with closed(parts.training.make()) as bare, closed(parts.rewards.make()) as reward:
        env = TrainingRewardWrapper(
            followed(bare, reward, parts.training), reward, final_signals(parts.training)
        )
        if isinstance(parts.agent, Deep):
            with parts.agent.copies(plan, env) as envs:
                yield DeepLearner(plan, envs, reward, parts.agent)
            return
        agent: Any = parts.make_agent(env, plan.agent_seed)
        with closed(agent):
            yield PlainLearner(plan, env, reward, agent)
