"""How often `llmrl ab` errs, and how soon it stops, on made-up scores and on recorded deep-RL ones.

    python scripts/benchmarks/ab_errors.py [ARLBENCH_FOLDER] [--repeats 2000]

It applies the command's own looks and intervals to drawn scores, and trains nothing.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import numpy as np
from arlbench_tasks import load_tasks

from llmrl.search.race.ab import is_clear, looks
from llmrl.search.race.sealed import compare

SEEDS = 20  # a side, which is the default budget
Draw = Callable[[np.random.Generator], np.ndarray]


def decide(a: list[float], b: list[float]) -> tuple[str, int]:
    for seeds, share in looks(SEEDS).items():
        found = compare(b[:seeds], a[:seeds], share=share)
        if is_clear(a[:seeds], b[:seeds], found):
            break
    return found.verdict, 2 * seeds


def cases(folder: Path | None) -> dict[str, Draw]:
    shape = 2, SEEDS
    found: dict[str, Draw] = {
        "equal, normal": lambda rng: rng.normal(size=shape),
        "equal, B five times as noisy": lambda rng: rng.normal(0, [[1], [5]], shape),
        "equal, half of all runs score 0 and half 1": lambda rng: 1.0 * (rng.random(shape) < 0.5),
    }
    if folder:
        tasks = load_tasks(folder, Path("outputs/benchmarks/arlbench/tasks"))
        finals = np.concatenate([task.finals for task in tasks])
        found["equal, one ARLBench configuration's runs"] = lambda rng: rng.choice(
            rng.choice(finals), shape
        )
    for gain in (1, 2, 4, 8):
        found[f"B ahead by {gain} SD"] = lambda rng, gain=gain: rng.normal([[0], [gain]], 1, shape)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--repeats", type=int, default=2000)
    args = parser.parse_args()
    print("| Sides | Better | Worse | Mean trainings |\n|---|---|---|---|")
    for name, draw in cases(args.folder).items():
        rng = np.random.default_rng(0)
        verdicts, spent = zip(
            *(decide(*draw(rng).tolist()) for _ in range(args.repeats)), strict=True
        )
        better, worse = (verdicts.count(each) / args.repeats for each in ("gain", "loss"))
        print(f"| {name} | {better:.1%} | {worse:.1%} | {fmean(spent):.1f} |", flush=True)


if __name__ == "__main__":
    main()
