"""TD3 with a behaviour-cloning term (Fujimoto and Gu, 2021). Importing this imports torch."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.utils import polyak_update
from torch.nn.functional import mse_loss, smooth_l1_loss

_CLONING_RATE = 0.003  # at first; it then falls to 0
_SMALL_ERROR = 0.1  # of an action from -1 to 1
_SMALLEST_VALUE = 1e-6


class Magnified(BaseFeaturesExtractor):  # type: ignore[misc]
    """Each number, and its closeness to 0: a near obstacle is a tiny share of a laser's range."""

    def __init__(self, observation_space: spaces.Space[Any], magnify: float) -> None:
        super().__init__(observation_space, 2 * spaces.flatdim(observation_space))
        self._magnify = magnify

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        flat = observations.flatten(1)
        return torch.cat([flat, torch.exp(-self._magnify * flat.abs())], dim=1)


class TD3BC(TD3):  # type: ignore[misc]
    """The actor's loss is -mean(Q) / mean|Q| + imitation * (its action - the stored action)^2.

    So `imitation` is 1 over the paper's alpha, and 0 leaves TD3. `learning_rate` is the critics'.
    """

    def __init__(
        self,
        policy: Any,
        env: Any,
        imitation: float = 0.4,
        actor_rate: float = 0.0001,
        magnify: float = 0.0,
        policy_kwargs: dict[str, Any] | None = None,
        **others: Any,
    ) -> None:
        self.imitation, self.actor_rate, self.magnify = imitation, actor_rate, magnify
        chosen: dict[str, Any] = {"optimizer_kwargs": {"fused": True}}
        if magnify and policy == "MlpPolicy":
            chosen["features_extractor_class"] = Magnified
            chosen["features_extractor_kwargs"] = {"magnify": magnify}
        super().__init__(policy, env, policy_kwargs={**chosen, **(policy_kwargs or {})}, **others)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._update(gradient_steps, batch_size, move_actor=True)

    def train_critics(self, updates: int) -> None:
        """Learn what the actor is worth as it stands, so that its first moves are not blind."""
        self._update(updates, self.batch_size, move_actor=False)

    def clone(self, observations: Any, actions: Any, updates: int, rng: Any) -> None:
        """Fit the actor to `actions`, which are scaled from -1 to 1 as in the replay buffer."""
        seen, wanted = (torch.as_tensor(a, device=self.device) for a in (observations, actions))
        optimizer = torch.optim.Adam(self.actor.parameters(), fused=True)
        for update in range(updates):
            _set_rate(optimizer, _CLONING_RATE * (1 + math.cos(math.pi * update / updates)) / 2)
            rows = torch.as_tensor(rng.integers(len(seen), size=self.batch_size))
            # Where left and right are both good, a squared error would choose straight on.
            loss = smooth_l1_loss(self.actor(seen[rows]), wanted[rows], beta=_SMALL_ERROR)
            _descend(optimizer, loss)
        self.actor_target.load_state_dict(self.actor.state_dict())

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """TD3's action. For a single observation, numpy finds it in a fifth of torch's time."""
        if not self._layers or np.size(observation) != self.observation_space.shape[0]:
            return super().predict(observation, state, episode_start, deterministic)  # type: ignore[no-any-return]
        hidden = np.asarray(observation, np.float32)
        if self.magnify:
            hidden = np.concatenate([hidden, np.exp(-self.magnify * np.abs(hidden))], axis=-1)
        for weights, biases in self._layers[:-1]:
            hidden = np.maximum(hidden @ weights + biases, 0)
        weights, biases = self._layers[-1]
        return self.policy.unscale_action(np.tanh(hidden @ weights + biases)), state

    def _setup_model(self) -> None:
        super()._setup_model()
        plain = (
            self.device.type == "cpu"
            and isinstance(self.observation_space, spaces.Box)
            and len(self.observation_space.shape) == len(self.action_space.shape) == 1
            and self.policy.activation_fn is torch.nn.ReLU
            and self.policy.features_extractor_class
            is (Magnified if self.magnify else FlattenExtractor)
        )
        # Views of the actor's own memory, so they follow its updates.
        self._layers = [
            (layer.weight.detach().numpy().T, layer.bias.detach().numpy())
            for layer in self.actor.mu
            if plain and isinstance(layer, torch.nn.Linear)
        ]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_layers"]

    def _update(self, updates: int, batch_size: int, move_actor: bool) -> None:
        assert self.replay_buffer is not None
        _set_rate(self.actor.optimizer, self.actor_rate)
        _set_rate(self.critic.optimizer, self.lr_schedule(self._current_progress_remaining))
        for _ in range(updates):
            self._n_updates += 1
            batch = self.replay_buffer.sample(batch_size, self._vec_normalize_env)
            _descend(self.critic.optimizer, self._critic_loss(batch))
            if self._n_updates % self.policy_delay:
                continue
            polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)
            if move_actor:
                _descend(self.actor.optimizer, self._actor_loss(batch))
                polyak_update(self.actor.parameters(), self.actor_target.parameters(), self.tau)

    def _critic_loss(self, batch: Any) -> torch.Tensor:
        with torch.no_grad():
            noise = torch.randn_like(batch.actions) * self.target_policy_noise
            noise = noise.clamp(-self.target_noise_clip, self.target_noise_clip)
            following = (self.actor_target(batch.next_observations) + noise).clamp(-1, 1)
            values = torch.cat(self.critic_target(batch.next_observations, following), dim=1)
            discount = self.gamma if batch.discounts is None else batch.discounts
            target = batch.rewards + (1 - batch.dones) * discount * values.amin(1, keepdim=True)
        guesses = self.critic(batch.observations, batch.actions)
        return torch.stack([mse_loss(guess, target) for guess in guesses]).sum()

    def _actor_loss(self, batch: Any) -> torch.Tensor:
        actions = self.actor(batch.observations)
        values = self.critic.q1_forward(batch.observations, actions)
        size = values.detach().abs().mean().clamp(min=_SMALLEST_VALUE)
        return -values.mean() / size + self.imitation * mse_loss(actions, batch.actions)


def _set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    # Naming the inputs spares the critic's gradients in the actor's update.
    torch.autograd.backward(loss, inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
