"""llmrl's race beside Optuna and SMAC, on the deep-RL trainings that ARLBench recorded.

    python scripts/benchmarks/arlbench.py FOLDER [--tools llmrl tpe ...] [--budgets 20 40 100]
                                          [--repeats 30] [--guesses FILE] [--first-seed N]

FOLDER holds CSV files from results_combined/sobol in github.com/automl/arlbench. Each result is
saved under outputs/benchmarks as it comes, so running the command again continues it. The report
is of all that is saved; `--repeats 0` only prints it. SMAC needs `pip install smac`, which may be
in an environment of its own: a peer imports nothing of llmrl.

Besides `llmrl`, which has no model:
  llmrl+guesses  a scripted model gives the guesses in FILE: {task: [{knob: value, ...}, ...]}
  llmrl+bad      it gives only configurations from the task's worst quarter
  llmrl+null     no knob matters: all settings replay one configuration, so every claim is false
  llmrl:KEY=VALUE,...  with these overrides, such as llmrl:proposer=rules or llmrl:llm=manual
"""

import argparse
import json
import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, variance
from typing import Any

import numpy as np
from arlbench_peers import OPTUNA, optuna_study, smac_study
from arlbench_tasks import Task, load_tasks

TOOLS = (*OPTUNA, "smac", "llmrl", "llmrl+guesses", "llmrl+bad", "llmrl+null")
# The race was developed on lower seeds.
REPORTING_SEED = 1_000_000
Result = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tools", nargs="+", default=["llmrl", *OPTUNA])
    parser.add_argument("--budgets", nargs="+", type=int, default=[20, 40, 100])
    parser.add_argument("--repeats", type=int, default=30, help="studies of each task")
    parser.add_argument("--held-out", action="store_true", help="only every second task")
    parser.add_argument("--guesses", type=Path)
    parser.add_argument("--first-seed", type=int, default=REPORTING_SEED)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/arlbench"))
    args = parser.parse_args()
    if "llmrl+guesses" in args.tools and not args.guesses:
        parser.error("llmrl+guesses needs --guesses FILE")
    if unknown := [t for t in args.tools if t not in TOOLS and not t.startswith("llmrl:")]:
        parser.error(f"{unknown[0]} is none of {', '.join(TOOLS)}")
    guesses = json.loads(args.guesses.read_text()) if args.guesses else {}
    tasks = load_tasks(args.folder, args.out / "tasks")
    for tool in args.tools:
        measure(tool, tasks, guesses, args)
    chosen = tasks[1::2] if args.held_out else tasks
    report(args.out, [task.name for task in chosen], args.first_seed)


def measure(
    tool: str, tasks: Sequence[Task], guesses: dict[str, Any], args: argparse.Namespace
) -> None:
    """A repeat at a time over all tasks, so that whatever is done by an interruption is even."""
    path = args.out / f"{tool}.jsonl"
    done = {(each["task"], each["seed"], each["budget"]) for each in saved(path)}
    with tempfile.TemporaryDirectory() as scratch:
        specs: dict[tuple[str, int], Any] = {}  # composing one takes as long as a study

        def race(task: Task, budget: int, seed: int, advice: Any) -> Result:
            from arlbench_llmrl import scripted, study, task_spec

            overrides = tool.partition(":")[2].split(",") if ":" in tool else ["proposer=sampler"]
            if tool in ("llmrl+guesses", "llmrl+bad"):
                overrides = scripted(advice, Path(scratch, "replies.json"))
            if (task.name, budget) not in specs:
                specs[task.name, budget] = task_spec(task, budget, overrides)
            # A model's studies are kept, so that no reply is asked for twice.
            home = args.out / tool if "llm=" in tool else Path(scratch)
            spec = replace(specs[task.name, budget], seed=seed)
            return study(task, spec, home / f"{seed}_{budget}")

        def studies(index: int, budgets: Sequence[int], seed: int) -> Iterator[Result]:
            task, rng = tasks[index], np.random.default_rng(seed)
            if tool in OPTUNA:
                return optuna_study(tool, task, budgets, seed)
            if tool == "smac":
                return (smac_study(task, budget, seed) for budget in budgets)
            advice = (
                worst_settings(task, rng) if tool == "llmrl+bad" else guesses.get(task.name, ())
            )
            task = without_effect(task, rng) if tool == "llmrl+null" else task
            return (race(task, budget, seed, advice) for budget in budgets)

        for repeat in range(args.repeats):
            for index, task in enumerate(tasks):
                seed = args.first_seed + 100 * repeat + index
                wanted = () if args.held_out and not index % 2 else args.budgets
                missing = [budget for budget in wanted if (task.name, seed, budget) not in done]
                for result in studies(index, missing, seed) if missing else ():
                    with path.open("a") as file:
                        file.write(json.dumps({"task": task.name, "seed": seed, **result}) + "\n")


