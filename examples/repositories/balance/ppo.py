"""Networks, advantage estimation and the PPO update."""

import torch
from torch import Tensor, nn

GAE_LAMBDA = 0.95
MINIBATCH = 512


def mlp(inputs: int, outputs: int, gain: float) -> nn.Sequential:
    net = nn.Sequential(
        nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, outputs)
    )
    for layer, layer_gain in zip(net[::2], (2**0.5, 2**0.5, gain), strict=True):
        nn.init.orthogonal_(layer.weight, layer_gain)
        nn.init.zeros_(layer.bias)
    return net


class Adam:
    """Plain Adam; starts up much faster than torch.optim."""

    def __init__(self, net: nn.Module, lr: float) -> None:
        self.lr, self.t = lr, 0
        self.state = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in net.parameters()]

    @torch.no_grad()
    def step(self) -> None:
        self.t += 1
        for p, m, v in self.state:
            m.lerp_(p.grad, 0.1)
            v.lerp_(p.grad.square(), 0.001)
            p.addcdiv_(
                m, (v / (1 - 0.999**self.t)).sqrt() + 1e-8, value=-self.lr / (1 - 0.9**self.t)
            )
            p.grad = None


def advantages(
    rewards: Tensor, values: Tensor, terminated: Tensor, done: Tensor, gamma: float
) -> Tensor:
    """Generalised advantage estimates, shaped (time, env); `values` has one more row."""
    result, carry = torch.zeros_like(rewards), torch.zeros_like(rewards[0])
    for t in reversed(range(len(rewards))):
        delta = rewards[t] + gamma * values[t + 1] * ~terminated[t] - values[t]
        carry = delta + gamma * GAE_LAMBDA * ~done[t] * carry
        result[t] = carry
    return result


class Agent(nn.Module):
    def __init__(
        self, obs_dim: int, num_actions: int, lr: float, clip: float, ent_coef: float
    ) -> None:
        super().__init__()
        self.actor, self.critic = mlp(obs_dim, num_actions, 0.01), mlp(obs_dim, 1, 1.0)
        self.optimizer = Adam(self, lr)
        self.clip, self.ent_coef = clip, ent_coef

    @torch.no_grad()
    def act(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Sample actions, and return them with their log-probabilities."""
        logp = self.actor(obs).log_softmax(-1)
        action = torch.multinomial(logp.exp(), 1)
        return action.squeeze(-1), logp.gather(-1, action).squeeze(-1)

    @torch.no_grad()
    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs).squeeze(-1)

    def learn(
        self, obs: Tensor, actions: Tensor, old_logp: Tensor, adv: Tensor, epochs: int
    ) -> dict[str, float]:
        """Update on a flat batch, and return the last minibatch's diagnostics."""
        targets = adv + self.value(obs)
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        for _ in range(epochs):
            for idx in torch.randperm(len(obs)).tensor_split(max(1, round(len(obs) / MINIBATCH))):
                logp = self.actor(obs[idx]).log_softmax(-1)
                log_ratio = logp.gather(-1, actions[idx, None]).squeeze(-1) - old_logp[idx]
                ratio = log_ratio.exp()
                clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
                policy_loss = -torch.min(ratio * adv[idx], clipped * adv[idx]).mean()
                value_loss = (self.critic(obs[idx]).squeeze(-1) - targets[idx]).square().mean()
                entropy = -(logp.exp() * logp).sum(-1).mean()
                (policy_loss + 0.5 * value_loss - self.ent_coef * entropy).backward()
                self.optimizer.step()
        stats = {"entropy": entropy, "kl": (ratio - 1 - log_ratio).mean(), "value_loss": value_loss}
        return {name: round(value.item(), 5) for name, value in stats.items()}
