"""Optuna's TPE around a plain Gymnasium Q-learning loop, on llmrl's default grid.

    python optuna_grid.py VARIANTS SEEDS

It prints the best variant's settings as JSON. They have the ranges of llmrl's knobs.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import optuna
import yaml

from llmrl.core.knobs import Knob
from llmrl.runtime.components import build

NAMES = ("learning_rate", "discount", "epsilon_start", "epsilon_end", "epsilon_decay")
EVAL_EPISODES = 100
CONF = Path(__file__).parents[3] / "conf"


def train(env: Any, settings: dict[str, float], episodes: int, seed: int) -> tuple[float, int]:
    """Q-learning as a tutorial writes it. Returns the trained policy's score, and the steps."""
    rate, discount, epsilon, floor, decay = (settings[name] for name in NAMES)
    rng = np.random.default_rng(seed)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    env.reset(seed=seed + 1)
    score, steps = 0.0, 0
    for episode in range(episodes + EVAL_EPISODES):
        learning = episode < episodes
        state, _ = env.reset()
        done = False
        while not done:
            if not learning:
                action = np.argmax(q[state])
            elif rng.random() < epsilon:
                action = rng.integers(q.shape[1])
            else:
                best = np.flatnonzero(q[state] == q[state].max())
                action = best[0] if len(best) == 1 else best[rng.integers(len(best))]
            result, reward, terminated, truncated, _ = env.step(int(action))
            if learning:
                target = reward if terminated else reward + discount * q[result].max()
                q[state, action] += rate * (target - q[state, action])
            else:
                score += reward / EVAL_EPISODES
            state, done = result, terminated or truncated
            steps += 1
        epsilon = max(epsilon * decay, floor)
    return score, steps


def shipped(name: str) -> Any:
    return yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8"))


def search(
    score: Callable[[dict[str, float], int], float], variants: int, seeds: int, master: int = 0
) -> dict[str, Any]:
    """The settings with the best mean `score`. No two variants share a seed."""
    ranges = shipped("agent/q_learning")["knobs"]
    knobs = {name: Knob(name, **ranges[name]) for name in NAMES}

    def settings(places: dict[str, float]) -> dict[str, Any]:
        return {name: knobs[name].from_unit(place) for name, place in places.items()}

    def objective(trial: optuna.Trial) -> float:
        chosen = settings({name: trial.suggest_float(name, 0, 1) for name in NAMES})
        first = (master * variants + trial.number) * seeds
        return fmean(score(chosen, seed) for seed in range(first, first + seeds))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=master)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective, n_trials=variants)
    return settings(study.best_params)


def main(variants: int, seeds: int) -> None:
    grid = shipped("env/gridworld")
    del grid["env"]["knobs"]
    env, episodes = build(grid["env"]).world().make(), grid["training"]["episodes"]
    best = search(lambda settings, seed: train(env, settings, episodes, seed)[0], variants, seeds)
    print(json.dumps(best))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
