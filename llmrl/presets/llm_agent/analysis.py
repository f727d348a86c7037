"""`llmrl analyze`: what each player earned, which actions it chose, and where it went."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.text import count
from llmrl.presets.llm_agent.heatmaps import Groups, action_shares, save_actions, save_visits
from llmrl.presets.llm_agent.trajectories import Trajectory, read_trajectories
from llmrl.report.console.printing import say, table_lines, writing_to
from llmrl.report.formatting import figure

MAX_NAMES, MAX_ACTIONS = 20, 100

_KEY = """\
Reward is the mean of the runs' totals. Entropy is 1 for an even spread of actions, and 0 for a
single one. Repeats are the steps that take the last step's action again."""


def analyze(path: Path, out: Path, dims: tuple[int, int] = (0, 1)) -> None:
    """Print the statistics, and write two heatmaps in `out`, named after the file."""
    runs = read_trajectories(path)
    counted = [run for run in runs if run.whole] or runs
    groups, actions = _grouped(counted)
    if max(dims) >= max(2, *(run.states.shape[1] for run in runs)):
        raise BadInput(f"--dims {max(dims)}: no state has so many numbers.\nThey count from 0.")
    for env, players in groups.items():
        heads = [env, "runs", "steps", "reward", "a step", "entropy", "repeats", "actions"]
        rows = [[f"  {name}", *_row(own, actions[env])] for name, own in players.items()]
        say("\n".join(table_lines(heads, rows, left=(0, 7))) + "\n")
    say(_KEY)
    if cut := len(runs) - len(counted):
        say(f"Left out: {count(cut, 'run')} that a cap cut short.")
    if fallbacks := sum(run.fallbacks for run in counted):
        say(f"These include {count(fallbacks, 'action')} that the fallback took for a model.")
    files = [out / f"{path.stem}_{name}.png" for name in ("action_dist", "state_visits")]
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        save_actions(groups, actions, files[0])
        save_visits(groups, dims, files[1])
    say("\n" + "\n".join(map(str, files)))


def _grouped(runs: Sequence[Trajectory]) -> tuple[Groups, Mapping[str, list[int]]]:
    """Runs by environment and player, and each environment's actions."""
    groups: dict[str, dict[str, list[Trajectory]]] = {}
    actions: dict[str, set[int]] = {}
    for run in runs:
        groups.setdefault(run.env, {}).setdefault(run.model, []).append(run)
        actions.setdefault(run.env, set()).update(run.available_actions, run.actions.tolist())
    for what, found, most in (
        ("environments", len(groups), MAX_NAMES),
        ("players", len({run.model for run in runs}), MAX_NAMES),
        ("actions in one environment", max(map(len, actions.values())), MAX_ACTIONS),
    ):
        if found > most:
            raise BadInput(
                f"The file has {found:,} {what}, and a picture holds {most}.\nAnalyze a part of it."
            )
    return groups, {env: sorted(found) for env, found in actions.items()}


def _row(runs: Sequence[Trajectory], actions: Sequence[int]) -> list[str]:
    steps, totals = sum(len(run.actions) for run in runs), [run.rewards.sum() for run in runs]
    shares = action_shares(runs, actions)
    used = shares[shares > 0]
    entropy = float(used @ np.log(1 / used)) / np.log(max(len(actions), 2))
    repeats = sum(int((np.diff(run.actions) == 0).sum()) for run in runs)
    return [
        str(len(runs)),
        f"{steps:,}",
        figure(fmean(totals)),
        figure(sum(totals) / steps),
        f"{entropy:.2f}",
        f"{repeats / max(steps - len(runs), 1):.0%}",
        "  ".join(f"{action}:{share:4.0%}" for action, share in zip(actions, shares, strict=True)),
    ]
