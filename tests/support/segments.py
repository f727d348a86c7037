"""Small studies in segments."""

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve

GRID = [
    "experiment=online_shaping",
    "env=gridworld_small",
    "agent=q_learning",
    "rewards=weighted",
    "agent.replay=2",
    "training.steps=600",
    "training.eval_episodes=20",
]
ROBOT = [
    "experiment=online_shaping",
    "agent.first_layer=16",
    "agent.second_layer=16",
    "agent.batch_size=16",
    "env.step_limit=40",
    "training.steps=160",
    "training.eval_episodes=2",
]
FEW_DEMONSTRATIONS = [
    f"warm_start.{name}={size}"
    for name, size in {"steps": 300, "updates": 20, "kept": 200, "critic_updates": 10}.items()
]


def spec_of(*overrides):
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, ["proposer=random", *overrides]))
