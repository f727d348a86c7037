"""The settings of a study in which the model is the agent."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from pydantic import Field

from llmrl.config.groups import read_group
from llmrl.config.reader import Config, Reader
from llmrl.config.schema import InFlight
from llmrl.core.errors import BadInput
from llmrl.core.evidence import searches
from llmrl.core.spec import Spec
from llmrl.core.type_names import Section
from llmrl.presets.llm_agent.agent import LlmAgent
from llmrl.presets.llm_agent.preset import MODEL, RANDOM, Play, steps_per_run
from llmrl.runtime.components import build, component_class
from llmrl.trainers.problem import spaces_of

MAX_STEPS = 10_000
MAX_CONTROL_SEEDS = 1000
_CONTROLS = ("llmrl.agents.random:Random", "llmrl.agents.q_learning:QLearning")
# Settings of other experiments that a user might expect to work here.
_UNUSED = (
    "start",
    "earlier",
    "objective.metric",
    "objective.goal",
    "training.eval_episodes",
    "guardrails",
)


@dataclass(frozen=True, kw_only=True)
class Keys:
    controls: dict[str, Any] | None = None
    control_seeds: Annotated[int, Field(ge=1, le=MAX_CONTROL_SEEDS)] | None = None
    in_flight: InFlight | None = None


class PlayReader(Reader):
    schema = Keys

    def read(self, config: Config) -> Play | None:
        """None, unless the model is the agent. A control is left out where it does not apply."""
        settings, given, env = config.settings, config.given, config.env
        plays, controls = component_class(settings["agent"]) is LlmAgent, settings.get("controls")
        if not plays and all(settings.get(key.name) is None for key in fields(Keys)):
            return None
        if not plays:
            raise BadInput(
                "controls, control_seeds and in_flight are for a model as the agent, and this "
                "agent is another.\nUse experiment=llm_as_agent and leave out agent: random play "
                "and Q-learning run beside the model."
            )
        if controls is None or settings.get("in_flight") is None:
            raise BadInput(
                "agent=llm needs its controls and in_flight.\nUse experiment=llm_as_agent."
            )
        _refuse_what_does_nothing(settings, given)
        spaces = spaces_of(env.whole)
        build(read_group("agent", settings["agent"]).whole).check_spaces(*spaces)
        sections = {
            name: _control(name, data) for name, data in controls.items() if data is not None
        }
        if sections.get(RANDOM, {}).get("type") != _CONTROLS[0]:
            raise BadInput("The model is judged against controls.random.\nLeave that as it is.")
        usable = {name: section for name, section in sections.items() if _applies(section, spaces)}
        return Play(usable, settings["in_flight"], settings.get("control_seeds"))

    def check_sweep(self, specs: Sequence[Spec]) -> None:
        """The studies of a sweep share their caps, their limit and their store."""
        if all(spec.is_search for spec in specs):
            return
        if any(spec.is_search for spec in specs):
            raise BadInput(
                "A model as the agent cannot share a sweep with other experiments.\nRun two sweeps."
            )
        for key, values in (
            ("budget", {spec.budget for spec in specs}),
            ("tracking", {spec.tracking for spec in specs}),
            ("in_flight", {Play.of(spec.setup).in_flight for spec in specs}),
        ):
            if len(values) > 1:
                raise BadInput(f"{key} holds for this sweep as a whole.\nGive it one value.")

    def check(self, spec: Spec, tuned: Collection[str]) -> None:
        if spec.budget.env_steps is not None and spec.budget.env_steps < steps_per_run(spec):
            raise BadInput(
                f"budget.env_steps={spec.budget.env_steps} is too small for one run, which takes "
                f"{steps_per_run(spec):,} with its controls.\nRaise it, or lower training.steps."
            )


def _refuse_what_does_nothing(settings: Mapping[str, Any], given: Collection[str]) -> None:
    steps = settings["training"].get("steps")
    if steps is None or steps > MAX_STEPS:
        raise BadInput(
            f"A run takes 1 to {MAX_STEPS:,} steps, each a call to the model.\n"
            "Set training.steps to a number in that range."
        )
    tunes = searches(component_class(settings["proposer"]))
    if tunes or (settings.get("segments") or {}).get("enabled"):
        raise BadInput(
            "Nothing is tuned when the model is the agent.\nLeave out proposer and segments."
        )
    if settings["rewards"].get("knobs", {}).get("source"):
        raise BadInput("rewards=code cannot pay a model as the agent.\nUse rewards=native.")
    for key in sorted(given):
        if key in _UNUSED or key.partition(".")[0] in _UNUSED:
            raise BadInput(f"{key} would do nothing when the model is the agent.\nLeave it out.")
        if key in ("task", "notes") and not settings["agent"].get("describe"):
            raise BadInput(
                f"{key} would not be shown: the model sees only numbers.\n"
                "Add agent.describe=true, or leave it out."
            )


def _control(name: str, data: object) -> Section:
    if name == MODEL or not isinstance(data, Mapping) or data.get("type") not in _CONTROLS:
        raise BadInput(
            f"controls.{name} is not a control.\n"
            "Set controls.q_learning.NAME=..., or controls.q_learning=null to leave it out."
        )
    try:
        section = read_group("agent", data).whole
        build(section)
    except BadInput as error:
        raise BadInput(str(error).replace("agent.", f"controls.{name}.")) from None
    return section


def _applies(section: Section, spaces: tuple[Any, Any]) -> bool:
    try:
        build(section).check_spaces(*spaces)
    except BadInput:
        return False
    return True
