"""Kill studies at random moments, and run them against a server that fails half its requests.

    python scripts/benchmarks/faults.py [--kills 100] [--jobs N]

It needs a checkout, whose tests hold the server. Finished rounds are saved under
outputs/benchmarks, so running the command again continues it.
"""

import argparse
import itertools
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from resumable import spread

from llmrl.llm.tape import read_calls
from llmrl.search.folder import read_spec, read_study
from llmrl.storage.logfile import LogFile

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support import studies
from tests.support.chat_server import FAULTS, KEY, MODELS, ChatServer

OUT = Path("outputs/benchmarks/faults").absolute()
STORE = f"sqlite:///{OUT}/mlruns/mlflow.db"
REPLIES = (
    studies.tune(studies.WORSE, studies.GOOD, studies.TRAP_JUMPER),
    "Not JSON.",
    studies.tune({"agent.discount": 0.1}, {"agent.learning_rate": 0.55}),
    studies.tune(studies.BETTER),
)
KILLS_A_STUDY = 5


def arguments(folder: Path, sweeper: bool, proposer: str) -> list[str]:
    script = ["llm=scripted", f"llm.replies='{OUT}/replies.json'"] if proposer == "llm" else []
    # Left to itself, the sweeper would not launch jobs for trials as quick as these.
    jobs = ["-m", "trials_per_job=64", f"hydra.sweep.dir={folder}"]
    place = jobs if sweeper else [f"hydra.run.dir={folder}/0"]
    shared = ["budget.cycles=3", "ablation_seeds=4", f"tracking.uri={STORE}"]
    return [*place, *script, f"proposer={proposer}", *shared]


