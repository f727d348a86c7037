"""What a knob does in training, told from its name."""

import re
from typing import NamedTuple

from llmrl.core.hyperparameters import by_name

# By Stable-Baselines3's names, the usual first choice first. A `-` marks one that works backwards.
_ROLES = {
    "step_size": r"learning_rate (actor|critic)_rate",
    "reuse": r"update_epochs n_epochs gradient_steps replay(_ratio)?|planning_steps -train_freq",
    "step_limit": r"clip_range target_kl max_grad_norm",
    "batch": r"minibatch_size batch_size n_steps -num_minibatches",
    "target_speed": r"-target_update_interval tau -polyak",
    "critic_weight": r"vf_coef",
    "discount": r"gamma",
    "exploring": r"ent_coef exploration_fraction eps(ilon)?_decay noise_std",
    "late_exploring": r"exploration_final_eps",
    "novelty": r"(count|exploration|novelty)_bonus ucb\w* (curiosity|intrinsic|rnd|icm)\w*",
}
_TERMS = {
    "penalty": r"penalt|cost|collision|crash|trap|damage",
    "progress": r"progress|shaping|forward|(^|\W|delta_|rew\w*_)dist|dist\w*_(weight|coef|rew)",
    "task": r"goal|success|task|native|sparse|target|^(env_)?reward$",
}
_WEIGHT = re.compile(
    r"^rewards\.|reward|penalt|bonus|(cost|dist|progress|shaping)_(weight|coef|scale)"
)


class Role(NamedTuple):
    """`way` is -1 where a higher value gives less of it. The lowest `rank` is the first choice."""

    name: str | None
    way: int = 1
    rank: int = 0


def role_of(knob: str) -> Role:
    word = _last_word(knob)
    usual = known.name if (known := by_name(word)) else word
    for role, patterns in () if knob.startswith(("env.", "rewards.")) else _ROLES.items():
        for rank, pattern in enumerate(patterns.split()):
            if re.fullmatch(pattern.removeprefix("-"), usual):
                return Role(role, -1 if pattern.startswith("-") else 1, rank)
    return Role(term_role(word) if _WEIGHT.search(knob.lower()) else None)


def term_role(name: str) -> str | None:
    """Whether a reward term or its weight is a `penalty`, `progress` or the `task` itself."""
    return next((role for role, words in _TERMS.items() if re.search(words, name.lower())), None)


def weighs(name: str, term: str) -> bool:
    """Whether this knob is the weight of that reward term, as `agent.ctrl_cost` of `rew/ctrl`."""
    filler = {"rew", "reward", "rewards", "weight", "coef", "scale", "cost", "penalty", "bonus"}
    own, theirs = (
        {*re.split(r"[\W_]+", each.lower())} - filler for each in (_last_word(name), term)
    )
    return bool(own) and own <= theirs and role_of(name).name not in _ROLES


def _last_word(name: str) -> str:
    return re.split(r"[.:]", name)[-1].lower()
