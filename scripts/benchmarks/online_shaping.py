"""Online shaping on the warehouse robot: good constants, a flipped sign, and from scratch.

    python scripts/benchmarks/online_shaping.py [--arms ...] [--jobs N] [--table]

The preset runs first, and the others share its warm start. Each sealed test also trains its
starting constants unchanged, so those need no arm. Running the command again continues it.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from resumable import finish, spread

from llmrl.search.folder import read_study

OUT = Path("outputs/benchmarks/online_shaping")
PRESET = "default-llm"
WARM = f"warm_start.checkpoint={OUT / PRESET / 'checkpoints/warm_start.npz'}"
FLIPPED = [
    "rewards.delta_dist_weight=-1",
    "rewards.knobs.delta_dist_weight.low=-4",
    "rewards.knobs.delta_dist_weight.scale=linear",
]
ARMS = {
    "flipped-llm": [WARM, *FLIPPED, "proposer=llm"],
    "default-random": [WARM, "proposer=random"],
    "scratch": ["warm_start.planner=null", "proposer=none"],
    "flipped-random": [WARM, *FLIPPED, "proposer=random"],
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
        rates(test.tested.metrics),
        f"{test.tested_gain.mean:+.3f} ({test.tested_gain.low:.3f} to {test.tested_gain.high:.3f})",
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
    if not options.table:
        finish(OUT / PRESET, shared)
        spread(finish, [(OUT / arm, [*shared, *ARMS[arm]]) for arm in options.arms], options.jobs)
    print("Each pair is the sealed success_rate and collision_rate.")
    print("| Arm | Warm start | Fixed constants | Patches accepted | Their schedule | Gain |")
    for arm in (PRESET, *ARMS):
        if (OUT / arm / "summary.json").exists():
            print_row(arm)


if __name__ == "__main__":
    main()
