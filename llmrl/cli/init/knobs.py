"""Which of a script's options `llmrl init` puts in the search space.

- A seed, typed or not, becomes `{seed}`. With none, the config says `seeded: false`.
- A usual hyperparameter of PPO, DQN, SAC or TD3 is searched, from your value or its default. So is
  an activation function with listed choices, and any other fraction that you typed, with a guessed
  range. `core/hyperparameters.py` has the names and ranges.
- The reward's scale, the training's length, the evaluation and the task's difficulty stay fixed,
  since changing them raises the score with no better agent.
- Any other number, switch or choice stays fixed, and is listed in a comment.

Batch sizes, rollouts and widths are the baseline's, doubled or halved. Constraints keep PPO's
minibatches whole, and the gradient work for each step within three times the baseline's. The
rollout is searched only if the training's length is an option counted in steps, and grows to at
most an eighth of it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from keyword import iskeyword
from pathlib import Path
from typing import Any

from llmrl.cli.init.fixed_flags import LENGTH, reason_to_fix
from llmrl.cli.init.help_text import leaves
from llmrl.cli.init.template import NUMBER, Argument, Template, snake_case
from llmrl.core.errors import BadInput
from llmrl.core.hyperparameters import Family, Setting, identify, knobs_for
from llmrl.storage.yaml_files import read_yaml
from llmrl.trainers.script.option import Script

_FRACTION = re.compile(r"-?(\d*\.\d+|\d+(\.\d*)?e-\d+)", re.IGNORECASE)
_ON_POLICY = re.compile(r"gae|^lam$|clip_(coef|range|ratio|param|eps)|eps_clip|(ppo|update)_epoch")
_OFF_POLICY = re.compile(r"buffer|replay|^tau$|polyak|target_(net|update)|learning_starts|explor")
_STEPS = re.compile(r"((total|n|num|max|train)_)*(time_?steps|env_steps)|total_(steps|frames)")
_OTHER_LENGTH = re.compile(r"((total|n|num|max|train)_)*(iterations|iters|updates|episodes)")
_COPIES = re.compile(r"(n|num)_(envs?|processes|actors|workers)")
_ACTIVATION = re.compile(r"act(ivation)?(_fn|_func|_function)?|nonlinearity")
_EXPLORATION = re.compile(
    r"(^|_)(eps|epsilon|expl|explor[a-z]+|noise|sigma|temp|temperature|ent|entropy|e)(_|$)"
)
_NOT_EXPLORATION = re.compile(r"clip|adam|optim|rms|(policy|target)_noise|lr")
_NOT_THE_LEARNER = re.compile(r"\b(env|environment|\w*sched\w*|log\w*|wandb|metrics?|video)\b")


def open_knobs(template: Template) -> None:
    """The usual hyperparameters, typed or not, and any other fraction that was typed."""
    arguments = [*_with_config_files(template.arguments())]
    learner = {_knob_name(each): each for each in arguments if _is_the_learners(each)}
    numbers = {
        name: value for name, each in learner.items() if (value := _number(each)) is not None
    }
    family, settings = _family(learner.values()), {}
    for name, value in numbers.items():
        argument = learner[name]
        usual = identify(argument.name, value, family, argument.option.description)
        if usual and (usual.name == "hidden_size" or NUMBER.fullmatch(argument.value)):
            fits = usual.whole or argument.option.takes_fractions or _has_fraction(argument)
            automatic = usual.name == "ent_coef" and _tunes_entropy(arguments)
            settings[name] = Setting(usual, value, tuned=fits and not automatic)
    knobs = knobs_for(settings, _steps(arguments), int(_first(arguments, _COPIES) or 1))
    for argument in arguments:
        name = _knob_name(argument)
        if name in knobs:
            knob = _as_the_option_allows(knobs[name], argument)
        elif name in learner and _ACTIVATION.fullmatch(argument.name) and argument.option.choices:
            choices, meaning = argument.option.choices, "The network's activation function."
            knob = {"value": argument.value, "choices": choices, "meaning": meaning}
        else:
            knob = {} if name in settings else _unknown(template, argument)
        if knob and knob["value"] in knob.get("choices", [knob["value"]]):
            template.knobs[name] = knob
            template.give(argument.option, f"{{{name}}}")


def exploring(template: Template) -> list[str]:
    """The knobs that set how randomly the training acts."""
    names = (name for name in template.knobs if not _NOT_EXPLORATION.search(name.lower()))
    return [name for name in names if _EXPLORATION.search(snake_case(name))]


def unopened(template: Template) -> list[str]:
    """The options that might be knobs, but for those that were left closed for a reason."""
    given = {each.option: each for each in template.arguments()}
    explained = {flag for flags in template.fixed.values() for flag in flags}
    found = []
    for option in {**dict.fromkeys(template.options), **given}:
        argument = given.get(option, Argument(option, "None"))
        unset = argument.value in ("None", "True", "False")
        if "{" in argument.value or option.flag in (*explained, "--help", "--version"):
            continue
        if unset or option.choices or _number(argument) is not None:
            found.append(option.flag)
    return found


def _with_config_files(arguments: Sequence[Argument]) -> Iterator[Argument]:
    """A file that the command names may replace a default, and the baseline must have its value."""
    written: dict[str, Any] = {}
    for path in (Path(each.value) for each in arguments):
        with suppress(BadInput, OSError):
            if path.suffix in (".yaml", ".yml", ".json") and path.is_file():
                data = leaves(read_yaml(path, "The config"))
                written |= {snake_case(key.rpartition(".")[2]): value for key, value in data}
    for each in arguments:
        replaced = not each.places and each.name in written and each.option.flag.startswith("-")
        yield each._replace(value=str(written[each.name])) if replaced else each


def _knob_name(argument: Argument) -> str:
    name = re.sub(r"\W+", "_", argument.option.flag).strip("_")
    taken = iskeyword(name) or name in ("steps", "dir", *(each.name for each in fields(Script)))
    return f"{name}_" if taken else name


def _is_the_learners(argument: Argument) -> bool:
    """`eval.gamma`, `env.tau` and `lr_scheduler.gamma` are not."""
    groups = argument.option.flag.rpartition(".")[0]
    return not (groups and (reason_to_fix(groups) or _NOT_THE_LEARNER.search(groups)))


def _layers(argument: Argument) -> list[str]:
    """One number, or several as `64 64`, `64,64` or, for Hydra, `[64,64]`."""
    hydra = not argument.option.flag.startswith("-")
    return argument.value.strip("[]").split(",") if hydra else re.split("[ ,]", argument.value)


def _number(argument: Argument) -> float | None:
    """Of several, the largest."""
    parts = _layers(argument)
    return max(map(float, parts)) if parts and all(map(NUMBER.fullmatch, parts)) else None


def _has_fraction(argument: Argument) -> bool:
    return any(map(_FRACTION.fullmatch, (argument.value, argument.option.default or "")))


def _family(arguments: Iterable[Argument]) -> Family | None:
    names = [each.name for each in arguments]
    if any(map(_ON_POLICY.search, names)):
        return "on_policy"
    if any(map(_OFF_POLICY.search, names)):
        return "off_policy"
    # With no sign of a replay buffer, these are a policy gradient's.
    return "on_policy" if any(re.fullmatch(r"clip|ent(ropy)?_coeff?", n) for n in names) else None


def _tunes_entropy(arguments: Sequence[Argument]) -> bool:
    """SAC then ignores the coefficient that it is given."""
    switches = (
        each for each in arguments if re.match("auto(tune|matic_entropy|_alpha)", each.name)
    )
    return any(each.value.lower() == "true" for each in switches)


def _first(arguments: Sequence[Argument], name: re.Pattern[str]) -> float | None:
    named = (each for each in arguments if name.fullmatch(each.name))
    values = (_number(each) for each in named if not re.search("eval|test", each.option.flag))
    return next((value for value in values if value and value > 0), None)


def _steps(arguments: Sequence[Argument]) -> int | None:
    """The training's length, if it is counted in steps alone."""
    steps = _first(arguments, _STEPS)
    return int(steps) if steps and not _first(arguments, _OTHER_LENGTH) else None


