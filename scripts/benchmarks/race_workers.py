"""How busy a race keeps eight workers, and whether it keeps its cap through kills.

    python scripts/benchmarks/race_workers.py [--trainings 100] [--kills 5]

The training is a script that sleeps, for 4 to 12 s as its settings decide. It keeps its own account
of when it began and of each line that it logged, so neither figure rests on llmrl's journal.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from llmrl.core.seeds import Seeds
from llmrl.search.folder import read_study

WORKERS, LINES = 8, 10
SLEEPER = """\
import json, os, random, sys, time
x, y, seed, pace, log = *map(float, sys.argv[1:5]), sys.argv[5]
final = 1 - (x - 0.7) ** 2 - (y - 0.3) ** 2 + random.Random(repr((x, y, seed))).gauss(0, 0.03)
with open(log, "a", buffering=1) as account:
    for line in range(11):
        time.sleep(pace * random.Random(repr((x, y))).uniform(4, 12) / 10 * bool(line))
        print(os.getpid(), x, y, seed, line, time.time(), file=account)
        if line:
            print(json.dumps({"step": 100 * line, "score": final * line / 10}))
"""


def launch(folder: Path, trainings: int, workers: int, pace: float, seed: int) -> subprocess.Popen:
    """Start the study in `folder`, or resume it."""
    project = folder / "project"
    arguments = ["resume", "outputs/race"]
    if not (project / "outputs/race/sweep.json").exists():
        project.mkdir(parents=True, exist_ok=True)
        (project / "train.py").write_text(SLEEPER)
        command = f"{{python}} -S train.py {{x}} {{y}} {{seed}} {pace} {folder / 'account'}"
        arguments = [
            *("-m", "agent=script", f"agent.command='{command}'", "proposer=sampler"),
            *(f"agent.knobs.{name}={{value:0.1,low:0,high:1,meaning:A knob}}" for name in "xy"),
            *(f"budget.trainings={trainings}", f"hydra.launcher.n_jobs={workers}", f"seed={seed}"),
            *("tracking.uri=null", "hydra.sweep.dir=outputs/race"),
        ]
    run = [sys.executable, "-m", "llmrl", *arguments]
    return subprocess.Popen(run, cwd=project, stdout=subprocess.DEVNULL)


def account(folder: Path) -> list[list[list[str]]]:
    """Each process's entries, in the order in which the processes began."""
    runs: dict[tuple[str, ...], list[list[str]]] = {}
    for line in (folder / "account").read_text().splitlines():
        runs.setdefault(tuple(line.split()[:4]), []).append(line.split())
    return list(runs.values())


def busy(folder: Path, trainings: int) -> str:
    """From the first training's start until the finalist is chosen."""
    assert launch(folder, trainings, WORKERS, 1, 0).wait() == 0
    record = read_study(folder / "project/outputs/race/0")
    sealed = Seeds(record.spec.seed).draw("test", 0, record.race.tests[0].seeds)
    runs = account(folder)
    last = max(float(run[-1][-1]) for run in runs if int(float(run[0][3])) not in sealed)
    spans = [(float(run[0][-1]), min(float(run[-1][-1]), last)) for run in runs]
    spans = [(start, end) for start, end in spans if start < last]
    whole = last - spans[0][0]
    share = sum(end - start for start, end in spans) / whole / WORKERS
    return f"{WORKERS} workers were {share:.1%} busy, over {len(spans)} runs in {whole:.0f} s."


def killed(folder: Path, seed: int, cap: int = 40) -> str:
    rng, kills = random.Random(seed), 0
    for _ in range(3):
        driver = launch(folder, cap, 4, 0.25, seed)
        time.sleep(rng.uniform(4, 12))
        kills += driver.poll() is None
        driver.kill()
        driver.wait()
    if status := launch(folder, cap, 4, 0.25, seed).wait():
        return f"After {kills} kills, the study ended with status {status}."
    runs = account(folder)
    trained = sum(len(run) - 1 for run in runs) / LINES
    whole = [tuple(run[0][1:4]) for run in runs if len(run) > LINES]
    spent = json.loads((folder / "project/outputs/race/0/summary.json").read_text())["spent"]
    return (
        f"After {kills} kills: {trained:.1f} trained, {spent['trainings']:.1f} charged, of {cap}. "
        f"Finished trainings that were repeated: {len(whole) - len(set(whole))}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainings", type=int, default=100, help="0 skips the busy workers")
    parser.add_argument("--kills", type=int, default=5, help="studies that are killed three times")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.trainings:
            print(busy(Path(scratch, "busy"), options.trainings), flush=True)
        for seed in range(options.kills):
            print(killed(Path(scratch, str(seed)), seed), flush=True)


if __name__ == "__main__":
    main()
