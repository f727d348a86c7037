"""What earlier runs gain or cost the race, on the deep-RL trainings that ARLBench recorded.

    python scripts/benchmarks/earlier_runs.py FOLDER [--budget 20] [--repeats 10] [--first-seed N]

FOLDER is that of arlbench.py. A history is 30 random configurations of the task, on one seed each:
  same      with their final returns
  short     with their returns at 30% of training
  shuffled  with each other's returns, so that it says nothing
  reversed  with the worst as the best
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from arlbench_llmrl import study, task_spec
from arlbench_tasks import Task, load_tasks

from llmrl.core.earlier import EarlierRun, EarlierRuns

KINDS = ("none", "same", "short", "shuffled", "reversed")
RUNS = 30
REPORTING_SEED = 1_000_000  # the method was developed on lower seeds


def history(task: Task, kind: str, seed: int) -> tuple[EarlierRuns, ...]:
    rng = np.random.default_rng(seed)
    configurations, seeds, _ = task.returns.shape
    rows = rng.choice(configurations, RUNS, replace=False)
    scores = task.returns[rows, rng.integers(seeds, size=RUNS), 2 if kind == "short" else -1]
    scores = {"shuffled": rng.permutation(scores), "reversed": -scores}.get(kind, scores)
    runs = tuple(
        EarlierRun(
            {f"agent.{name}": value for name, value in task.settings(rows[index]).items()},
            float(scores[index]) if np.isfinite(scores[index]) else None,
        )
        for index in np.argsort(-scores)
    )
    return () if kind == "none" else (EarlierRuns(kind, "score", "maximize", runs),)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=10, help="studies of each task, 2 or more")
    parser.add_argument("--first-seed", type=int, default=REPORTING_SEED)
    parser.add_argument("--cache", type=Path, default=Path("outputs/benchmarks/arlbench/tasks"))
    args = parser.parse_args()
    tasks = load_tasks(args.folder, args.cache)
    with tempfile.TemporaryDirectory() as scratch:
        specs = [task_spec(task, args.budget, ["proposer=sampler"]) for task in tasks]
        for kind in KINDS:
            scores = np.zeros((args.repeats, len(tasks)))
            for repeat, index in np.ndindex(scores.shape):
                task, seed = tasks[index], args.first_seed + 100 * repeat + index
                spec = replace(specs[index], seed=seed, earlier=history(task, kind, seed))
                scores[repeat, index] = study(task, spec, Path(scratch, kind, str(seed)))["score"]
            error = np.sqrt(scores.var(axis=0, ddof=1).mean() / scores.size)
            print(f"{kind:9} {scores.mean():.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
