"""Train a CartPole policy with PPO."""

import argparse
import json
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from ppo import Agent, advantages

NUM_ENVS, HORIZON, REWARD_SCALE = 64, 32, 0.1


def train(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    envs = gym.make_vec("CartPole-v1", num_envs=NUM_ENVS)
    obs_dim, num_actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    agent = Agent(obs_dim, num_actions, args.lr, args.clip, args.ent_coef)
    obs, _ = envs.reset(seed=args.seed)
    done, running, recent = np.zeros(NUM_ENVS, bool), np.zeros(NUM_ENVS), deque(maxlen=64)
    updates = max(1, args.steps // (NUM_ENVS * HORIZON))

    for update in range(1, updates + 1):
        agent.optimizer.lr = args.lr * (1 - (update - 1) / updates)
        rollout = []
        for _ in range(HORIZON):
            live = ~done  # the step after an episode's end only resets that environment
            action, logp = agent.act(torch.tensor(obs))
            obs, reward, terminated, truncated, _ = envs.step(action.numpy())
            done = terminated | truncated
            rollout.append((obs, action.numpy(), logp.numpy(), reward, terminated, done, live))
            running += reward
            recent.extend(running[done])
            running[done] = 0.0

        columns = (torch.tensor(np.stack(column)) for column in zip(*rollout, strict=True))
        states, actions, logps, rewards, terminals, dones, keep = columns
        values = agent.value(torch.cat([states, torch.tensor(obs)[None]]))
        adv = advantages(REWARD_SCALE * rewards, values, terminals, dones, args.gamma)
        stats = agent.learn(states[keep], actions[keep], logps[keep], adv[keep], args.epochs)

        if recent and (update % 4 == 0 or update == updates):
            line = {"step": update * NUM_ENVS * HORIZON, "return": round(float(np.mean(recent)), 2)}
            print(json.dumps(line | stats), flush=True)

    args.out.mkdir(parents=True, exist_ok=True)
    np.savez(args.out / "model.npz", **{k: v.numpy() for k, v in agent.actor.state_dict().items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/latest"), help="folder for model.npz"
    )
    parser.add_argument("--steps", type=int, default=40_960, help="environment steps in all")
    parser.add_argument("--lr", type=float, default=1e-2, help="Adam learning rate")
    parser.add_argument("--gamma", type=float, default=0.97, help="discount factor")
    parser.add_argument("--clip", type=float, default=0.2, help="PPO clip range")
    parser.add_argument("--ent-coef", type=float, default=0.01, help="weight of the entropy bonus")
    parser.add_argument("--epochs", type=int, default=4, help="passes over each rollout")
    train(parser.parse_args())
