"""Train a MountainCar policy with PPO."""

import argparse
import json
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from env import make_env
from torch import nn

NUM_ENVS, HORIZON, MINIBATCH, GAE_LAMBDA = 32, 32, 512, 0.9
OBS_CENTER = np.array([-0.5, 0.0], np.float32)
OBS_SCALE = np.array([0.5, 0.02], np.float32)


def scaled(obs: np.ndarray) -> torch.Tensor:
    return torch.as_tensor((obs - OBS_CENTER) / OBS_SCALE, dtype=torch.float32)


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


def train(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    envs = gym.vector.SyncVectorEnv(
        [make_env] * NUM_ENVS, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    obs_dim, num_actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    actor, critic = mlp(obs_dim, num_actions, 0.01), mlp(obs_dim, 1, 1.0)
    optimizer = Adam(nn.ModuleList([actor, critic]), args.lr)
    obs = scaled(envs.reset(seed=args.seed * NUM_ENVS)[0])
    running, recent = np.zeros(NUM_ENVS), deque(maxlen=64)
    updates = max(1, args.steps // (NUM_ENVS * HORIZON))

    for update in range(1, updates + 1):
        optimizer.lr = args.lr * (1 - (update - 1) / updates)
        rollout = []
        with torch.no_grad():
            for _ in range(HORIZON):
                action = torch.multinomial(actor(obs).softmax(-1), 1)
                next_obs, reward, terminated, truncated, info = envs.step(action[:, 0].tolist())
                done, successor = terminated | truncated, next_obs.copy()
                running += reward
                for i in np.flatnonzero(done):
                    successor[i] = info["final_obs"][i]
                    recent.append(running[i])
                    running[i] = 0.0
                outcome = torch.tensor(
                    np.stack([reward, terminated, done], -1), dtype=torch.float32
                )
                rollout.append((obs, action, scaled(successor), *outcome.T))
                obs = scaled(next_obs)
            states, actions, successors, rewards, terminals, dones = map(
                torch.stack, zip(*rollout, strict=True)
            )
            values = critic(states)[..., 0]
            adv = rewards + args.gamma * (1 - terminals) * critic(successors)[..., 0] - values
            for t in reversed(range(HORIZON - 1)):
                adv[t] += args.gamma * GAE_LAMBDA * (1 - dones[t]) * adv[t + 1]
            states, actions, targets = (
                states.flatten(0, 1),
                actions.flatten(0, 1),
                (adv + values).flatten(),
            )
            adv = ((adv - adv.mean()) / (adv.std() + 1e-8)).flatten()
            old_logp = actor(states).log_softmax(-1).gather(1, actions)[:, 0]

        for _ in range(args.epochs):
            for idx in torch.randperm(len(states)).split(MINIBATCH):
                logp = actor(states[idx]).log_softmax(-1)
                ratio = (logp.gather(1, actions[idx])[:, 0] - old_logp[idx]).exp()
                clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
                policy_loss = -torch.min(ratio * adv[idx], clipped * adv[idx]).mean()
                value_loss = (critic(states[idx])[:, 0] - targets[idx]).square().mean()
                entropy = -(logp.exp() * logp).sum(-1).mean()
                (policy_loss + 0.5 * value_loss - args.ent_coef * entropy).backward()
                optimizer.step()

        if recent and (update % 4 == 0 or update == updates):
            stats = {
                "entropy": entropy,
                "kl": (ratio - 1 - ratio.log()).mean(),
                "value_loss": value_loss,
            }
            line = {"step": update * NUM_ENVS * HORIZON, "return": round(float(np.mean(recent)), 3)}
            print(json.dumps(line | {k: round(v.item(), 5) for k, v in stats.items()}), flush=True)

    args.out.mkdir(parents=True, exist_ok=True)
    weights = {name: tensor.numpy() for name, tensor in actor.state_dict().items()}
    np.savez(args.out / "model.npz", obs_center=OBS_CENTER, obs_scale=OBS_SCALE, **weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/latest"), help="folder for model.npz"
    )
    parser.add_argument("--steps", type=int, default=20_480, help="environment steps in all")
    parser.add_argument("--lr", type=float, default=1e-2, help="Adam learning rate")
    parser.add_argument("--gamma", type=float, default=0.98, help="discount factor")
    parser.add_argument("--clip", type=float, default=0.2, help="PPO clip range")
    parser.add_argument("--ent-coef", type=float, default=0.01, help="weight of the entropy bonus")
    parser.add_argument("--epochs", type=int, default=4, help="passes over each rollout")
    train(parser.parse_args())
