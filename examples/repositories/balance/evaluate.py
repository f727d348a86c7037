"""Report the mean CartPole-v1 return of a saved policy."""

import argparse
import json

import gymnasium as gym
import numpy as np

EPISODES = 32


def logits(weights: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    for layer in (0, 2):
        x = np.tanh(x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"])
    return x @ weights["4.weight"].T + weights["4.bias"]


def evaluate(weights: dict[str, np.ndarray], seed: int) -> dict[str, float]:
    envs = gym.make_vec("CartPole-v1", num_envs=EPISODES)
    obs, _ = envs.reset(seed=seed)
    returns, playing = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while playing.any():
        obs, reward, terminated, truncated, _ = envs.step(logits(weights, obs).argmax(-1))
        returns += reward * playing
        playing &= ~(terminated | truncated)
    return {"score": float(returns.mean()), "episodes": EPISODES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="path to model.npz")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(json.dumps(evaluate(dict(np.load(args.model, allow_pickle=False)), args.seed)))
