"""The usual hyperparameters of PPO, DQN, SAC and TD3: their names, ranges and meanings.

`llmrl init` and `agent=zoo` take their knobs from this table, and the remedies find knobs by its
names. A range lies around the baseline's value, and what costs time stays within a small multiple
of the baseline's cost.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

Family = Literal["on_policy", "off_policy"]

_MOST_COST = 3  # times the baseline's gradient work for each step of the environment
_FEWEST_ROLLOUTS = 8  # a trainer finishes its last one, so a long rollout would buy further steps
_OWNER = (
    "actor|critic|policy|pi|qf?|value|vf?|alpha|temp|encoder|init|initial|start|base|"
    "agent|algo|ppo|dqn|sac|td3|optim|optimizer|adam|train|per_rank"
)


@dataclass(frozen=True)
class Hyperparameter:
    """`name` is Stable-Baselines3's, and `aliases` are patterns of others.

    An option whose value is not `plausible`, or that belongs to the other `family`, is something
    else under the same name. `described` in an option's help also tells which it is. The range is
    `low` to `high`, cut to `reach` times below and above the baseline. Training time grows with
    the value to the power `cost`. With `needs_steps`, it would change the training's length unless
    that is counted in steps.
    """

    name: str
    aliases: str
    meaning: str
    low: float
    high: float
    scale: str = "linear"
    plausible: tuple[float, float] = (0, 1)
    family: Family | None = None
    described: str = ""
    whole: bool = False
    reach: tuple[float, float] | None = None
    cost: int = 0
    needs_steps: bool = False


class Setting(NamedTuple):
    """A hyperparameter in one training. Unless it is `tuned`, it only bounds the others."""

    usual: Hyperparameter
    value: float
    tuned: bool = True


# fmt: off
_LEARNING_RATE = Hyperparameter(
    "learning_rate", "lr", "Higher learns faster but more noisily.",
    1e-5, 0.01, "log", (1e-8, 0.005), described="learning rate", reach=(30, 30),
)
_EPOCHS = Hyperparameter(
    "update_epochs", r"(ppo|k|opt|optim|num_learning|mini)_epochs?|noptepochs|num_sgd_iter",
    "Higher learns from each rollout more times.",
    1, 30, "linear", (1, 100), whole=True, reach=(20, 2.5), cost=1,
)
_MINIBATCH = Hyperparameter(
    "minibatch_size", r"(sgd_)?mini_?batch_size",
    "Higher makes each update steadier, and makes fewer of them.",
    4, 65_536, "pow2", (4, 2**20), "on_policy", whole=True, reach=(2, 8), cost=-1,
)
_BATCH = Hyperparameter(
    "batch_size", r"batch|batchsize|mini_?batch_size", "Higher makes each update steadier.",
    16, 4096, "pow2", (4, 2**14), "off_policy", whole=True, reach=(4, 2), cost=1,
)
TABLE = (
    _LEARNING_RATE,
    replace(_LEARNING_RATE, low=1e-4, high=1, plausible=(0.005, 1), reach=(10, 10)),
    Hyperparameter(
        "gamma", r"discount(ing|_factor|_rate)?", "Higher values distant rewards more.",
        0.9, 0.9999, "near_high", (0.5, 1), described="discount factor",
    ),
    # PPO and A2C
    Hyperparameter(
        "n_steps", r"num_steps(_per_env)?|nsteps|rollout_(steps|length|len|size)|unroll_length",
        "Higher takes more steps between updates.",
        8, 4096, "pow2", (2, 2**14), "on_policy", whole=True, reach=(8, 4), needs_steps=True,
    ),
    _EPOCHS,
    replace(
        _EPOCHS, name="n_epochs", aliases="(num_)?epochs", family="on_policy", needs_steps=True
    ),
    _MINIBATCH,
    replace(_MINIBATCH, name="batch_size", aliases="batchsize"),
    Hyperparameter(
        "num_minibatches", r"(n|num)_?mini_?batch(es)?",
        "Higher makes more updates from each rollout, and smaller ones.",
        1, 64, "pow2", (1, 512), "on_policy", whole=True, reach=(4, 2), cost=1,
    ),
    Hyperparameter(
        "gae_lambda", r"(gae_|td_)?(lam|lamb?da|lmbda)|gae(_param)?",
        "Higher trusts real returns more than the critic.",
        0.8, 1, "linear", (0.5, 1), "on_policy", described="gae|general(ized)? advantage",
    ),
    Hyperparameter(
        "clip_range", r"clip(_coeff?|_ratio|_param|_eps|_epsilon|range)?|(eps|epsilon|e)_clip",
        "Higher lets an update move the policy further.",
        0.1, 0.4, "linear", (0.02, 0.6), "on_policy",
    ),
    Hyperparameter(
        "ent_coef", r"ent(ropy)?_(coeff?|coefficient|cost|weight|beta|loss_coef)",
        "Higher keeps the policy more random.", 0, 0.1, "near_low", (0, 0.5), "on_policy",
    ),
    Hyperparameter(
        "vf_coef", r"(vf|value|critic)(_loss)?_(coeff?|coefficient|weight)",
        "Higher weighs the critic's loss more.", 0.1, 1, "linear", (0.01, 5), "on_policy",
    ),
    Hyperparameter(
        "max_grad_norm", r"grad(ient)?_(norm_)?clip(_norm)?|clip_grad(_norm)?",
        "Higher clips the gradient less.", 0.3, 2, "log", (0.05, 10), "on_policy",
    ),
    Hyperparameter(
        "target_kl", r"(max|desired)_kl|kl_target", "Higher lets the policy change more.",
        0.001, 0.1, "log", (1e-4, 0.5), "on_policy",
    ),
    # DQN, SAC and TD3
    _BATCH,
    replace(_BATCH, family=None, needs_steps=True),
    Hyperparameter(
        "buffer_size", r"(replay_)?(buffer|replay|memory)_(size|capacity)",
        "Higher learns from older experience too.",
        5000, math.inf, "log", (5000, math.inf), "off_policy", whole=True, reach=(20, 1),
    ),
    Hyperparameter(
        "learning_starts", r"start_(time)?steps|(warmup|random|seed)_steps|num_seed_steps",
        "Higher gathers more random experience before learning begins.",
        1000, math.inf, "log", (1000, math.inf), "off_policy",
        whole=True, reach=(5, 2), needs_steps=True,
    ),
    Hyperparameter(
        "train_freq", r"train_(frequency|every|interval)",
        "Higher takes more steps between updates.",
        1, 1024, "log", (1, 1024), "off_policy", whole=True, reach=(2, 4), cost=-1,
    ),
    Hyperparameter(
        "gradient_steps", r"grad_steps|updates_per_step|utd(_ratio)?",
        "Higher learns from each step more times.",
        1, 1024, "log", (1, 1024), "off_policy", whole=True, reach=(4, 2), cost=1,
    ),
    Hyperparameter(
        "tau", r"(soft|target)_(update_)?(tau|rate)|polyak",
        "Higher lets the target network follow faster.", 0.001, 0.08, "log", (1e-5, 0.3),
    ),
    Hyperparameter(
        "polyak", "rho", "Higher makes the target network follow more slowly.",
        0.92, 0.999, "near_high", (0.9, 0.9999), "off_policy",
    ),
    Hyperparameter(
        "target_update_interval",
        r"target_(network_|net_)?(update|sync|freq|frequency)(_freq|_frequency|_period|_every)?",
        "Higher updates the target network less often.",
        1, 20_000, "log", (2, 10**6), "off_policy", whole=True, reach=(100, 10),
    ),
    Hyperparameter(
        "exploration_fraction", r"eps(ilon)?_fraction", "Higher takes random actions for longer.",
        0.01, 0.5, "linear", (0.001, 1), "off_policy",
    ),
    Hyperparameter(
        "exploration_final_eps", r"(end|final|min)_(e|eps|epsilon)|(eps|epsilon)_(end|final|min)",
        "Higher takes more random actions late in training.", 0, 0.2, "linear", (0.001, 0.5),
    ),
    Hyperparameter(
        "ent_coef", r"init_temperature|(ent|entropy)_(alpha|coeff?)",
        "Higher keeps the policy more random.",
        0.001, 1, "log", (1e-4, 2), "off_policy", described="entropy|temperature", reach=(10, 5),
    ),
    Hyperparameter(
        "noise_std", r"(exploration|expl|action|act)_noise(_std)?",
        "Higher explores with noisier actions.", 0.01, 0.5, "linear", (0.001, 1), "off_policy",
    ),
    Hyperparameter(
        "target_policy_noise", r"(policy|target)_noise", "Higher smooths the critic's target more.",
        0.05, 0.4, "linear", (0.001, 1), "off_policy",
    ),
    Hyperparameter(
        "target_noise_clip", "noise_clip", "Higher lets the target's noise be larger.",
        0.2, 0.8, "linear", (0.01, 2), "off_policy",
    ),
    Hyperparameter(
        "policy_delay", r"(policy|actor)_(update_)?freq(uency)?",
        "Higher updates the actor less often than the critic.",
        1, 4, "linear", (1, 10), "off_policy", whole=True,
    ),
    # The network
    Hyperparameter(
        "hidden_size", r"(n_|num_)?hidden(_dims?|_units|_sizes|_layers)?|dense_units|net_arch",
        "Higher makes the network wider.",
        16, 1024, "pow2", (16, 4096), whole=True, reach=(2, 2), cost=1,
    ),
)
# fmt: on


def identify(
    name: str, value: float, family: Family | None, description: str = ""
) -> Hyperparameter | None:
    """Which one an option is. Its name is in snake case, and may say whose it is: `actor_lr`."""
    fitting = [
        usual
        for usual in TABLE
        if usual.family in (None, family) and usual.plausible[0] <= value <= usual.plausible[1]
        if not (usual.whole and value % 1)
    ]
    if named := by_name(name, fitting):
        return named
    if name in ("alpha", "eta", "tau", "beta", "step_size"):  # each has several usual meanings
        described = (usual for usual in fitting if usual.described)
        return next((u for u in described if re.search(u.described, description.lower())), None)
    return None


def by_name(name: str, among: Sequence[Hyperparameter] = TABLE) -> Hyperparameter | None:
    """The first that goes by this name, whatever the option's value."""
    for each in (name, re.sub(rf"^(({_OWNER})_)+|_({_OWNER})$", "", name)):
        for usual in among:
            if re.fullmatch(f"{usual.name}|{usual.aliases}", each):
                return usual
    return None