def unbroken(sweeper: bool, proposer: str) -> Path:
    folder = OUT / f"unbroken-{proposer}-{'sweeper' if sweeper else 'plain'}"
    if not (folder / "0/summary.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        studies.command(*arguments(folder, sweeper, proposer), cwd=OUT)
    return folder / "0"


def killed_study(number: int, most_kills: int) -> dict[str, Any]:
    """Kill one study again and again, then let it finish, and compare it with the unbroken one."""
    rng = random.Random(number)
    sweeper, proposer = number % 2 == 1, "tpe" if number % 4 >= 2 else "llm"
    reference, folder = unbroken(sweeper, proposer), OUT / f"killed-{number}"
    shutil.rmtree(folder, ignore_errors=True)
    study, journal = folder / "0", folder / "0/journal.jsonl"
    resume = ["resume", folder if sweeper else study]
    line, events = arguments(folder, sweeper, proposer), len(lines(reference / "journal.jsonl"))
    moments, orphans = [], 0
    # A kill comes a random time after a random event, so that kills spread over the whole study
    # and do not all fall in Python's start-up.
    for event in sorted(rng.randint(0, events) for _ in range(most_kills)):
        with studies.start(*line, cwd=OUT, stdout=subprocess.DEVNULL) as driver:
            while driver.poll() is None and (
                len(lines(journal)) < event or not (study / "spec.json").exists()
            ):
                time.sleep(0.005)
            time.sleep(rng.expovariate(1 / 0.15))
            if driver.poll() is None:
                orphans += len(studies.interrupt(driver, signal.SIGKILL))
                moments.append(stage_of(study))
        line = resume
    studies.command(*resume, cwd=OUT)
    trials = [
        key for batch in studies.journal_events(study, "TrialsRun") for key in batch["outcomes"]
    ]
    return {
        "moments": moments,
        "same summary": studies.summary_of(study) == studies.summary_of(reference),
        "same calls, none repeated": exchanges(study) == exchanges(reference),
        "no trial recorded twice": len(trials) == len(set(trials)),
        "same MLflow runs, none doubled": mlflow_runs(study) == mlflow_runs(reference),
        "no worker left": orphans == 0,
    }


def lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines() if path.exists() else []


def stage_of(study: Path) -> str:
    record = read_study(study)
    if record.finished:
        return "final files"
    if record.stopped:
        return "ablation" if record.test else "sealed test"
    if record.baseline_measurement is None:
        return "baseline"
    return "screen or confirmation" if record.proposal else "proposing"


def exchanges(study: Path) -> list[object]:
    return [(call.messages, call.reply.text) for call in read_calls(study)]


def mlflow_runs(study: Path) -> list[tuple[str, int]]:
    """Each run's status and number of metric points."""
    from mlflow import MlflowClient

    client, study_id = MlflowClient(STORE), read_spec(study).study_id
    runs = client.search_runs(
        [client.get_experiment_by_name("llmrl").experiment_id], max_results=50_000
    )
    return sorted(
        (
            run.info.status,
            sum(len(client.get_metric_history(run.info.run_id, m)) for m in run.data.metrics),
        )
        for run in runs
        if study_id in run.data.tags.values()
    )


def report_kills(wanted: int, jobs: int) -> bool:
    log = LogFile(OUT / "rounds.jsonl", "benchmark", 1)
    rounds = list(log.read())
    studies.scripted(OUT, *REPLIES)
    for kind in itertools.product((False, True), ("llm", "tpe")):
        unbroken(*kind)
    while (kills := sum(len(done["moments"]) for done in rounds)) < wanted:
        shares = [min(KILLS_A_STUDY, wanted - kills - n * KILLS_A_STUDY) for n in range(jobs)]
        batch = [(len(rounds) + n, share) for n, share in enumerate(shares) if share > 0]
        for done in spread(killed_study, batch, jobs):
            rounds.append(done)
            log.append(done)
    print(
        f"{kills} kills of {len(rounds)} studies:",
        dict(Counter(m for r in rounds for m in r["moments"])),
    )
    checks = [name for name in rounds[0] if name != "moments"]
    for name in checks:
        print(f"  {name}: {sum(done[name] for done in rounds)} of {len(rounds)}")
    return all(done[name] for done in rounds for name in checks)


def flaky_study(name: str, wire: str, *overrides: str) -> tuple[ChatServer, dict[str, Any]]:
    rates = itertools.count(200)
    folder = OUT / f"flaky-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    seed = random.Random(name).getrandbits(32)
    with ChatServer(
        lambda _: studies.tune({"agent.learning_rate": next(rates) / 1000}), fail=0.5, seed=seed
    ) as server:
        settings = [f"llm.api_key={KEY}", "llm.timeout=2", "llm.backoff=0.01", "proposer=llm"]
        studies.command(
            *studies.QUICK, *server.overrides(wire), *settings, *overrides,
            f"hydra.run.dir={folder}", cwd=OUT,
        )  # fmt: skip
    return server, studies.summary_of(folder)


def report_servers() -> bool:
    met: Counter[str] = Counter()
    passed = True
    for wire in MODELS:
        server, summary = flaky_study(wire, wire, "budget.cycles=10")
        judged = sum(bool(cycle["variants"]) for cycle in summary["cycles"])
        failed, sent = server.met.total(), len(server.requests)
        print(f"{wire}: {judged} of 10 cycles judged; {failed} of {sent} requests failed")
        met += server.met
        passed &= judged == 10
    print("  faults met:", dict(met))
    return passed and set(met) == set(FAULTS)


def report_caps() -> bool:
    passed = True
    caps = {
        "cycles": 3,
        "env_steps": 15_000_000,
        "minutes": 0.5,
        "llm_calls": 9,
        "tokens": 20_000,
        "usd": 0.005,
    }
    for name, cap in caps.items():
        server, summary = flaky_study(name, "openai", "budget.cycles=999", f"budget.{name}={cap}")
        used = {
            "cycles": len(summary["cycles"]),
            "env_steps": summary["spent"]["env_steps"],
            "minutes": read_study(OUT / f"flaky-{name}").seconds / 60,
            "llm_calls": len(server.requests),
            "tokens": server.tokens,
            "usd": (server.prompt_tokens * 0.15 + server.reply_tokens * 0.6) / 1e6,
        }[name]
        print(f"budget.{name}={cap}: used {used:.8g}; {summary['stop_reason']}")
        passed &= used <= cap and f"budget.{name}" in summary["stop_reason"]
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="studies to kill at once")
    options = parser.parse_args()
    OUT.mkdir(parents=True, exist_ok=True)
    passed = [report_kills(options.kills, options.jobs), report_servers(), report_caps()]
    print("All held." if all(passed) else "Something did not hold.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
