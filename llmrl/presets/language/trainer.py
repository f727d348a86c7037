"""Training the guided agent: its curriculum, its earlier experience and its saved file.

A table is saved with its last 200,000 steps. `agent.experience` computes their rewards again under
the new sentence, and learns from them before any new episode. They say nothing of places that the
agent never visited. CMA-ES stores no steps, and starts its search from the saved policies.

The folder must be a finished study of `agent=guided` on the same environment, and must stay until
the new study ends. Every trial starts from that one agent, so the interval does not cover the luck
of its training.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.learning import Policy, Reward, Transition
from llmrl.envs.interface import World, final_signals
from llmrl.presets.language.agent import Guided
from llmrl.presets.language.behaviour import BehaviourObserver
from llmrl.presets.language.curriculum import Curriculum, easier
from llmrl.presets.language.hierarchy import GuidedAgent
from llmrl.presets.language.linear import LinearAgent
from llmrl.presets.language.rewards import Paying
from llmrl.trainers.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from llmrl.trainers.plan import Loop, Parts, Plan, closed, followed
from llmrl.trainers.results import TrainResult
from llmrl.trainers.reward_log import RewardLog, can_relabel


def train(plan: Plan, guided: Guided, reward: Reward, loop: Loop) -> tuple[TrainResult, Policy]:
    """`loop` is the engine's own."""
    parts = plan.parts
    versions = [easier(parts.training_env, guided.language.versions[n]) for n in guided.stages]
    if guided.learner == "cmaes":
        return _train_linear(plan, guided, reward, [*versions, parts.training])
    with ExitStack() as stack:
        stages = [stack.enter_context(closed(w.make())) for w in (*versions, parts.training)]
        env = stages[0]
        if versions:
            final = final_signals(parts.training)
            env = Curriculum(stages, guided.advance_at, len(plan.term_slice), final)
        agent = guided.make(env.observation_space, env.action_space, plan.agent_seed)
        reward_log = experienced(parts, agent, reward, guided.experience)
        observer, episodes = BehaviourObserver(guided.language, parts.training.horizon), 0

        def paid(transition: Transition) -> Mapping[str, float]:
            nonlocal episodes
            if episodes < len(agent.intrinsic):
                episodes += 1
                observer.begin()
            observer.see(transition)
            terms = reward(transition)
            if plan.model_file:
                reward_log.note(transition)
            return terms

        training = loop(plan, followed(env, reward, parts.training), agent, paid)
    if plan.model_file:
        columns = reward_log.columns() if can_relabel(reward) else {}
        write_checkpoint(plan.model_file, Checkpoint(Guided.__name__, agent.snapshot(), columns))
    intrinsic = np.bincount(plan.term_slice, agent.intrinsic).astype(np.float64)
    terms = {**training.terms, "intrinsic": intrinsic}
    return training._replace(terms=terms, visited=observer.shares()), agent.policy()


def _train_linear(
    plan: Plan, guided: Guided, reward: Reward, stages: Sequence[World]
) -> tuple[TrainResult, Policy]:
    from llmrl.presets.language.evolution import evolve

    assert isinstance(reward, Paying)
    with closed(stages[-1].make()) as env:
        agent = guided.make(env.observation_space, env.action_space, plan.agent_seed)
    experienced(plan.parts, agent, reward, guided.experience)
    training = evolve(plan, guided, agent, reward, stages)
    if plan.model_file:
        write_checkpoint(plan.model_file, Checkpoint(Guided.__name__, agent.snapshot(), {}))
    return training, agent.policy()


def check_experience(parts: Parts) -> None:
    """Raises `BadInput` if the agent is to start from a file that does not fit it."""
    if isinstance(parts.agent, Guided) and parts.agent.experience:
        with closed(parts.scoring.make()) as env, closed(parts.rewards.make()) as reward:
            agent = parts.agent.make(env.observation_space, env.action_space, 0)
            experienced(parts, agent, reward, parts.agent.experience, relearn=False)


def experienced(
    parts: Parts,
    agent: GuidedAgent | LinearAgent,
    reward: Reward,
    file: Path | None,
    relearn: bool = True,
) -> RewardLog:
    """Give the agent what an earlier one learned, with its steps paid by this reward."""
    checkpoint = read_checkpoint(Path(file)) if file else None
    past = checkpoint.ledger if checkpoint else {}
    reward_log = RewardLog(reward, parts.training.signals, agent.capacity, past)
    try:
        if file and (checkpoint is None or checkpoint.kind != Guided.__name__):
            raise ValueError("it holds another kind of agent")
        if checkpoint:
            agent.restore(checkpoint.agent)
        if checkpoint and isinstance(agent, GuidedAgent):
            if not (past and can_relabel(reward)):
                raise ValueError("its steps cannot be paid again by these rewards")
            rewards = reward_log.relabeled()
            if relearn:
                agent.repay(rewards)
    except (ValueError, KeyError, IndexError) as error:
        raise BadInput(
            f"agent.experience: {file} does not fit this study: {error}.\n"
            "Give a finished study of agent=guided with the same env, rewards and agent.learner."
        ) from None
    return reward_log
