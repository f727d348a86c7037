"""What can be found wrong with a study in segments before anything is spent."""

from collections.abc import Collection
from pathlib import Path

from llmrl.agents.deep import Deep
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.segments import Demonstrations
from llmrl.core.trials import Setup, Trial
from llmrl.presets.online_shaping.learners import Learner, learner_for
from llmrl.runtime.components import build
from llmrl.trainers.ledger import can_repay
from llmrl.trainers.plan import Parts, closed
from llmrl.trainers.trial import plan_trial

_NETWORK_SHAPE = ("agent.first_layer", "agent.second_layer", "agent.magnify")


def check_segments(setup: Setup, baseline: Candidate, tuned: Collection[str]) -> None:
    """Raises `BadInput`. `tuned` names the knobs that a patch may change."""
    assert setup.segments is not None
    plan = plan_trial(setup, Trial(baseline, seed=0))
    _check_saveable(plan.parts)
    for name in set(tuned).intersection(_NETWORK_SHAPE):
        raise BadInput(
            f"{name} cannot be tuned between segments, as it shapes the network that goes on "
            "training.\nList the knobs to change in tune, without it."
        )
    with learner_for(plan) as learner:
        if learner.state.capacity or "agent.replay" in tuned:
            _check_repayable(learner, tuned)
        if setup.segments.checkpoint:
            learner.load(Path(setup.segments.checkpoint))
        elif setup.segments.demonstrations:
            _check_demonstrations(learner, setup.segments.demonstrations)


def _check_saveable(parts: Parts) -> None:
    if isinstance(parts.agent, Deep):
        if parts.agent.kwargs.get("optimize_memory_usage"):
            raise BadInput("A checkpoint cannot hold agent.kwargs.optimize_memory_usage.\nDrop it.")
        return
    with (
        closed(parts.training.make()) as env,
        closed(parts.agent.make(env.observation_space, env.action_space, 0)) as agent,
    ):
        if not hasattr(agent, "snapshot"):
            raise BadInput(
                "This agent cannot be saved, so it cannot train in segments.\n"
                "Use agent=q_learning or a deep agent, or another experiment."
            )


def _check_repayable(learner: Learner, tuned: Collection[str]) -> None:
    if not can_repay(learner.reward):
        raise BadInput(
            "This agent stores past steps, and these rewards cannot pay them again after a patch."
            "\nUse rewards=hprs, weighted or native, or an agent that stores none, such as ppo."
        )
    for constant, reason in getattr(learner.plan.parts.rewards, "unrepayable", {}).items():
        if f"rewards.{constant}" in tuned:
            raise BadInput(
                f"Stored steps cannot be paid again once rewards.{constant} changes: {reason}.\n"
                "Read the environment in one variable and use the constant in a second, or leave "
                "the constant out of tune."
            )


def _check_demonstrations(learner: Learner, shown: Demonstrations) -> None:
    if learner.kind != "TD3_BC":
        raise BadInput(
            "Only agent=td3_bc learns from demonstrations.\nUse it, or add warm_start.planner=null."
        )
    build(shown.planner).check_spaces(learner.env.observation_space, learner.env.action_space)
