"""Online shaping on the warehouse robot: a model's patches, beside random ones and fixed rules.

    python scripts/benchmarks/online_shaping.py [--seeds ...] [--proposers ...] [--table]

Each study's final test also trains its starting constants unchanged, so those need no study.
The studies of one master seed share their warm start and their held-out seeds. Running the
command again continues it.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from resumable import finish, spread

from llmrl.search.folder import read_study

PROPOSERS = ("llm", "random", "rules")


def rates(metrics: Mapping[str, float]) -> str:
    return f"{metrics['success_rate']:.2f}, {metrics['collision_rate']:.2f}"


def print_row(folder: Path) -> None:
    record = read_study(folder)
    test = record.tests[-1]
    accepted = sum(cycle.verdict.kind == "accepted" for cycle in record.cycles)
    cells = [
        folder.name,
        rates(test.warm_start.metrics) if test.warm_start else "",
        rates(test.baseline.metrics),
        f"{accepted} of {len(record.cycles)}",
        rates(test.tested.metrics),
        f"{test.tested_gain.mean:+.2f} ({test.tested_gain.low:.2f} to {test.tested_gain.high:.2f})",
    ]
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="master seeds")
    parser.add_argument("--proposers", nargs="+", choices=PROPOSERS, default=PROPOSERS)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/online_shaping"))
    parser.add_argument("--jobs", type=int, default=1, help="studies at once, each with its model")
    parser.add_argument("--table", action="store_true", help="only show what is finished")
    parser.add_argument("overrides", nargs="*", help="for every study, such as llm.threads=1")
    options = parser.parse_args()
    shared = ["experiment=online_shaping", *options.overrides]
    studies = {
        options.out / f"{proposer}-{seed}": [*shared, f"proposer={proposer}", f"seed={seed}"]
        for seed in options.seeds
        for proposer in options.proposers
    }
    if not options.table:
        spread(finish, studies.items(), options.jobs)
    print("Each pair is success_rate and collision_rate on the held-out seeds.")
    print("| Study | Warm start | Fixed constants | Accepted | With the patches | Gain |")
    for folder in studies:
        if (folder / "summary.json").exists():
            print_row(folder)


if __name__ == "__main__":
    main()
