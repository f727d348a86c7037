"""Report the share of MountainCar-v0 episodes in which a saved policy reaches the flag."""

import argparse
import json

import gymnasium as gym
import numpy as np

EPISODES = 20


def logits(weights: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    x = (x - weights["obs_center"]) / weights["obs_scale"]
    for layer in (0, 2):
        x = np.tanh(x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"])
    return x @ weights["4.weight"].T + weights["4.bias"]


def evaluate(weights: dict[str, np.ndarray], seed: int) -> dict[str, float]:
    env, rng = gym.make("MountainCar-v0"), np.random.default_rng(seed)
    successes, total = 0, 0.0
    for _ in range(EPISODES):
        obs, _ = env.reset(seed=int(rng.integers(2**31)))
        terminated = truncated = False
        while not (terminated or truncated):
            action = (
                logits(weights, obs) + rng.gumbel(size=3)
            ).argmax()  # a sample from the policy
            obs, reward, terminated, truncated, _ = env.step(int(action))
            total += float(reward)
        successes += terminated
    return {"score": successes / EPISODES, "mean_return": total / EPISODES, "episodes": EPISODES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="path to model.npz")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(json.dumps(evaluate(dict(np.load(args.model, allow_pickle=False)), args.seed)))
