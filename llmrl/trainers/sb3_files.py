"""The agent in a bare Stable-Baselines3 model file, worked out without unpickling any of it.

Beside each pickled setting, the file's JSON has the same in words. Only those are read.
"""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.core.type_names import Section
from llmrl.trainers.sb3_normalization import normalizes_observations

_LARGEST_SETTINGS = 2**27  # bytes; they hold the last observations too
# By the module of the policy's class. A2C has PPO's policy, and DDPG has TD3's.
_ALGORITHMS = {
    "stable_baselines3.common.policies": "PPO",
    "stable_baselines3.dqn.policies": "DQN",
    "stable_baselines3.sac.policies": "SAC",
    "stable_baselines3.td3.policies": "TD3",
}
_EXTRACTORS = {
    "stable_baselines3.common.torch_layers.FlattenExtractor": "MlpPolicy",
    "stable_baselines3.common.torch_layers.CombinedExtractor": "MlpPolicy",
    "stable_baselines3.common.torch_layers.NatureCNN": "CnnPolicy",
}
_MAGNIFIED = "llmrl.agents.td3_bc.Magnified"
_CNN = re.compile(r"<function \w*CnnPolicy\.")
_ACTIVATIONS = "torch.nn.modules.activation."


class ModelFile(NamedTuple):
    """`agent` has the file's networks, untrained.

    `lacks_statistics` if it shows that it trained under a `VecNormalize`, which it does not hold.
    """

    agent: Section
    lacks_statistics: bool


def read_model_file(file: Path) -> ModelFile:
    """Raises `BadInput` if it is no model, or one that only its own code could rebuild."""
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.getinfo("data").file_size > _LARGEST_SETTINGS:
                raise ValueError("its settings are too large")
            data = json.loads(archive.read("data"))
        agent = _agent(file, data, normalizes_observations(file))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile) as why:
        cause = shorten(str(getattr(why, "strerror", None) or why))
        raise BadInput(
            f"{file} cannot be read as a Stable-Baselines3 model ({cause}).\n"
            "Give a file that model.save wrote, or a study's folder."
        ) from None
    # The other algorithms keep this observation whether they normalize or not.
    normalized = agent["algorithm"] == "PPO" and data.get("_last_original_obs") is not None
    return ModelFile(agent, normalized and not agent["normalize_observations"])


def _agent(file: Path, data: Mapping[str, Any], normalized: bool) -> Section:
    module = str(data["policy_class"]["__module__"])
    if module not in _ALGORITHMS:
        raise _needs_its_code(file, f"a policy from {module}")
    algorithm, kwargs = _ALGORITHMS[module], dict[str, Any]()
    network: dict[str, Any] = {"net_arch": None}  # the policy's own default
    for key, value in data["policy_kwargs"].items():
        if not key.startswith((":", "optimizer_")):  # the pickle, and what only training needs
            network[key] = value
    if "activation_fn" in network:
        network["activation_fn"] = activation = _class_path(network["activation_fn"])
        if not activation.startswith(_ACTIVATIONS):
            raise _needs_its_code(file, f"the activation {activation}")
    policy = "CnnPolicy" if _CNN.search(str(data["policy_class"].get("__init__"))) else "MlpPolicy"
    if extractor := _class_path(network.pop("features_extractor_class", "")):
        if extractor == _MAGNIFIED:
            algorithm, kwargs = "TD3_BC", dict(network.pop("features_extractor_kwargs"))
        elif not (policy := _EXTRACTORS.get(extractor, "")):
            raise _needs_its_code(file, f"the features extractor {extractor}")
    if algorithm in ("PPO", "SAC"):
        kwargs["use_sde"] = bool(network.pop("use_sde", data.get("use_sde")))
    if algorithm != "PPO":
        kwargs["buffer_size"] = 1
    return {
        "type": "llmrl.agents.deep:Deep",
        "algorithm": algorithm,
        "discount": float(data["gamma"]),
        "policy": policy,
        "first_layer": 0,
        "second_layer": 0,
        "device": "cpu",
        "threads": 1,
        "normalize_observations": normalized,
        "kwargs": {**kwargs, "policy_kwargs": network},
    }


def _class_path(words: object) -> str:
    """`a.B` of `<class 'a.B'>`."""
    return re.sub(r"^<class '(.*)'>$", r"\1", str(words))


def _needs_its_code(file: Path, part: str) -> BadInput:
    return BadInput(
        f"{file} has {shorten(part, 120)}, which only unpickling could load. That runs any code in "
        "the file, so llmrl never does it.\nEvaluate this model with a script of your own."
    )
