"""Stable-Baselines3's PPO, DQN, SAC and TD3, with its defaults, and TD3+BC, built on its TD3.

Observations may be `Box`, `Discrete`, `MultiDiscrete`, `MultiBinary`, or any `Dict` or `Tuple` of
those. An image of 36 by 36 or more, grey or with its channels first or last, gets `CnnPolicy` and a
replay buffer of 100,000 steps. In a `Dict`, it must be bytes with channels.

`agent.discount` is SB3's `gamma`. In `agent.kwargs.policy_kwargs`, `activation_fn` and
`optimizer_class` are names, and a `net_arch` replaces `first_layer` and `second_layer`. To tune a
further argument, give it a value and a range:

```yaml
agent:
  vf_coef: 0.5
  knobs:
    vf_coef: {low: 0.1, high: 1, meaning: Higher weighs the critic more.}
```

`training.steps` is rounded down to whole rollouts, which for PPO are `n_steps * n_envs` long.
Curves are taken over steps, and evaluation plays the likeliest action. On one CPU, a seed always
gives the same weights. A GPU may not.

`best_model.zip` is the winner as trained on the first held-out seed, whatever that scored. If it
normalizes, load `vecnormalize.pkl` with `VecNormalize.load`, and set `training = False`. The
model's discrete spaces count from 0, so add `action_space.start` to its action. It takes a scalar
as an array of one, and a tuple or a nested dict as one dict, with keys such as `0` and `arm/angle`.
`TD3.load` opens a TD3+BC model, and needs llmrl to be installed unless `agent.magnify` is 0.
"""

import dataclasses
import importlib.util
import inspect
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import (
    BadInput,
    BadValue,
    Cancelled,
    TrialError,
    check_range,
    needs_extra,
    suggest,
)
from llmrl.core.learning import Reward
from llmrl.core.logged import Points, Series, summarized
from llmrl.core.text import shorten
from llmrl.envs.interface import Env, final_signals
from llmrl.storage.files import replacing
from llmrl.trainers import sb3_spaces
from llmrl.trainers.plan import Loop, Plan, TrainsItself, closed, followed
from llmrl.trainers.results import TrainResult
from llmrl.trainers.reward_wrapper import TrainingRewardWrapper
from llmrl.trainers.sb3_normalization import add_statistics, normalized

