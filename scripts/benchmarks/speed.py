"""Every speed target, as ratios within one run, printed as a Markdown table.

    python scripts/benchmarks/speed.py [PART ...]

It needs an idle machine with two cores or more. The module of each part gives its method.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import grid_speed
import mujoco_speed
import psutil
import rollout_speed
import study_speed
import training_speed
from timing import Row

PARTS: dict[str, Callable[[Path], Iterable[Row]]] = {
    "study": grid_speed.times,
    "winners": grid_speed.winners,
    "overhead": study_speed.overhead,
    "tabular": lambda _: training_speed.rows(),
    "cartpole": lambda _: rollout_speed.rows(),
    "mujoco": lambda _: mujoco_speed.rows(),
    "cores": study_speed.two_cores,
    "start": study_speed.start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; all by default")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(PARTS)}")
    before = psutil.cpu_times()
    with tempfile.TemporaryDirectory() as scratch:
        # numba compiles once for each installation, which no part should be charged for.
        study_speed.study(Path(scratch), "proposer=none", "tracking.uri=null")
        print("| Work | Measured | Target |\n|---|---|---|")
        for name in names:
            for row in PARTS[name](Path(scratch, name)):
                print(row, flush=True)
    after = psutil.cpu_times()
    stolen = (after.steal - before.steal) / (sum(after) - sum(before))
    print(f"\nOther virtual machines took {stolen:.0%} of this one's processor time.")


if __name__ == "__main__":
    main()
