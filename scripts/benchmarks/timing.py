"""Timing a command as its user would see it, and the rows that `speed.py` prints."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.spec import Spec

PEERS = Path(__file__).parent / "peers"
LLMRL = ("-m", "llmrl")


class Row(NamedTuple):
    """`met` is None for a figure that has no target."""

    work: str
    figure: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: ": met", False: ": **missed**", None: ""}[self.met]
        return f"| {self.work} | {self.figure} | {self.target}{verdict} |"


def at_least(work: str, ratio: float, target: float, detail: str = "") -> Row:
    return Row(work, _figure(ratio, detail), f"{target:g}x", bool(ratio >= target))


def at_most(work: str, ratio: float, target: float, detail: str = "") -> Row:
    return Row(work, _figure(ratio, detail), f"at most {target:g}x", bool(ratio <= target))


def _figure(ratio: float, detail: str) -> str:
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}x" + f" ({detail})" * bool(
        detail
    )


class Timed(NamedTuple):
    seconds: float
    output: str


def timed(
    arguments: Iterable[object],
    folder: Path,
    status: int = 0,
    cores: Iterable[int] | None = None,
) -> Timed:
    """Run Python with these arguments in `folder`, from start to exit."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, *map(str, arguments)]
    pin = None if cores is None else lambda: os.sched_setaffinity(0, cores)
    with tempfile.TemporaryFile("w+") as log:
        began = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, preexec_fn=pin)
        process.wait()
        seconds = time.monotonic() - began
        log.seek(0)
        output = log.read()
    if process.returncode != status or " is behind" in output:
        raise SystemExit(f"{' '.join(command)}\n{output[-3000:]}")
    return Timed(seconds, output)


def steps_a_second(play: Callable[[int], int], seeds: Iterable[int]) -> float:
    """In CPU seconds, so that a busy machine slows both sides of a ratio alike."""
    start = time.process_time()
    steps = sum(map(play, seeds))
    return steps / (time.process_time() - start)


def spec_of(*overrides: str) -> Spec:
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, ["tracking.uri=null", *overrides]))
