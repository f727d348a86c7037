"""Training with Stable-Baselines3: its PPO, DQN, SAC and TD3, and TD3+BC, built on its TD3."""

import dataclasses
import importlib.util
import inspect
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import BadInput, BadValue, TrialError, check_range, needs_extra, suggest
from llmrl.core.learning import Reward
from llmrl.core.text import shorten
from llmrl.storage.files import replacing
from llmrl.trainers.plan import Lessons, Loop, Plan, TrainsItself, closed, followed
from llmrl.trainers.reward_wrapper import Paid

_ACTIONS = {
    "PPO": (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary),
    "DQN": (spaces.Discrete,),
    "SAC": (spaces.Box,),
    "TD3": (spaces.Box,),
    "TD3_BC": (spaces.Box,),
}
_OBSERVATIONS = _ACTIONS["PPO"]
_OURS = ("self", "env", "gamma", "seed", "device", "_init_setup_model", "others")


@dataclass(frozen=True)
class Deep(TrainsItself):
    """`settings` holds knobs and `kwargs` fixed values, both under Stable-Baselines3's names."""

    algorithm: Literal["PPO", "DQN", "SAC", "TD3", "TD3_BC"]
    discount: float
    first_layer: int
    second_layer: int
    device: str
    threads: int
    kwargs: dict[str, Any]
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    counts_steps = True

    def __post_init__(self) -> None:
        if importlib.util.find_spec("stable_baselines3") is None:
            raise needs_extra(f"agent={self.algorithm.lower()}", "deep")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise BadValue(f"agent.device={self.device} is not auto, cpu, cuda, cuda:N or mps.")
        check_range("agent.threads", self.threads, 1, 256)
        for key in sorted(self.kwargs.keys() & self.settings.keys()):
            raise BadInput(f"agent.kwargs.{key} is a knob already.\nSet it as agent.{key}.")

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        name = f"agent={self.algorithm.lower()}"
        nested = isinstance(observation_space, spaces.Dict)
        for part in observation_space.values() if nested else [observation_space]:
            if not isinstance(part, _OBSERVATIONS) or np.any(getattr(part, "start", 0)):
                raise BadInput(
                    f"{name} cannot observe {shorten(str(part), 80)}.\n"
                    "Use agent=q_learning, which takes tuples and any discrete space."
                )
        bounded = not isinstance(action_space, spaces.Box) or action_space.is_bounded()
        usable = bounded and not np.any(getattr(action_space, "start", 0))
        able = [n for n, kinds in _ACTIONS.items() if usable and isinstance(action_space, kinds)]
        if self.algorithm not in able:
            others = " or ".join(f"agent={n.lower()}" for n in able) or "agent=code"
            raise BadInput(f"{name} cannot act in {shorten(str(action_space), 80)}.\nUse {others}.")

    def check_training(self, env: Any, steps: int) -> None:
        """Build the model once, so that what Stable-Baselines3 refuses is found at the start."""
        kinds = self._kind.__mro__[: 2 if self.algorithm == "TD3_BC" else 1]  # it passes on TD3's
        known = {key for kind in kinds for key in inspect.signature(kind.__init__).parameters}
        known -= set(_OURS)
        for key in (*self.settings, *self.kwargs):
            if key not in known:
                fix = "Set agent.discount." if key == "gamma" else suggest(key, known)
                raise BadInput(f"{key} is not an argument to give {self.algorithm}. {fix}")
        try:
            self.model(env, steps, seed=0)
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise BadInput(
                f"{self.algorithm} cannot be built: {shorten(str(error), 300)}\n"
                "Check agent.kwargs and agent.device."
            ) from None

    def train(self, plan: Plan, reward: Reward, loop: Loop) -> tuple[Lessons, "Greedy"]:
        world = plan.parts.training
        with closed(world.make()) as practice:
            paid = Paid(followed(practice, reward, world), reward, report=plan.report)
            policy = Greedy(self.model(paid, plan.steps, plan.agent_seed))
            self.learn(policy.model, plan.steps)
        if plan.model_file:
            policy.save(plan.model_file)
        return paid.lessons(), policy

    def model(self, env: Any, steps: int, seed: int) -> Any:
        """An untrained model, whose rollouts fit within `steps`."""
        import torch
        from stable_baselines3.common.logger import Logger
        from stable_baselines3.common.noise import NormalActionNoise

        torch.set_num_threads(self.threads)
        nested = isinstance(env.observation_space, spaces.Dict)
        policy = "MultiInputPolicy" if nested else "MlpPolicy"
        given: dict[str, Any] = {"policy": policy, **self.kwargs, **self.settings}
        layers = {"net_arch": [self.first_layer, self.second_layer]}
        given["policy_kwargs"] = {**layers, **given.get("policy_kwargs", {})}
        if self.algorithm == "PPO":
            given["n_steps"] = min(given.get("n_steps", steps), steps)
        if deviation := given.pop("action_noise", None):
            shape = env.action_space.shape
            given["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, deviation))
        with warnings.catch_warnings(action="ignore"):  # advice on batch sizes, once a trial
            model = self._kind(env=env, gamma=self.discount, seed=seed, device=self.device, **given)
        model.set_logger(Logger(None, []))  # the default one leaves a temporary folder behind
        return model

    def learn(self, model: Any, steps: int, later: int = 0) -> None:
        """Go on for `steps`. Schedules, such as DQN's exploration, also span `later` steps more."""
        from stable_baselines3.common.callbacks import BaseCallback

        class WholeRun(BaseCallback):  # type: ignore[misc]
            def _on_training_start(self) -> None:
                self.model._total_timesteps += later

            def _on_step(self) -> bool:
                return True

        # Whole rollouts only: left alone, Stable-Baselines3 finishes one past its total.
        rollout = model.n_steps if self.algorithm == "PPO" else model.train_freq.frequency
        model.learn(steps - steps % rollout, WholeRun(), reset_num_timesteps=False)

    @property
    def _kind(self) -> Any:
        if self.algorithm == "TD3_BC":
            return importlib.import_module("llmrl.agents.td3_bc").TD3BC
        return getattr(importlib.import_module("stable_baselines3"), self.algorithm)


@dataclass(frozen=True)
class Greedy:
    """A model's likeliest action."""

    model: Any

    def reset(self) -> None:
        pass

    def act(self, observation: Any) -> Any:
        space = self.model.action_space
        action = self.model.predict(observation, deterministic=True)[0]
        if isinstance(space, spaces.Discrete):
            return int(action)
        if isinstance(space, spaces.Box):
            if not np.isfinite(action).all():
                raise TrialError("not_finite", "The network's output is NaN or infinite.")
            action = np.clip(action, space.low, space.high)  # unscaling can round past a bound
        return action.astype(space.dtype)

    def save(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            self.model.save(file)
