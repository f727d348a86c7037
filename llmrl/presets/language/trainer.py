"""Training the guided agent: its curriculum, its earlier experience and its saved file."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.learning import Policy, Reward, Transition
from llmrl.core.type_names import Section
from llmrl.envs.interface import World, final_signals
from llmrl.presets.language.agent import Guided
from llmrl.presets.language.behaviour import Witness
from llmrl.presets.language.curriculum import Curriculum
from llmrl.presets.language.hierarchy import GuidedAgent
from llmrl.presets.language.preset import Version
from llmrl.trainers.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from llmrl.trainers.ledger import Ledger, can_repay
from llmrl.trainers.plan import Key, Lessons, Loop, Parts, Plan, closed, followed, option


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
        witness, episodes = Witness(guided.language, parts.training.horizon), 0

        def paid(transition: Transition) -> Mapping[str, float]:
            nonlocal episodes
            if episodes < len(agent.intrinsic):
                episodes += 1
                witness.begin()
            witness.see(transition)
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
    return lessons._replace(terms=terms, visited=witness.shares()), agent.policy()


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
