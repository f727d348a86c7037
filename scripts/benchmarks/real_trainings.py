"""llmrl's race beside Optuna's TPE, on RL Zoo's trainer and on CleanRL's ppo.py, both unchanged.

    python scripts/benchmarks/real_trainings.py CLEANRL/cleanrl/ppo.py --packages FOLDER

FOLDER holds what ppo.py needs beside llmrl's own packages: see docs/results.md. Finished trainings
are kept under --out, so it goes on where it stopped.
"""

import argparse
import contextlib
import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import optuna
from resumable import finish
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from llmrl.core.hyperparameters import by_name
from llmrl.core.overrides import quote
from llmrl.trainers.script import zoo

TRAININGS = 20
FRESH_SEEDS = 5
EPISODES = 20  # the score is the mean return of so many, at the end of training
ENV = "CartPole-v1"
TAG = "charts/episodic_return"
PRELOADED = str(Path(__file__).resolve().with_name("preloaded.py"))

Values = dict[str, float]
Result = dict[str, Any]


@dataclass(frozen=True)
class Knob:
    """It is a whole number if its default is."""

    value: float
    low: float
    high: float
    log: bool = False

    def suggest(self, trial: optuna.Trial, name: str) -> float:
        if isinstance(self.value, int):
            return trial.suggest_int(name, int(self.low), int(self.high), log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log)

    def override(self, name: str) -> str:
        kind, usual = "integer" if isinstance(self.value, int) else "real", by_name(name)
        meaning = quote(usual.meaning if usual else name)
        return (
            f"+agent.knobs.{name}={{value:{self.value},low:{self.low},high:{self.high},"
            f"kind:{kind},scale:{'log' if self.log else 'linear'},meaning:{meaning}}}"
        )


@dataclass(frozen=True)
class Task:
    """`arguments` hold llmrl's placeholders, and `returns` reads a run's folder without llmrl."""

    name: str
    steps: int
    knobs: dict[str, Knob]
    arguments: list[str]
    overrides: list[str]
    returns: Callable[[Path], list[float]]
    imports: list[str]
    packages: str = ""

    @property
    def defaults(self) -> Values:
        return {name: knob.value for name, knob in self.knobs.items()}


def monitor_returns(folder: Path) -> list[float]:
    episodes = []
    for path in folder.rglob("*monitor.csv"):
        header, *lines = path.read_text().splitlines()
        start = json.loads(header[1:])["t_start"]
        episodes += [(start + float(row["t"]), float(row["r"])) for row in csv.DictReader(lines)]
    return [value for _, value in sorted(episodes)]


def tensorboard_returns(folder: Path) -> list[float]:
    (path,) = folder.rglob("*tfevents*")
    return [event.value for event in EventAccumulator(str(path)).Reload().Scalars(TAG)]


def tasks(ppo: Path, packages: str) -> list[Task]:
    """The defaults are each program's own."""
    zoo_knobs = {
        "learning_rate": Knob(1e-3, 1e-5, 1e-2, log=True),
        "gamma": Knob(0.98, 0.8, 0.999),
        "gae_lambda": Knob(0.8, 0.8, 1.0),
        "clip_range": Knob(0.2, 0.05, 0.5),
        "ent_coef": Knob(0.0, 0.0, 0.1),
        "n_epochs": Knob(20, 1, 30),
    }
    cleanrl_knobs = {
        "learning_rate": Knob(2.5e-4, 1e-5, 1e-2, log=True),
        "gamma": Knob(0.99, 0.8, 0.999),
        "gae_lambda": Knob(0.95, 0.8, 1.0),
        "clip_coef": Knob(0.2, 0.05, 0.5),
        "ent_coef": Knob(0.01, 0.0, 0.1),
        "vf_coef": Knob(0.5, 0.1, 1.0),
        "update_epochs": Knob(4, 1, 10),
    }
    flags = " ".join(f"--{name.replace('_', '-')} {{{name}}}" for name in cleanrl_knobs)
    flags += " --num-envs 8 --num-steps 64"  # its usual batch of 512, collected in less time
    return [
        Task(
            "zoo",
            3072,
            zoo_knobs,
            f"rl_zoo3.train --algo ppo --env {ENV} --conf-file {{zoo}} --seed {{seed}} "
            "--log-folder {dir} --eval-freq -1 --num-threads 1 --verbose 0".split(),
            ["agent=zoo", f"agent.zoo.env={ENV}", "agent.zoo.ranges=null"],
            monitor_returns,
            ["rl_zoo3.exp_manager", "rl_zoo3.import_envs", "torch._dynamo"],
        ),
        Task(
            "cleanrl",
            4096,
            cleanrl_knobs,
            [str(ppo), *f"--total-timesteps {{steps}} --seed {{seed}} {flags}".split()],
            ["agent=script", "agent.results=tensorboard", f"agent.score={TAG}"],
            tensorboard_returns,
            ["gymnasium.envs.classic_control", "tyro", "torch.utils.tensorboard", "torch._dynamo"],
            packages,
        ),
    ]