_ACTIONS = {
    "PPO": sb3_spaces.PLAIN,
    "DQN": (spaces.Discrete,),
    "SAC": (spaces.Box,),
    "TD3": (spaces.Box,),
    "TD3_BC": (spaces.Box,),
}
_OURS = ("self", "env", "gamma", "seed", "device", "_init_setup_model", "others")
_INSTEAD = {
    "gamma": "Set agent.discount.",
    "seed": "Set seed, from which each trial's is drawn.",
    "device": "Set agent.device.",
    "n_envs": "Set agent.n_envs.",
    "normalize": "Set agent.normalize_observations and agent.normalize_rewards.",
    "activation_fn": "Set agent.activation.",
    "net_arch": "Set agent.kwargs.policy_kwargs.net_arch.",
}
LAYERS = ("first_layer", "second_layer")
_IMAGES_STORED = 100_000  # SB3's million would take 42 GB at 84 by 84 in colour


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
    policy: Literal["auto", "MlpPolicy", "CnnPolicy"] = "MlpPolicy"  # as in studies that lack it
    activation: str | None = None
    n_envs: int = 1
    normalize_observations: bool = False
    normalize_rewards: bool = False
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    counts_steps = True

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """A `net_arch` takes the place of the two layers, which are then no knobs."""
        if not has_net_arch(data) or not isinstance(knobs := data.get("knobs"), Mapping):
            return data
        return {**data, "knobs": {name: knob for name, knob in knobs.items() if name not in LAYERS}}

    def __post_init__(self) -> None:
        if importlib.util.find_spec("stable_baselines3") is None:
            raise needs_extra(f"agent={self.algorithm.lower()}", "deep")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise BadValue(f"agent.device={self.device} is not auto, cpu, cuda, cuda:N or mps.")
        check_range("agent.threads", self.threads, 1, 256)
        check_range("agent.n_envs", self.n_envs, 1, 1024)
        if not isinstance(network := self.kwargs.get("policy_kwargs", {}), Mapping):
            raise BadInput(
                "agent.kwargs.policy_kwargs is a map, and never Python code.\n"
                "Write it as {net_arch: [64, 64], activation_fn: ReLU}."
            )
        if self.activation and "activation_fn" in network:
            raise BadInput(
                "agent.kwargs.policy_kwargs has an activation too.\nKeep agent.activation."
            )
        if self.policy == "CnnPolicy" and "policy" in self.kwargs:
            raise BadInput("agent.kwargs has a policy too.\nKeep agent.policy.")
        for key in sorted(self.kwargs.keys() & self.settings.keys()):
            raise BadInput(
                f"agent.kwargs.{key} is a hyperparameter already.\nSet it as agent.{key}."
            )

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        name = f"agent={self.algorithm.lower()}"
        for _, part in sb3_spaces.leaves(observation_space):
            if not isinstance(part, sb3_spaces.PLAIN):
                raise BadInput(
                    f"{name} cannot observe {shorten(str(part), 80)}.\n"
                    "Turn it into an array of one size, with a wrapper in env.wrappers."
                )
        if isinstance(action_space, spaces.Box) and not action_space.is_bounded():
            raise BadInput(
                f"{name} cannot act in {shorten(str(action_space), 80)}, which has no bounds.\n"
                "Give the actions finite bounds, or use agent=code."
            )
        able = [n for n, kinds in _ACTIONS.items() if isinstance(action_space, kinds)]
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
                fix = _INSTEAD.get(key) or suggest(key, known)
                raise BadInput(f"{key} is not an argument to give {self.algorithm}. {fix}")
        for key in filter(self.kwargs.get, ("verbose", "tensorboard_log")):
            raise BadInput(
                f"agent.kwargs.{key} would do nothing: curves go to MLflow.\nLeave it out."
            )
        if steps < (fewest := self.n_envs * self.settings.get("train_freq", 2)):
            raise BadInput(
                f"training.steps={steps} is less than one rollout of agent.n_envs={self.n_envs}.\n"
                f"Use {fewest} or more."
            )
        try:
            self.model([env], steps, seed=0)
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise BadInput(
                f"{self.algorithm} cannot be built: {shorten(str(error), 300)}\n"
                "Check agent.kwargs and agent.device."
            ) from None

    def train(self, plan: Plan, reward: Reward, loop: Loop) -> tuple[TrainResult, "Greedy"]:
        world = plan.parts.training
        with closed(world.make()) as practice:
            wrapper = TrainingRewardWrapper(
                followed(practice, reward, world), reward, final_signals(world), plan.report
            )
            with self.copies(plan, wrapper) as envs:
                policy = self.greedy(self.model(envs, plan.steps, plan.agent_seed), wrapper)
                logs = _record_logs(policy.model)
                try:
                    self.learn(policy.model, plan.steps)
                except Cancelled:
                    raise Cancelled(_logged(logs, wrapper, world.signals)) from None
                policy.model.logger.dump(policy.model.num_timesteps)  # PPO's last update
        if plan.model_file:
            policy.save(plan.model_file)
        return wrapper.result()._replace(logged=_logged(logs, wrapper, world.signals)), policy

    @contextmanager
    def copies(
        self, plan: Plan, first: TrainingRewardWrapper
    ) -> Iterator[list[TrainingRewardWrapper]]:
        """All `n_envs`. Each has its own rewards, which may remember the episode so far."""
        world, envs = plan.parts.training, [first]
        with ExitStack() as stack:
            for _ in range(self.n_envs - 1):
                env = stack.enter_context(closed(world.make()))
                reward = stack.enter_context(closed(plan.parts.rewards.make()))
                envs.append(first.copy_with(followed(env, reward, world), reward))
            yield envs

    def model(self, envs: Sequence[Env], steps: int, seed: int) -> Any:
        """An untrained model, whose rollouts fit within `steps`."""
        import torch
        from stable_baselines3.common.logger import Logger
        from stable_baselines3.common.monitor import Monitor
        from stable_baselines3.common.noise import NormalActionNoise
        from stable_baselines3.common.vec_env import DummyVecEnv

        torch.set_num_threads(self.threads)
        space = envs[0].observation_space
        cnn = self._policy(space) == "CnnPolicy"
        env = DummyVecEnv([partial(Monitor, sb3_spaces.adapted(each, cnn)) for each in envs])
        env = normalized(env, self.normalize_observations, self.normalize_rewards, self.discount)
        given: dict[str, Any] = {**self.kwargs, **self.settings, "policy": self._policy(space)}
        given["policy_kwargs"] = self._network(given.get("policy_kwargs", {}))
        if cnn and not sb3_spaces.has_pixels(space):
            given["policy_kwargs"].setdefault("normalize_images", False)
        if self.algorithm == "PPO":
            given["n_steps"] = min(given.get("n_steps", steps), steps // self.n_envs)
        elif cnn:
            given.setdefault("buffer_size", _IMAGES_STORED)
        if deviation := given.pop("action_noise", None):
            shape = env.action_space.shape
            given["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, deviation))
        with warnings.catch_warnings(action="ignore"):  # advice on batch sizes, once a trial
            model = self._kind(env=env, gamma=self.discount, seed=seed, device=self.device, **given)
        model.set_logger(Logger(None, []))  # the default one leaves a temporary folder behind
        return model

    def greedy(self, model: Any, env: Env) -> "Greedy":
        """The model as a policy in the environment's own spaces."""
        cnn = self._policy(env.observation_space) == "CnnPolicy"
        seen = sb3_spaces.observations(env.observation_space, cnn)
        return Greedy(model, seen.convert, sb3_spaces.actions(env.action_space).convert)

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
        rollout *= model.n_envs
        model.learn(steps - steps % rollout, WholeRun(), reset_num_timesteps=False)

    def _policy(self, space: Any) -> str:
        nested = isinstance(space, spaces.Dict | spaces.Tuple)
        chosen: str = self.kwargs.get("policy", self.policy)
        if chosen == "CnnPolicy" and not sb3_spaces.is_image(space):
            side = sb3_spaces.SMALLEST_IMAGE
            raise BadValue(
                f"CnnPolicy needs an image of {side} by {side} or more, and not "
                f"{shorten(str(space), 80)}.\nUse agent.policy=auto."
            )
        if chosen == "auto" or (nested and chosen == "MlpPolicy"):
            plain = "CnnPolicy" if sb3_spaces.is_image(space) else "MlpPolicy"
            return "MultiInputPolicy" if nested else plain
        return chosen

    def _network(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`policy_kwargs`, with torch's classes in place of their names."""
        import torch

        network = {"net_arch": [self.first_layer, self.second_layer], **given}
        if self.activation:
            network["activation_fn"] = self.activation
        for key, module in (
            ("activation_fn", torch.nn.modules.activation),
            ("optimizer_class", torch.optim),
        ):
            if isinstance(name := network.get(key), str):
                network[key] = _class_named(name, module)
        return network

    @property
    def _kind(self) -> Any:
        if self.algorithm == "TD3_BC":
            return importlib.import_module("llmrl.agents.td3_bc").TD3BC
        return getattr(importlib.import_module("stable_baselines3"), self.algorithm)


def has_net_arch(agent: Mapping[str, Any]) -> bool:
    network = (
        kwargs.get("policy_kwargs") if isinstance(kwargs := agent.get("kwargs"), Mapping) else None
    )
    return isinstance(network, Mapping) and "net_arch" in network


def _class_named(name: str, module: Any) -> Any:
    """`leaky_relu`, `LeakyReLU` and `nn.LeakyReLU` are one."""
    classes = {key.lower(): getattr(module, key) for key in module.__all__}
    classes = {key: kind for key, kind in classes.items() if isinstance(kind, type)}
    if (key := name.rpartition(".")[2].replace("_", "").lower()) not in classes:
        raise BadValue(f"{shorten(name, 40)} is not in {module.__name__}. {suggest(key, classes)}")
    return classes[key]


def _record_logs(model: Any) -> Mapping[str, Points]:
    """Each series that the model will log, filled in as it learns."""
    from stable_baselines3.common.logger import KVWriter, Logger

    logs = defaultdict[str, list[tuple[float | None, float]]](list)

    class Recorder(KVWriter):  # type: ignore[misc]
        def write(self, values: Mapping[str, Any], excluded: object, step: int = 0) -> None:
            for name, value in values.items():
                if isinstance(value, int | float | np.number):
                    logs[name].append((step, float(value)))

    model.set_logger(Logger(None, [Recorder()]))
    return logs


def _logged(
    logs: Mapping[str, Points], wrapper: TrainingRewardWrapper, signals: Collection[str]
) -> Series:
    """The model's own figures of episodes lag by a hundred of them, so `wrapper` gives those."""
    found = {name: points for name, points in logs.items() if not name.startswith("rollout/ep_")}
    episodes = wrapper.episodes
    ends = list(zip(accumulate(each.length for each in episodes), episodes, strict=True))
    found["episode_length"] = [(step, episode.length) for step, episode in ends]
    if "goal" in signals:
        found["success_rate"] = [(step, episode.success) for step, episode in ends]
    return summarized(found)


@dataclass(frozen=True)
class Greedy:
    """A model's likeliest action. `observed` and `acted` convert to its spaces and from them."""

    model: Any
    observed: Callable[[Any], Any]
    acted: Callable[[Any], Any]

    def reset(self) -> None:
        pass

    def act(self, observation: Any) -> Any:
        space, observation = self.model.action_space, self.observed(observation)
        if normalizer := self.model.get_vec_normalize_env():
            observation = normalizer.normalize_obs(observation)  # which leaves its statistics alone
        action = self.model.predict(observation, deterministic=True)[0]
        if isinstance(space, spaces.Discrete):
            return self.acted(int(action))
        if isinstance(space, spaces.Box):
            if not np.isfinite(action).all():
                raise TrialError("not_finite", "The network's output is NaN or infinite.")
            action = np.clip(action, space.low, space.high)  # unscaling can round past a bound
        return self.acted(action.astype(space.dtype))

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            with draft.open("wb") as file:
                self.model.save(file)
            add_statistics(self.model, draft)
