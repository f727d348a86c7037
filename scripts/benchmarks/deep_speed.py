"""A deep agent's trial against bare Stable-Baselines3, on CartPole.

Both sides make the environment and the model, and train to the same weights on one thread. The
trial also plays one evaluation episode and works out its metrics. They take turns and are timed in
CPU seconds.

Usage: python scripts/benchmarks/deep_speed.py
"""

import statistics
import sys
import time

import gymnasium
import stable_baselines3

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.trials import Trial
from llmrl.trainers.trial import plan_trial, run_trial

TARGET = 0.95
ROUNDS = 5
STEPS = 6144


def share_of_bare_speed(name: str) -> float:
    settings = [f"agent={name.lower()}", f"training.steps={STEPS}", "training.eval_episodes=1"]
    with hydra_app() as hydra:
        spec = resolve(*compose(hydra.config_loader, ["env=cartpole", "proposer=none", *settings]))
    shares = []
    for seed in range(ROUNDS):
        trial, start = Trial(spec.baseline, seed), time.process_time()
        run_trial(spec.setup, trial)
        middle = time.process_time()
        kind, own_seed = getattr(stable_baselines3, name), plan_trial(spec.setup, trial).agent_seed
        kind("MlpPolicy", gymnasium.make("CartPole-v1"), seed=own_seed).learn(STEPS)
        shares.append((time.process_time() - middle) / (middle - start))
    print(f"{name}: {statistics.median(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})")
    return statistics.median(shares)


if __name__ == "__main__":
    print(f"A trial's share of bare speed. The target is {TARGET:.0%}.")
    sys.exit(min(map(share_of_bare_speed, ("PPO", "DQN"))) < TARGET)
