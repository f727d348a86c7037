"""Train A2C on CartPole with Stable-Baselines3. This script knows nothing of llmrl."""

import argparse

import gymnasium
from stable_baselines3 import A2C
from stable_baselines3.common.monitor import Monitor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.0001)
parser.add_argument("--gamma", type=float, default=0.9)
parser.add_argument("--timesteps", type=int, default=5000)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

env = Monitor(gymnasium.make("CartPole-v1"), "monitor.csv")
model = A2C(
    "MlpPolicy", env, learning_rate=options.lr, gamma=options.gamma, n_steps=32, seed=options.seed
)
model.learn(options.timesteps)
model.save("model")
print(f"Trained for {len(env.get_episode_rewards())} episodes.")
