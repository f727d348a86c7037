"""The policy-search table: published figures beside sealed scores.

    python scripts/benchmarks/policy_search.py                      # everything, cheapest first
    python scripts/benchmarks/policy_search.py --tasks nim maze --arms random cmaes
    python scripts/benchmarks/policy_search.py --print              # whatever is finished

Each study has a folder under --out. Stop it at any time, and run it again to go on.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from resumable import finish, spread


class Task(NamedTuple):
    """The means that the ProPS paper gives, for gpt-4o on 10 seeds."""

    method: str
    baseline: float
    props: float
    props_plus: float


TASKS = {  # cheapest first
    "nim": Task("A2C", 0.58, 0.33, 0.97),
    "maze": Task("A2C", 0.97, 0.55, 0.97),
    "cartpole": Task("TRPO", 465.34, 478.27, 500.00),
    "pong": Task("PPO", 2.29, 2.80, 2.99),
    "frozenlake": Task("TRPO", 0.22, 0.57, 0.19),
    "mountaincar": Task("DQN", -194.36, -126.11, -116.71),
    "mountaincar_continuous": Task("SAC", 86.65, 87.21, 89.16),
    "cliffwalking": Task("TRPO", -66.60, -100.00, -96.40),
    "navigation": Task("TRPO", 4223.51, 2587.30, 2779.55),
    "reacher": Task("PPO", -7.32, -11.32, -18.15),
    "inverted_pendulum": Task("TRPO", 571.31, 1000.00, 1000.00),
    "inverted_double_pendulum": Task("TRPO", 3609.37, 128.17, 148.39),
    "swimmer": Task("TRPO", 52.96, 218.83, 227.30),
    "hopper": Task("TRPO", 716.90, 284.16, 356.22),
    "walker": Task("TRPO", 519.38, 147.17, 126.75),
}
# Their episodes are slow, so they get fewer unless --episodes says otherwise.
EPISODES = {"swimmer": 1000, "hopper": 1500, "walker": 3000}
SLOW_TASKS = {*EPISODES, "inverted_double_pendulum"}
MOST_EPISODES = 8000
SMALL_TASKS = ("nim", "maze", "cartpole", "mountaincar_continuous")

FULL_ARMS = ("random", "cmaes", "hybrid_random", "hybrid")
SMALL_ARMS = {
    "random_small": ["proposer=random"],
    "props": ["proposer.mode=props"],
    "props_plus": ["proposer.mode=props_plus"],
}
ARMS = ("random", "cmaes", "hybrid_random", "random_small", "hybrid", "props", "props_plus")
WARMUP = 20


@dataclass(frozen=True)
class Result:
    """One finished study."""

    score: float
    best_seen: float
    episodes: int
    cycles: int
    calls: int
    model: str | None
    author: str
    space: str
    cap: str

    @classmethod
    def read(cls, folder: Path) -> "Result":
        summary, spec = (
            json.loads((folder / f"{n}.json").read_text()) for n in ("summary", "spec")
        )
        knob = next(knob for knob in spec["knobs"] if knob["name"] == "agent.params")
        step = "any" if knob["decimals"] is None else f"{10.0 ** -knob['decimals']:g}"
        kept = [c["author"] for c in summary["confirmations"] if c["verdict"] == "accepted"]
        return cls(
            score=(summary.get("finalist") or summary["best"])["test"]["score"],
            best_seen=summary["best_seen"]["screen"]["score"],
            episodes=summary["search_episodes"],
            cycles=len(summary["cycles"]),
            calls=summary["spent"]["llm_calls"],
            model=summary["model"],
            author=kept[-1] if kept else "baseline",
            space=f"{knob['low']:g} to {knob['high']:g} by {step}",
            cap=f"{spec['budget']['episodes']:,}",
        )


Results = dict[tuple[str, str], list[Result]]


def overrides_of(task: str, arm: str, options: argparse.Namespace) -> list[str]:
    if arm in FULL_ARMS:
        episodes = options.episodes or EPISODES.get(task, MOST_EPISODES)
        advice = [f"proposer.every={options.advice_every}"] if arm.startswith("hybrid") else []
        return [f"proposer={arm}", f"budget.episodes={episodes}", *advice]
    # Random search gets as many vectors as the model's cycles and its warm-up together.
    if arm == "random_small":
        return [*SMALL_ARMS[arm], f"budget.cycles={options.cycles + WARMUP}"]
    caps = [f"budget.cycles={options.cycles}", f"budget.llm_calls={options.calls}"]
    return [*SMALL_ARMS[arm], *caps, f"proposer.warmup={WARMUP}"]


def run(task: str, arm: str, seed: int, options: argparse.Namespace) -> None:
    overrides = ["experiment=policy_search", f"env={task}", f"seed={seed}"]
    overrides += [*overrides_of(task, arm, options), *options.set]
    finish(options.out / task / arm / str(seed), overrides)


def cell(results: list[Result], figure: str = "score") -> str:
    values = [getattr(result, figure) for result in results]
    if not values:
        return "not run"
    deviation = f" ± {stdev(values):.2f}" if len(values) > 1 else ""
    return f"{fmean(values):.2f}{deviation} ({len(values)})"


def distinct(results: list[Result], field: str) -> str:
    return ", ".join(dict.fromkeys(str(getattr(result, field)) for result in results))


def markdown(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def full_table(found: Results) -> str:
    rows, beats_props, beats_baseline, measured = [], 0, 0, 0
    for name, task in TASKS.items():
        arms = [found[name, arm] for arm in FULL_ARMS]
        every, hybrid = [result for arm in arms for result in arm], found[name, "hybrid"]
        published = [f"{task.method} {task.baseline:.2f}", f"{task.props:.2f}"]
        setting = [distinct(every, "space"), distinct(every, "cap")]
        authors = ", ".join(result.author for result in hybrid)
        rows.append(
            [name, *published, f"{task.props_plus:.2f}", *map(cell, arms), authors, *setting]
        )
        if hybrid:
            mean = round(fmean(result.score for result in hybrid), 2)
            measured += 1
            beats_props += mean >= max(task.props, task.props_plus)
            beats_baseline += mean >= task.baseline
    header = ["Task", "Best published baseline", "ProPS", "ProPS+", *FULL_ARMS]
    header += ["Hybrid's winners came from", "Range and precision, all arms", "Cap on episodes"]
    hybrids = [result for name in TASKS for result in found[name, "hybrid"]]
    return markdown(header, rows) + (
        "\nPublished figures are the paper's, with gpt-4o. Ours are sealed scores: mean ± standard "
        f"deviation (seeds). Of the {measured} tasks on which it has run, hybrid "
        f"({distinct(hybrids, 'model') or 'no model yet'}) matches or beats the better of ProPS "
        f"and ProPS+ on {beats_props}, and the best published baseline on {beats_baseline}.\n"
    )


def small_table(found: Results) -> str:
    rows = [
        [
            name,
            arm,
            distinct(results, "model").replace("None", "no model"),
            cell(results),
            cell(results, "best_seen"),
            f"{fmean(result.episodes for result in results):,.0f}",
            f"{fmean(result.cycles for result in results):,.0f}",
            f"{fmean(result.calls for result in results):,.0f}",
            distinct(results, "space"),
        ]
        for name in TASKS
        for arm in SMALL_ARMS
        if (results := found[name, arm])
    ]
    header = ["Task", "Arm", "Model", "Sealed", "Best seen", "Episodes", "Cycles", "Calls"]
    return markdown([*header, "Range and precision"], rows) + (
        f"\nThe model's arms also play {WARMUP} random warm-up vectors, which random search gets "
        "as cycles.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path("outputs/benchmarks/policy_search"))
    add("--tasks", nargs="+", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    add("--arms", nargs="+", choices=ARMS, default=ARMS)
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--episodes", type=int, help=f"one cap for every task, at most {MOST_EPISODES}")
    add("--advice-every", type=int, default=3000, help="the hybrids' proposer.every")
    add("--cycles", type=int, default=10, help="the model's vectors in ProPS and ProPS+")
    add("--calls", type=int, default=20, help="its calls there, as repeats are sent back")
    add("--set", nargs="+", default=[], metavar="OVERRIDE", help="for every new study")
    add("--jobs", type=int, default=1, help="studies at once, each with its model")
    add("--print", action="store_true", help="run nothing")
    options = parser.parse_args()
    if not 0 <= (options.episodes or 0) <= MOST_EPISODES:
        parser.error(f"--episodes must be at most {MOST_EPISODES}")
    options.out = options.out.absolute()
    studies = [
        (task, arm, seed)
        for arm in ARMS
        if arm in options.arms and not options.print
        for task in TASKS
        if task in (options.tasks or (TASKS if arm in FULL_ARMS else SMALL_TASKS))
        for seed in options.seeds
    ]
    studies.sort(key=lambda study: study[0] in SLOW_TASKS)
    spread(run, [(*study, options) for study in studies], options.jobs)
    found: Results = {
        (task, arm): [
            Result.read(folder)
            for seed in options.seeds
            if ((folder := options.out / task / arm / str(seed)) / "summary.json").exists()
        ]
        for task in TASKS
        for arm in ARMS
    }
    print(full_table(found), small_table(found), sep="\n")


if __name__ == "__main__":
    main()
