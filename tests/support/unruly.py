"""The settings of agents/unruly.py, which has a folder to itself so that its snapshot is small."""

from pathlib import Path

_HERE = Path(__file__).parent
OVERRIDES = [
    f"hydra.searchpath=['file://{_HERE / 'conf'}']",
    "agent=unruly",
    f"agent.type='{_HERE / 'agents/unruly.py'}:Unruly'",
    "env=gridworld_small",
    "training.episodes=40",
    "training.eval_episodes=10",
]