def knobs_for(
    settings: Mapping[str, Setting], steps: int | None, copies: int, copies_knob: str = ""
) -> dict[str, dict[str, Any]]:
    """The knobs of a training of `steps`, which has `copies` of its environment."""
    knobs = {}
    for name, (usual, value, tuned) in settings.items():
        if tuned and (steps or not usual.needs_steps):
            knobs[name] = _declared(usual, value, _most(usual, steps, copies))
    knobs = {name: knob for name, knob in knobs.items() if knob}
    _divide_the_rollout(knobs, settings, copies, copies_knob)
    _bound_the_cost(knobs, settings, copies)
    return knobs


def _most(usual: Hyperparameter, steps: int | None, copies: int) -> float:
    """The highest value that leaves the training room to use it."""
    shares = {
        "n_steps": _FEWEST_ROLLOUTS * copies,
        "learning_starts": 4,
        "target_update_interval": 4,
    }
    return steps // shares[usual.name] if steps and usual.name in shares else math.inf


def _around(usual: Hyperparameter, value: float) -> tuple[float, float]:
    """The usual range, with room beyond a baseline that is at one of its ends or past it."""
    below, above = value / 2, value * 2
    if usual.scale == "near_high":
        below, above = max(1 - 3 * (1 - value), below), 1 - (1 - value) / 10
    if usual.whole:
        below = max(below, min(usual.low, 4))
    elif usual.plausible[1] <= 1:
        above = min(above, 1)
    return below if value <= usual.low else usual.low, above if value >= usual.high else usual.high


