"""Was the LLM worth it? Every proposer on three environments and master seeds 0 to 4.

    python scripts/benchmarks/proposers.py [--envs ...] [--arms ...] [--jobs N] [--table]

The studies are ordinary ones with the default settings, kept under outputs/benchmarks, so running
the command again continues it.
"""

import argparse
from pathlib import Path
from statistics import fmean

from resumable import finish, spread

from llmrl.core.record import Record
from llmrl.report.comparison import compare
from llmrl.search.folder import read_study

ENVS = ("gridworld", "frozenlake", "cliffwalking")
ARMS = ("llm", "hybrid", "hybrid_random", "rules", "tpe", "cmaes", "random")
LONG_TPE = "tpe-40-cycles"


def finished(out: Path, pattern: str) -> list[tuple[Path, Record]]:
    folders = sorted(path.parent for path in out.glob(f"{pattern}/summary.json"))
    return [(folder, read_study(folder)) for folder in folders]


def print_by_seed(out: Path, group: str, arms: list[str]) -> None:
    print(f"\n{group}: sealed gain (95% interval) on each seed, and the mean sealed score")
    for arm in arms:
        tests = [record.tests[-1] for _, record in finished(out, f"{group}/{arm}-?")]
        gains = [f"{t.gain.mean:+.2f} ({t.gain.low:.2f} to {t.gain.high:.2f})" for t in tests]
        scores = [test.tested.metrics["score"] for test in tests]
        if tests:
            overall = f"{fmean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"
            print(f"| {arm} | {' | '.join(gains)} | {overall} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=ENVS, default=ENVS)
    parser.add_argument("--arms", nargs="+", choices=[*ARMS, LONG_TPE], default=[*ARMS, LONG_TPE])
    parser.add_argument("--seeds", nargs="+", type=int, choices=range(10), default=range(5))
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/proposers"))
    parser.add_argument("--jobs", type=int, default=1, help="studies at once, each with its model")
    parser.add_argument("--table", action="store_true", help="only show what is finished")
    parser.add_argument("overrides", nargs="*", help="for every study, such as llm.threads=1")
    options = parser.parse_args()
    wanted, out = [], options.out
    for env in [] if options.table else options.envs:
        for arm in options.arms:
            for seed in options.seeds:
                shared = [f"env={env}", f"seed={seed}", *options.overrides]
                if arm != LONG_TPE:
                    wanted.append((out / env / f"{arm}-{seed}", [*shared, f"proposer={arm}"]))
                elif env == "frozenlake":
                    longer = ["proposer=tpe", "budget.cycles=40"]
                    wanted.append((out / LONG_TPE / f"tpe-{seed}", [*shared, *longer]))
    spread(finish, wanted, options.jobs)
    for env in options.envs:
        if studies := finished(out, f"{env}/*"):
            print_by_seed(out, env, list(ARMS))
            compare(studies, out / env)
    print_by_seed(out, LONG_TPE, ["tpe"])


if __name__ == "__main__":
    main()
