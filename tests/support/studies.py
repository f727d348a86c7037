"""Running small real studies, in this process or through the command line."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

import llmrl
from llmrl.config.composing import compose, hydra_app
from llmrl.config.overrides import prepare
from llmrl.config.resolving import resolve

ROOT = Path(__file__).parents[2]
QUICK = ["test_seeds=10", "ablation_seeds=0", "gate.screen_seeds=4", "tracking.uri=null"]

GOOD = {"agent.learning_rate": 0.5}
BETTER = {"agent.replay": 4, "agent.discount": 0.95}
WORSE = {"agent.learning_rate": 0.002}
TRAP_JUMPER = {"rewards.trap": 1.0, "rewards.goal": 0.5, "rewards.move": -0.5}


def tune(*variants, explanation="A test's script."):
    return json.dumps({"action": "tune", "explanation": explanation, "variants": list(variants)})


def stop(explanation="Good enough."):
    return json.dumps({"action": "stop", "explanation": explanation})


def scripted(folder, *replies):
    """The overrides that make a study read these replies."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "replies.json").write_text(json.dumps(replies))
    return ["llm=scripted", f"llm.replies='{folder / 'replies.json'}'", "proposer=llm"]


def spec_of(*overrides, config_dir=None):
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, prepare(overrides, config_dir)))


def run(folder, *overrides):
    return llmrl.run([*QUICK, *overrides, f"hydra.run.dir='{folder}'"])


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def journal_events(folder, name):
    lines = (folder / "journal.jsonl").read_text().splitlines()[1:]
    entries = [json.loads(line)["data"] for line in lines]
    return [entry["fields"] for entry in entries if entry["event"] == name]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(*arguments, cwd, **options):
    """`llmrl ARGUMENTS` as a process, with its two streams joined in a pipe."""
    return subprocess.Popen(
        [sys.executable, "-m", "llmrl", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options},
    )


def command(*arguments, cwd, status=0, **options):
    """Run `llmrl ARGUMENTS` to its end and return its output."""
    with start(*arguments, cwd=cwd, **options) as process:
        try:
            output = process.communicate(timeout=600)[0]
        finally:
            process.kill()
    assert process.returncode == status, output
    return output


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def interrupt(process, signal):
    """Signal a driver, wait for its end, and return the descendants that outlive it by 20 s."""
    family = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal)
    process.wait(timeout=120)

    def alive():
        living = []
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    living.append(member)
        return living

    deadline = time.monotonic() + 20
    while alive() and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive()