def _declared(usual: Hyperparameter, value: float, most: float) -> dict[str, Any]:
    low, high = _around(usual, value)
    high = min(high, most)
    if usual.reach:
        low, high = max(low, min(value, high) / usual.reach[0]), min(high, value * usual.reach[1])
    low, high = min(low, value), max(high, value)
    knob: dict[str, Any] = {"value": int(value) if usual.whole else float(value)}
    if usual.scale == "pow2":
        doubled = (value * 2.0**power for power in range(-16, 17))
        levels = [int(level) for level in doubled if low <= level <= high and not level % 1]
        low, high = levels[0], levels[-1]
        if math.log2(value) % 1:
            return {**knob, "choices": levels, "meaning": usual.meaning} if low < high else {}
    if usual.whole:
        knob |= {"kind": "integer", "low": math.ceil(low), "high": math.floor(high)}
    else:
        digits = 6 if usual.scale == "near_high" else 4
        low, high = (float(f"{end:.{digits}g}") for end in (low, high))
        knob |= {"low": min(low, value), "high": max(high, value)}
    knob |= {"scale": usual.scale} if usual.scale != "linear" else {}
    return {**knob, "meaning": usual.meaning} if knob["low"] < knob["high"] else {}


def _divide_the_rollout(
    knobs: dict[str, dict[str, Any]], settings: Mapping[str, Setting], copies: int, copies_knob: str
) -> None:
    """PPO's minibatches must be whole, and one of a single step makes its advantages NaN."""
    names = {each.usual.name: n for n, each in settings.items() if each.usual.family == "on_policy"}
    parts = [names[k] for k in ("minibatch_size", "num_minibatches", "batch_size") if k in names]
    for unclear in parts[1:] if "n_steps" in names else parts:  # it may be the rollout itself
        knobs.pop(unclear, None)
    if not (parts and "n_steps" in names):
        return
    length, part = names["n_steps"], parts[0]
    if len(parts) > 1:
        knobs.pop(length, None)
    a, b = (name if name in knobs else str(int(settings[name].value)) for name in (length, part))
    rollout = f"{a} * {copies_knob or copies}".removesuffix(" * 1")
    size, value = int(settings[length].value) * copies, int(settings[part].value)
    rule, smallest = f"{rollout} % {b} == 0", 1
    if part == names.get("num_minibatches"):
        rule, smallest = f"{rule} and {rollout} >= 2 * {b}", 2
    if size % value or size < smallest * value:  # the baseline must stay allowed
        rule = f"{rule} or ({a} == {int(settings[length].value)} and {b} == {value})"
        if part in knobs:
            divisors = [n for n in range(2, size // smallest + 1) if not size % n] or [value]
            aims = [min(value, size) * factor for factor in (0.5, 1, 2)]
            near = {min(divisors, key=lambda n: abs(math.log(n / aim))) for aim in aims}
            choices = sorted({value, *near})
            knobs[part] = {"value": value, "choices": choices, "meaning": knobs[part]["meaning"]}
    if holder := next((name for name in (part, length) if name in knobs), None):
        knobs[holder]["constraint"] = rule


def _bound_the_cost(
    knobs: dict[str, dict[str, Any]], settings: Mapping[str, Setting], copies: int
) -> None:
    """Each range alone is cheap enough, but their costly ends together are not."""
    costs = {settings[name].usual.name: (name, settings[name].usual.cost) for name in knobs}
    if "n_steps" in costs and any(s.usual.name == "num_minibatches" for s in settings.values()):
        costs["n_steps"] = costs["n_steps"][0], -1  # shorter rollouts are then more updates
    rollout = next((s.value * copies for s in settings.values() if s.usual.name == "n_steps"), 0)
    if rollout and "batch_size" in costs and settings[costs["batch_size"][0]].value > rollout:
        del costs["batch_size"]  # the baseline's is cut to the rollout, and saves nothing
    powers = {name: power for name, power in costs.values() if power}
    worst = 1.0
    for name, power in powers.items():
        ends = knobs[name].get("choices") or (knobs[name]["low"], knobs[name]["high"])
        worst *= max((end / settings[name].value) ** power for end in ends)
    if worst > _MOST_COST:
        baseline = math.prod(settings[name].value ** power for name, power in powers.items())
        cost = " * ".join(name for name in powers if powers[name] > 0) or "1"
        cost += "".join(f" / {name}" for name in powers if powers[name] < 0)
        holder = knobs[min(powers, key=lambda name: "constraint" in knobs[name])]
        rules = [f"({holder['constraint']})"] if "constraint" in holder else []
        holder["constraint"] = " and ".join([*rules, f"{cost} <= {_MOST_COST * baseline:.4g}"])
