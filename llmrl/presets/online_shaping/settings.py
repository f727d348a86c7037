"""Reading and checking the settings under `segments` and `warm_start`."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from llmrl.agents.code import CodeAgent
from llmrl.config.groups import read_group
from llmrl.config.reader import Config, Reader
from llmrl.config.schema import PositiveCount
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.learning import Saveable
from llmrl.core.options import FromDocument
from llmrl.core.spec import Spec
from llmrl.core.trials import Setup, Trial
from llmrl.presets.online_shaping.preset import Demonstrations, Segments
from llmrl.presets.online_shaping.state import SegmentState, schedule
from llmrl.runtime.components import build, component_class
from llmrl.sandbox.wire import MAX_LEARNED
from llmrl.search.contest import SearchGate
from llmrl.search.exports import model_file
from llmrl.search.folder import SWEEP_FILE, lone_study, read_study
from llmrl.trainers.learners import Learner, learner_for
from llmrl.trainers.plan import Parts, closed
from llmrl.trainers.reward_log import can_relabel
from llmrl.trainers.sb3 import LAYERS, Deep
from llmrl.trainers.trial import plan_trial

_NETWORK_SHAPE = tuple(
    f"agent.{name}"
    for name in (*LAYERS, "magnify", "policy", "activation", "n_envs", "normalize_observations")
)
_TAKING_OVER = f"""
Training goes on in segments, and each makes a new Agent. So class Agent must also define:
    def state_dict(self): at the end of a segment, return all that training goes on from, as \