@contextlib.contextmanager
def served(task: Task) -> Iterator[list[str]]:
    """Yields the task's command."""
    variables = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", "PYTHONPATH": task.packages}
    with tempfile.TemporaryDirectory() as folder:
        address = f"{task.name.upper()}_SOCKET"
        os.environ[address] = f"{folder}/socket"
        command = [sys.executable, PRELOADED, "serve", address, *task.imports]
        with subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE
        ) as server:
            try:
                if not (server.stdout and server.stdout.readline()):
                    sys.exit(f"{task.name} lacks a package. See docs/results.md.")
                yield [sys.executable, "-S", PRELOADED, address, *task.arguments]
            finally:
                server.kill()


class Bench:
    """One task's studies. No training is run twice, so Optuna resumes by starting again."""

    def __init__(self, task: Task, command: list[str], out: Path) -> None:
        self.task, self._command, self._out = task, command, out / task.name
        self._out.mkdir(parents=True, exist_ok=True)
        self._log = self._out / "trainings.jsonl"
        self._runs = [*map(json.loads, self._log.open())] if self._log.exists() else []

    def score(self, values: Values, seed: int) -> float:
        for run in self._runs:
            if (run["values"], run["seed"]) == (values, seed):
                return float(run["score"])
        began = time.monotonic()
        run = {"values": values, "seed": seed, "score": self._train(values, seed)}
        self._runs.append(run)
        with self._log.open("a") as log:
            print(json.dumps({**run, "seconds": round(time.monotonic() - began, 2)}), file=log)
        return float(run["score"])

    def _train(self, values: Values, seed: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            steps, file = self.task.steps, Path(folder, "hyperparams.yml")
            if "{zoo}" in self._command:
                entry = {"env": ENV, "entry": zoo.read_entry({"env": ENV, "steps": steps})}
                file.write_text(zoo.entry_text(entry, values))
            fields = {**values, "seed": seed, "steps": steps, "dir": folder, "zoo": file}
            command = [word.format(**fields) for word in self._command]
            ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if ended.returncode:
                sys.exit(f"{shlex.join(command)} failed:\n{ended.stderr}")
            return fmean(self.task.returns(Path(folder))[-EPISODES:])

    def fresh(self, values: Values, study: int) -> list[float]:
        first = 1_000_000 + 1000 * study
        return [self.score(values, first + 10 * index) for index in range(FRESH_SEEDS)]

    def optuna(self, number: int) -> Result:
        def objective(trial: optuna.Trial) -> float:
            values = {name: knob.suggest(trial, name) for name, knob in self.task.knobs.items()}
            # Seeds are ten apart, since each copy of the environment takes the next one.
            return self.score(values, 1000 * number + 10 * trial.number)

        sampler = optuna.samplers.TPESampler(seed=number)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(self.task.defaults)
        study.optimize(objective, n_trials=TRAININGS)
        return {
            "winner": study.best_params,
            "claimed": study.best_value - study.trials[0].values[0],
        }

    def llmrl(self, tool: str, number: int) -> Result:
        folder, task = self._out / f"{tool}_{number}", self.task
        overrides = [
            *task.overrides,
            *(knob.override(name) for name, knob in task.knobs.items()),
            f"agent.command={quote(shlex.join(self._command))}",
            f"agent.last={EPISODES}",
            f"training.steps={task.steps}",
            f"budget.trainings={TRAININGS}",
            f"task=Earn the highest return with PPO on {ENV}.",
            *(tool.partition(":")[2] or "proposer=sampler").split(","),
            f"seed={number}",
        ]
        (project := self._out / "project").mkdir(exist_ok=True)
        with contextlib.chdir(project):
            finish(folder, overrides)
        summary = json.loads((folder / "summary.json").read_text())
        tested, runs = summary["finalist"] or summary, summary["race"]["runs"]
        winner, finalist = (
            {name: arm["values"][f"agent.{name}"] for name in task.knobs}
            for arm in (summary["best"], summary["finalist"] or summary["best"])
        )
        return {
            "winner": winner,
            "claimed": summary["gain"]["mean"],
            "interval": [tested["gain"]["low"], tested["gain"]["high"]],
            "fresh_finalist": self.fresh(finalist, number),
            "variants": len({run["id"] for run in runs}) - 1,
            "stopped": sum(run["state"] == "stopped" for run in runs),
            "trainings": summary["spent"]["trainings"],
        }

    def study(self, tool: str, number: int) -> None:
        path = self._out / f"{tool}_{number}.json"
        if not path.exists():
            result = self.optuna(number) if tool == "optuna" else self.llmrl(tool, number)
            result["fresh"] = self.fresh(result["winner"], number)
            result["fresh_defaults"] = self.fresh(self.task.defaults, number)
            path.write_text(json.dumps(result))
            print(f"{self.task.name}: {tool}'s study {number} is done", flush=True)


def mean_and_error(values: Sequence[float]) -> str:
    error = stdev(values) / len(values) ** 0.5 if len(values) > 1 else float("nan")
    return f"{fmean(values):+.1f} ± {error:.1f}"


def report(folder: Path) -> None:
    """A fresh gain is over the defaults' mean on the fresh seeds of all the studies."""
    found = defaultdict[str, list[Result]](list)
    for path in sorted(folder.glob("*_*.json")):
        found[path.name.rpartition("_")[0]].append(json.loads(path.read_text()))
    defaults = [score for each in max(found.values(), key=len) for score in each["fresh_defaults"]]
    base = fmean(defaults)
    print(
        f"\n{folder.name}: the defaults score {mean_and_error(defaults)} on {len(defaults)} seeds"
    )
    for tool, studies in filter(lambda item: item[1], found.items()):
        claimed = [each["claimed"] for each in studies]
        fresh = [fmean(each["fresh"]) - base for each in studies]
        excess = [claim - gain for claim, gain in zip(claimed, fresh, strict=True)]
        print(
            f"  {tool}, {len(studies)} studies: claimed {mean_and_error(claimed)}, "
            f"fresh {mean_and_error(fresh)}, claimed less fresh {mean_and_error(excess)}"
        )
    pairs = zip(found["llmrl"], found["optuna"], strict=False)
    if lead := [fmean(ours["fresh"]) - fmean(theirs["fresh"]) for ours, theirs in pairs]:
        print(f"  llmrl less Optuna, on fresh seeds: {mean_and_error(lead)}")
    for each in found["llmrl"]:
        (low, high), gain = each["interval"], fmean(each["fresh_finalist"]) - base
        print(
            f"  llmrl's interval {low:+.1f} to {high:+.1f} "
            f"{'covers' if low <= gain <= high else 'misses'} {gain:+.1f}; {each['variants']} "
            f"variants, {each['stopped']} stopped, {each['trainings']:.1f} trainings"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ppo", type=Path, help="CleanRL's ppo.py")
    parser.add_argument("--packages", type=Path, required=True, help="a pip --target folder for it")
    parser.add_argument("--studies", type=int, nargs="+", default=range(5), help="their seeds")
    parser.add_argument(
        "--tools", nargs="+", default=["optuna", "llmrl"], help="or llmrl:KEY=VALUE,KEY=VALUE"
    )
    parser.add_argument("--tasks", nargs="+", default=["zoo", "cleanrl"])
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/real_trainings"))
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with contextlib.ExitStack() as stack:
        benches = [
            Bench(task, stack.enter_context(served(task)), args.out.resolve())
            for task in tasks(args.ppo.resolve(), str(args.packages.resolve()))
            if task.name in args.tasks
        ]
        for tool in args.tools:
            for number in args.studies:
                for bench in benches:
                    bench.study(tool, number)
    for bench in benches:
        report(args.out / bench.task.name)


if __name__ == "__main__":
    main()
