"""Training the guided agent: its curriculum, its earlier experience and its saved file."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.learning import Agent, Policy, Reward, Transition
from llmrl.envs.interface import Env, final_signals
from llmrl.presets.language.agent import Guided
from llmrl.presets.language.behaviour import Witness
from llmrl.presets.language.curriculum import Curriculum
from llmrl.presets.language.hierarchy import GuidedAgent
from llmrl.trainers.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from llmrl.trainers.ledger import Ledger, can_repay
from llmrl.trainers.plan import Lessons, Parts, Plan, closed, followed

Loop = Callable[[Plan, Env, Agent, Reward], Lessons]


def train(plan: Plan, option: Guided, reward: Reward, loop: Loop) -> tuple[Lessons, Policy]:
    """`loop` is the engine's own."""
    parts = plan.parts
    assert parts.language is not None
    with ExitStack() as stack:
        stages = [stack.enter_context(closed(w.make())) for w in (*parts.easier, parts.training)]
        env = stages[0]
        if parts.easier:
            final = final_signals(parts.training)
            env = Curriculum(stages, option.advance_at, len(plan.term_slice), final)
        agent = option.make(env.observation_space, env.action_space, plan.agent_seed)
        ledger = experienced(parts, agent, reward, option.experience)
        witness, episodes = Witness(parts.language, parts.training.horizon), 0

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