numbers, strings, lists, tuples, sets, dicts and arrays, within {MAX_LEARNED // 10**6} MB
    def load_state_dict(self, state): after __init__, take over what the last segment's \
state_dict returned. In a rewrite's first segment that is the state of the code that it replaces, \
and later its own, so it must accept both. Keep what was learned, converted if need be.
Leave the values of KNOBS out of the state, or tuning them would do nothing. A segment's last step \
ends its episode. Rewards that the code has stored stay as they were paid."""


@dataclass(frozen=True)
class SegmentSettings:
    enabled: bool
    keep: PositiveCount


@dataclass(frozen=True)
class WarmStartSettings:
    checkpoint: Path | None
    planner: dict[str, Any] | None
    steps: Annotated[int, Field(ge=1, le=10**7)]
    updates: Annotated[int, Field(ge=0, le=10**8)]
    kept: Annotated[int, Field(ge=0, le=10**7)]
    critic_updates: Annotated[int, Field(ge=0, le=10**8)]


@dataclass(frozen=True, kw_only=True)
class Keys:
    segments: SegmentSettings | None = None
    warm_start: WarmStartSettings | None = None


class SegmentReader(Reader):
    schema = Keys

    def adjust(self, settings: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        if not _is_enabled(settings):
            return settings
        engine = "generic" if settings["engine"] == "auto" else settings["engine"]
        return {**settings, "engine": engine, "agent": _in_segments(settings["agent"])}

    def read(self, config: Config) -> Segments | None:
        settings, sizes = config.settings, dict(config.settings.get("warm_start") or {})
        checkpoint, planner = sizes.pop("checkpoint", None), sizes.pop("planner", None)
        if not _is_enabled(settings):
            if checkpoint or planner:
                raise BadInput("A warm start is for segments.\nAdd experiment=online_shaping.")
            return None
        config.refuse_a_script()
        if settings["training"].get("steps") is None:
            raise BadInput("A segment lasts a number of steps.\nSet training.steps.")
        if settings["engine"] == "compiled":
            raise BadInput("engine=compiled cannot train in segments.\nUse engine=auto.")
        shown = None
        if checkpoint:
            checkpoint = str(_checkpoint_file(Path(checkpoint)))
        elif planner:
            shown = Demonstrations(read_group("warm_start.planner", planner).whole, sizes)
        for name in () if shown else sizes:
            if f"warm_start.{name}" in config.given:
                raise BadInput(
                    f"warm_start.{name} would do nothing: no planner demonstrates here.\n"
                    "Leave it out."
                )
        return Segments(settings["segments"]["keep"], checkpoint, shown)

    def check(self, spec: Spec, tuned: Collection[str]) -> None:
        try:
            _check_agent(spec.setup, spec.baseline, tuned)
        except TrialError as error:
            raise BadInput(f"The agent cannot begin training.\n{error}") from None
        if isinstance(build(spec.gate), SearchGate):
            raise BadInput(
                f"gate={spec.choices['gate']} cannot judge segments, which need a verdict each.\n"
                "Use gate=fork."
            )


def _is_enabled(settings: Mapping[str, Any]) -> bool:
    return bool((settings.get("segments") or {}).get("enabled"))


def _in_segments(agent: dict[str, Any]) -> dict[str, Any]:
    """An agent of code needs two more methods, of which its knob's meaning tells the model."""
    if component_class(agent) is not CodeAgent:
        return agent
    agent = deepcopy(agent)
    with suppress(KeyError, TypeError):  # a broken declaration is refused when it is read
        agent["knobs"]["source"]["meaning"] += _TAKING_OVER
    return {**agent, "type": "llmrl.agents.code:SaveableCodeAgent"}


def _checkpoint_file(path: Path) -> Path:
    """A study's folder stands for where its training got to, or else for its winner."""
    if not path.is_dir():
        return path
    path = lone_study(path)
    if (path / SWEEP_FILE).exists():
        raise BadInput(f"{path} is a sweep.\nGive one of its studies, such as {path / '0'}.")
    record = read_study(path)
    _, latest = SegmentState.of(record).latest_checkpoint(path, schedule(record))
    found = latest or model_file(path, record.incumbent)
    if not found.exists():
        raise BadInput(
            f"warm_start.checkpoint: {path} has saved no agent.\n"
            "Give a study that trained in segments, or a finished one with a deep agent."
        )
    return found


def _check_agent(setup: Setup, baseline: Candidate, tuned: Collection[str]) -> None:
    segments = Segments.of(setup)
    plan = plan_trial(setup, Trial(baseline, seed=0))
    _check_saveable(plan.parts)
    for name in set(tuned).intersection(_NETWORK_SHAPE):
        raise BadInput(
            f"{name} cannot be tuned between segments, as it shapes the network that goes on "
            "training.\nList the knobs to change in tune, without it."
        )
    with learner_for(plan) as learner:
        if learner.state.capacity or "agent.replay" in tuned:
            _check_relabeling(learner, tuned)
        if segments.checkpoint:
            _check_checkpoint(learner, Path(segments.checkpoint))
        elif segments.demonstrations:
            _check_demonstrations(learner, segments.demonstrations)


def _check_checkpoint(learner: Learner, file: Path) -> None:
    try:
        learner.load(file)
    except TrialError as error:
        raise BadInput(
            f"The agent cannot go on from {file}.\n{error}\n"
            "If other code saved it, give that as agent.file: its study has it in best_agent.py."
        ) from None


def _check_saveable(parts: Parts) -> None:
    if isinstance(parts.agent, Deep):
        if parts.agent.kwargs.get("optimize_memory_usage"):
            raise BadInput("A checkpoint cannot hold agent.kwargs.optimize_memory_usage.\nDrop it.")
        if parts.agent.n_envs > 1 and parts.agent.algorithm != "PPO":
            raise BadInput(
                "The stored steps of several environments cannot be paid again after a patch.\n"
                "Use agent.n_envs=1, or agent=ppo."
            )
        return
    with (
        closed(parts.training.make()) as env,
        closed(parts.make_agent(env, 0)) as agent,
    ):
        if not isinstance(agent, Saveable):
            raise BadInput(
                "This agent cannot be saved, so it cannot train in segments.\n"
                "Use agent=q_learning, agent=code or a deep agent, or another experiment."
            )


def _check_relabeling(learner: Learner, tuned: Collection[str]) -> None:
    if not can_relabel(learner.reward):
        raise BadInput(
            "This agent stores past steps, and these rewards cannot pay them again after a patch."
            "\nUse rewards=hprs, weighted or native, or an agent that stores none, such as ppo."
        )
    rewards = learner.plan.parts.rewards
    for constant, reason in (
        rewards.unrepayable.items() if isinstance(rewards, FromDocument) else ()
    ):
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
    if getattr(learner.plan.parts.agent, "normalize_observations", False):
        raise BadInput(
            "Demonstrations are learned before there are statistics to normalize them by.\n"
            "Leave out agent.normalize_observations, or add warm_start.planner=null."
        )
    build(shown.planner).check_spaces(learner.env.observation_space, learner.env.action_space)
