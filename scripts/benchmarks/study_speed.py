"""Whole commands, timed from start to exit with MLflow on, each in a new folder and a new store."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from timing import LLMRL, PEERS, Row, Timed, at_least, at_most, timed

from llmrl.report.mlflow.store import prepare
from llmrl.search.folder import read_study

TINY_TRIALS = 1000
PLAIN_GRID = ["rewards=native", "guardrails.trap_rate=null"]
HEAVY = ("torch", "litellm", "mlflow")
BAD_OVERRIDES = {
    "an unknown option": "env=gridwrld",
    "an unknown key": "agent.lerning_rate=0.5",
    "a value out of range": "agent.learning_rate=1.5",
}


def study(folder: Path, *overrides: str, **options: object) -> Timed:
    return timed([*LLMRL, *overrides, "hydra.run.dir=study"], folder, **options)


def overhead(folder: Path) -> Iterator[Row]:
    """What 1,000 more trials add to a small run. Both use -m, and a store that already exists."""
    tiny = [*PLAIN_GRID, "training.episodes=1", "training.eval_episodes=1", "proposer=placebo"]

    def ours(cycles: int) -> tuple[float, int]:
        """The median of three, as start-up varies by as much as the trials take."""
        times = []
        for place in (folder / f"llmrl-{cycles}-{number}" for number in range(3)):
            prepare(f"sqlite:///{place / 'mlruns/mlflow.db'}")
            times.append(study(place, "-m", *tiny, f"budget.cycles={cycles}").seconds)
        return median(times), read_study(place / "study/0").spent.trials

    def theirs(jobs: int) -> tuple[float, int]:
        place = folder / f"hydra-{jobs}"
        prepare(uri := f"sqlite:///{place / 'mlflow.db'}")
        sweep = ["-m", "hydra/launcher=joblib", f"+uri='{uri}'", f"+seed=range({jobs})"]
        return timed([PEERS / "hydra_jobs.py", *sweep], place).seconds, jobs

    sides = (ours(1), ours(1 + TINY_TRIALS // 32)), (theirs(4), theirs(4 + TINY_TRIALS))
    added = [1000 * (long - short) / (many - few) for (short, few), (long, many) in sides]
    whole = [1000 * seconds / trials for _, (seconds, trials) in sides]
    work = "Overhead for a tiny trial, against Hydra's joblib multirun"
    yield at_least(work, added[1] / added[0], 20, f"{added[0]:.1f} ms against {added[1]:.0f} ms")
    detail = f"{whole[0]:.1f} ms over {sides[0][1][1]:,} trials, against {whole[1]:.0f} ms"
    yield at_least(
        "The same, with start-up spread over the trials", whole[1] / whole[0], 20, detail
    )


def two_cores(folder: Path) -> Iterator[Row]:
    """One study with -m, confined to one core and then to two."""
    slow = ["engine=generic", "training.episodes=5000", "proposer=random", "gate=short"]
    slow.append("tune=[agent.learning_rate,agent.discount]")  # replay makes a trial take minutes
    settings = ["-m", *slow, "budget.cycles=2", "test_seeds=8", "ablation_seeds=0"]
    cores = sorted(os.sched_getaffinity(0))
    one, two = (study(folder / str(n), *settings, cores=cores[:n]).seconds for n in (1, 2))
    record, shared = (read_study(folder / f"{n}/study/0") for n in (1, 2))
    slower = shared.trial_seconds / record.trial_seconds - 1
    each = record.trial_seconds / record.spent.trials
    work = f"A study of {record.spent.trials} trials of {each:.1f} s, on two cores against one"
    detail = f"{two:.0f} s against {one:.0f} s; a trial itself took {slower:+.0%}"
    yield at_least(work, one / two, 1.8, detail)


def start_up(folder: Path) -> Iterator[Row]:
    """Each command takes turns with the empty app, and the median ratio counts."""
    commands = {"`llmrl --help`": ("--help", 0)}
    commands |= {f"Refusing {kind}": (override, 2) for kind, override in BAD_OVERRIDES.items()}
    imported = set()
    for name, (argument, status) in commands.items():
        ratios = [
            timed([*LLMRL, argument], folder, status).seconds
            / timed([PEERS / "empty_app.py"], folder).seconds
            for _ in range(9)
        ]
        yield at_most(f"{name}, against an empty Hydra app", median(ratios), 2)
        trace = timed(["-X", "importtime", *LLMRL, argument], folder, status).output
        imported |= {name for name in HEAVY if re.search(rf"\| +{name}$", trace, re.MULTILINE)}
    found = ", ".join(sorted(imported)) or "none"
    yield Row(f"Of {', '.join(HEAVY)}, these import", found, "none", not imported)