def _as_the_option_allows(knob: dict[str, Any], argument: Argument) -> dict[str, Any]:
    option, value = argument.option, knob["value"]
    levels = knob.get("choices") or (knob["low"], knob["high"])
    rest: dict[str, Any] = {key: knob[key] for key in ("meaning", "constraint") if key in knob}
    if not NUMBER.fullmatch(argument.value):  # a list of layers
        layers = [int(float(each)) for each in _layers(argument)]
        widths = sorted({*levels, value})
        choices = [[max(each * width // value, 1) for each in layers] for width in widths]
        if "," in argument.value and option.flag.startswith("-"):  # it must stay one argument
            texts = [",".join(map(str, each)) for each in choices]
            return {"value": argument.value, "choices": texts, **rest}
        return {"value": layers, "choices": choices, **rest}
    if option.choices and all(map(NUMBER.fullmatch, option.choices)):
        allowed = [c for c in map(float, option.choices) if min(levels) <= c <= max(levels)]
        return {"value": value, "choices": [*map(type(value), allowed)], **rest}
    if "choices" in knob:
        return knob
    # The bound itself may be excluded.
    low, high = (end + (value - end) / 100 if abs(end) < 1e300 else end for end in option.bounds)
    return knob | {"low": max(knob["low"], low), "high": min(knob["high"], high)}


def _unknown(template: Template, argument: Argument) -> dict[str, Any]:
    """A guess for a fraction that was typed. A whole number may be a budget, and is left alone."""
    if not (argument.places and NUMBER.fullmatch(argument.value)):
        return {}
    option, value = argument.option, float(argument.value)
    fraction = bool(_FRACTION.fullmatch(argument.value))
    reason = reason_to_fix(option.flag, whole=not fraction)
    described = reason_to_fix(option.description)
    if reason := reason or (described if described != LENGTH or value >= 1 else None):
        template.fixed.setdefault(reason, []).append(option.flag)
    if reason or not (fraction and _knob_name(argument).isidentifier()):
        return {}
    if 0.8 <= value < 1:
        low, high, scale = 0.5, 1 - (1 - value) / 10, "near_high"
    elif value > 0:
        low, high, scale = value / 10, min(value * 10, 1) if value < 1 else value * 10, "log"
    else:
        low, high, scale = value * 10, 0 if value else 0.1, "linear"
    meaning = option.description or f"The script's {option.flag}."
    ends = {"low": float(f"{low:.6g}"), "high": float(f"{high:.9g}")}
    return _as_the_option_allows(
        {"value": value, **ends, "scale": scale, "meaning": meaning}, argument
    )
