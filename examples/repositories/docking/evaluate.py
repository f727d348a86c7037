"""Report the share of episodes in which a saved policy docks."""

import argparse
import json

import numpy as np
from env import DockingEnv

EPISODES = 50


def logits(weights: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    for layer in (0, 2):
        x = np.tanh(x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"])
    return x @ weights["4.weight"].T + weights["4.bias"]


def evaluate(weights: dict[str, np.ndarray], seed: int) -> dict[str, float]:
    env, rng, docked = DockingEnv(), np.random.default_rng(seed), 0
    for _ in range(EPISODES):
        obs, info = env.reset(seed=int(rng.integers(2**31)))
        terminated = truncated = False
        while not (terminated or truncated):
            obs, _, terminated, truncated, info = env.step(int(logits(weights, obs).argmax()))
        docked += info.get("docked", False)
    return {"score": docked / EPISODES, "episodes": EPISODES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="path to model.npz")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(json.dumps(evaluate(dict(np.load(args.model, allow_pickle=False)), args.seed)))
