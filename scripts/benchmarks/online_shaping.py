"""Online shaping on the warehouse robot: good and timid constants, each proposer, and from scratch.

    python scripts/benchmarks/online_shaping.py [--arms ...] [--jobs N] [--table]

The studies are kept under outputs/benchmarks, so running the command again continues it. Each one's
sealed test also trains its starting constants unchanged, so no arm is needed for those.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from resumable import finish, spread

from llmrl.search.folder import read_study

OUT = Path("outputs/benchmarks/online_shaping")
TIMID = [
    "rewards.collision_penalty=20",
    "rewards.knobs.collision_penalty.high=80",
    "rewards.delta_dist_weight=0.25",
    "rewards.knobs.delta_dist_weight.low=0.05",
]
ARMS = {  # longest first
    "timid-llm": [*TIMID, "proposer=llm"],
    "timid-random": [*TIMID, "proposer=random"],
    "default-llm": ["proposer=llm"],
    "default-random": ["proposer=random"],
    "scratch": ["warm_start.planner=null", "proposer=none"],
}


def rates(metrics: Mapping[str, float]) -> str:
    return f"{metrics['success_rate']:.3f}, {metrics['collision_rate']:.3f}"


def print_row(arm: str) -> None:
    record = read_study(OUT / arm)
    test = record.tests[-1]
    accepted = sum(cycle.verdict.kind == "accepted" for cycle in record.cycles)
    cells = [
        arm,
        rates(test.warm_start.metrics) if test.warm_start else "",
        rates(test.baseline.metrics),
        f"{accepted} of {len(record.cycles)}",
        rates(test.best.metrics),
        f"{test.gain.mean:+.3f} ({test.gain.low:.3f} to {test.gain.high:.3f})",
    ]
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--jobs", type=int, default=1, help="studies at once, each with its model")
    parser.add_argument("--table", action="store_true", help="only show what is finished")
    parser.add_argument("overrides", nargs="*", help="for every study, such as llm.threads=1")
    options = parser.parse_args()
    shared = ["experiment=online_shaping", *options.overrides]
    arms = [] if options.table else options.arms
    spread(finish, [(OUT / arm, [*shared, *ARMS[arm]]) for arm in arms], options.jobs)
    print("Each pair is the sealed success_rate and collision_rate.")
    print("| Arm | Warm start | Fixed constants | Patches accepted | Their schedule | Gain |")
    for arm in ARMS:
        if (OUT / arm / "summary.json").exists():
            print_row(arm)


if __name__ == "__main__":
    main()
