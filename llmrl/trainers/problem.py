"""What can be known of a setup, and found wrong with it, without training."""

import inspect
import re
from dataclasses import MISSING, fields
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.options import FromDocument, Sandboxed
from llmrl.core.spec import Problem
from llmrl.core.text import shorten
from llmrl.core.trials import Setup
from llmrl.core.type_names import Section
from llmrl.envs.interface import World
from llmrl.envs.table import optimum
from llmrl.execution import confinement
from llmrl.keys.redaction import redact
from llmrl.runtime.components import build, component_class, require, with_values
from llmrl.trainers.gym import play
from llmrl.trainers.metrics import meanings
from llmrl.trainers.plan import Key, Parts, TrainsItself, closed, followed, option
from llmrl.trainers.script.zoo import check_rollouts

_MOST_DOCUMENTATION = 8000  # characters
_OF_EVERY_WORLD = ("signals", "gauges", "horizon", "table", "make", "explain_spaces", "draw")


def describe(setup: Setup, baseline: Candidate) -> Problem:
    """Raises `BadInput` for a combination that means nothing."""
    if setup.is_script:
        return _describe_script(setup, baseline)
    _check_env_knobs(setup, baseline)
    parts = Parts.of(setup, baseline)
    if not any(preset.checks_length for preset in setup.presets):
        counts_steps = isinstance(parts.agent, TrainsItself) and parts.agent.counts_steps
        _check_steps(setup.training.steps, counts_steps)
        _check_episodes(setup.training.episodes, parts.fixed)
    world = parts.scoring
    _require_of(world, *_OF_EVERY_WORLD)
    if parts.fixed and setup.engine != "generic" and not world.table:
        _require_of(world, "port")
    with closed(world.make()) as env:
        observations, actions = env.observation_space, env.action_space
        documentation = _documentation(env)
        parts.agent.check_spaces(observations, actions)
        if isinstance(parts.agent, TrainsItself):
            parts.agent.check_training(env, setup.training.length[0])
    if getattr(parts.rewards, "per_signal", False) and not world.signals:
        raise BadInput(
            "These rewards weigh an environment's signals, and this one declares none.\n"
            "Use rewards=native."
        )
    if isinstance(parts.rewards, FromDocument):
        _try_rewards(parts)
    confined = [part for part in (parts.agent, parts.rewards) if isinstance(part, Sandboxed)]
    isolations = [part.isolation() for part in confined]
    if setup.edit:
        if parts.fixed:
            raise BadInput(
                "agent.edit would do nothing: an edit changes only training, and agent=policy "
                "does not train.\nChoose an agent that does."
            )
        isolations.append(confinement.isolation(setup))
    if (engine := parts.engine(setup.engine)) == "generic":
        _require_of(world, "reusable")
    observed = {name: words for p in setup.presets for name, words in p.metrics.items()}
    observation_words, action_words = world.explain_spaces()
    return Problem(
        # An edited environment could make up the metrics of its training.
        metrics=meanings(world, setup.training.threshold, not (parts.fixed or setup.edit))
        | observed,
        signals=dict(world.signals),
        observation_space=_explained(observations, observation_words),
        action_space=_explained(actions, action_words),
        step_limit=world.horizon,
        engine=engine,
        optimum=optimum(world.table, world.horizon) if world.table else None,
        isolation=isolations[0] if isolations else None,
        layout=getattr(world, "text_map", ""),
        documentation="" if observation_words else documentation,
    )


def _describe_script(setup: Setup, baseline: Candidate) -> Problem:
    script = build(with_values(setup.agent, "agent", baseline))
    script.check(setup.training.steps)
    source = "the evaluation command" if script.evaluate else "the training script"
    names = {"score": script.score, **script.metrics}
    metrics = {ours: f"It is the {theirs} that {source} reports." for ours, theirs in names.items()}
    metrics["score"] = metrics["score"].replace("It is the -", "It is minus the ")
    sandbox = confinement.isolation(setup) if setup.edit else None
    return Problem(metrics, {}, "unknown", "unknown", 1, engine="script", isolation=sandbox)


def check_candidate(setup: Setup, candidate: Candidate) -> None:
    """Raises `BadValue` if the candidate's agent, rewards or training grid cannot be built."""
    Parts.of(setup, candidate)
    if setup.is_script and (script := build(with_values(setup.agent, "agent", candidate))).zoo:
        check_rollouts(script.zoo, script.settings, evaluated=bool(script.evaluate))


def spaces_of(env_section: Section) -> tuple[Any, Any]:
    """An environment's observation and action spaces."""
    with closed(world_of_section(env_section).make()) as env:
        return env.observation_space, env.action_space


def world_of_section(env_section: Section) -> World:
    settings = {key: value for key, value in env_section.items() if key != "knobs"}
    world: World = option(Key.of(settings)).world()
    _require_of(world, *_OF_EVERY_WORLD)
    return world


def _require_of(world: World, *members: str) -> None:
    fix = "Add that to what the env's world() gives: see World in llmrl/envs/interface.py."
    require(world, members, "the env's world", fix)


def _try_rewards(parts: Parts) -> None:
    """One step shows whether the rewards were written for this environment."""
    with closed(parts.scoring.make()) as bare, closed(parts.rewards.make()) as reward:
        env = followed(bare, reward, parts.scoring)
        env.action_space.seed(0)
        try:
            step, _ = next(play(env, lambda _: env.action_space.sample(), 0))
            reward(step)
        except TrialError as error:
            raise BadInput(
                f"{error}\nMend it, or choose other rewards or the env that it was written for."
            ) from None


def _check_steps(steps: int | None, deep: bool) -> None:
    if deep and not steps:
        raise BadInput("A deep agent trains for a number of steps.\nSet training.steps.")
    if steps and not deep:
        raise BadInput("training.steps is for the deep agents.\nUse training.episodes.")


def _check_episodes(episodes: int, fixed: bool) -> None:
    if fixed and episodes:
        raise BadInput(
            f"training.episodes={episodes} would do nothing: agent=policy does not train.\n"
            "Leave it at 0. training.eval_episodes sets the episodes of a trial."
        )
    if not fixed and not episodes:
        raise BadInput(
            "training.episodes=0 leaves this agent untrained.\n"
            "Use 1 or more, or agent=policy for a fixed policy."
        )


def _check_env_knobs(setup: Setup, baseline: Candidate) -> None:
    for field in fields(component_class(setup.env)):
        if f"env.{field.name}" in baseline.values and field.default is MISSING:
            raise BadInput(
                f"env.{field.name} cannot be tuned: it shapes the environment that keeps the "
                "score.\nRemove it from env.knobs."
            )


def _documentation(env: Any) -> str:
    """Gymnasium's docstrings have these sections, with a table of what each number means."""
    sections = re.split(r"(?m)^## ", inspect.cleandoc(type(env.unwrapped).__doc__ or ""))[1:]
    wanted = (each for each in sections if re.match("Observation|Action|Reward|Episode End", each))
    text = re.sub(r"([ -])\1{2,}", r"\1", "".join(wanted)).strip()
    return redact(text)[:_MOST_DOCUMENTATION]


def _explained(space: object, words: str) -> str:
    name = shorten(str(space), 300)
    return f"{name}: {words}" if words else name