def worst_settings(task: Task, rng: np.random.Generator) -> list[dict[str, float]]:
    truth = task.finals.mean(axis=1)
    rows = np.flatnonzero(truth <= np.quantile(truth, 0.25))
    return [task.settings(row) for row in rng.permutation(rows)[:25]]


def without_effect(task: Task, rng: np.random.Generator) -> Task:
    """Every configuration has the runs of one whose seeds differ, and none of which diverged."""
    usable = (np.ptp(task.finals, axis=1) > 0) & np.isfinite(task.returns).all(axis=(1, 2))
    rows = np.full(len(usable), rng.choice(np.flatnonzero(usable)))
    return replace(task, returns=task.returns[rows], finals=task.finals[rows])


def saved(path: Path) -> list[Result]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def report(out: Path, tasks: Sequence[str], first_seed: int) -> None:
    rows = []
    for tool in (*TOOLS, *sorted(path.stem for path in out.glob("llmrl:*.jsonl"))):
        by_budget = defaultdict[int, list[Result]](list)
        for each in saved(out / f"{tool}.jsonl"):
            if each["task"] in tasks and 0 <= each["seed"] - first_seed < REPORTING_SEED:
                by_budget[each["budget"]].append(each)
        for budget, results in sorted(by_budget.items()):
            if len({each["task"] for each in results}) == len(tasks):
                rows.append((tool, budget, results))
    print(
        "| Tool | Trainings | Studies | True score | True gain | Claimed gain |\n"
        + "|---" * 6
        + "|"
    )
    for tool, budget, results in rows:
        means = " | ".join(mean_over_tasks(results, key) for key in ("score", "gain", "claimed"))
        print(f"| {tool} | {budget} | {len(results)} | {means} |")
    print(
        "\n| Tool | Trainings | Interval covers | Claims | False claims | Claims at 3 deviations |"
    )
    print("|---" * 6 + "|")
    for tool, budget, results in rows:
        if tool.startswith("llmrl"):
            tested = [each for each in results if each["interval"]]
            large = [each for each in results if 0 < each["tested_gain"] >= 3 * each["noise"]]
            rates = (
                rate(tested, covers),
                rate(results, claims),
                rate(results, lambda each: claims(each) and each["tested_gain"] <= 0),
                rate(large, claims),
            )
            print(f"| {tool} | {budget} | {' | '.join(rates)} |")


def covers(result: Result) -> bool:
    low, high = result["interval"]
    return bool(low - 1e-9 <= result["tested_gain"] <= high + 1e-9)


def claims(result: Result) -> bool:
    return bool(result["interval"]) and result["interval"][0] > 0


def rate(results: Sequence[Result], holds: Callable[[Result], bool]) -> str:
    return f"{fmean(map(holds, results)):.1%} of {len(results)}" if results else ""


def mean_over_tasks(results: Sequence[Result], key: str) -> str:
    """Each task counts the same. The standard error is over seeds, for these tasks."""
    by_task = defaultdict[str, list[float]](list)
    for each in results:
        by_task[each["task"]].append(each[key])
    samples = by_task.values()
    mean = f"{fmean(map(fmean, samples)):.3f}"
    if min(map(len, samples)) < 2:
        return mean
    return f"{mean} ± {math.sqrt(sum(variance(x) / len(x) for x in samples)) / len(samples):.3f}"


if __name__ == "__main__":
    main()
