"""The policy-search tables: the ProPS paper's figures beside our scores on held-out episodes.

    python scripts/benchmarks/policy_search.py                      # every task, on five seeds
    python scripts/benchmarks/policy_search.py --tasks nim maze --arms random cmaes
    python scripts/benchmarks/policy_search.py --print              # whatever is finished

Each study has a folder under --out. Stop it at any time, and run it again to go on.

Unless --advice-every is lowered, the hybrid's model is asked once for each task, and every seed
replays that reply: the prompt only describes the task, so it is the same for all. Episodes are
played in this process, which gives the command line's results in a fraction of its time.
"""

import argparse
import json
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from resumable import spread
from scipy.stats import t as student

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.overrides import quote
from llmrl.core.record import Record
from llmrl.core.seeds import Seeds
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome, Trial
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.execution.executors import Executor
from llmrl.execution.jobs import Job, save_result, spool_file
from llmrl.presets.policy_search.state import ScreensState
from llmrl.search.exports import export
from llmrl.search.folder import SPEC_FILE, read_spec, write_spec
from llmrl.search.journal import Journal
from llmrl.storage.files import write_json
from llmrl.trainers.trial import run_trial


class Task(NamedTuple):
    """The means that the ProPS paper gives, for gpt-4o on 10 seeds, and the size of our studies.

    The paper allows 8,000 episodes. We stop sooner where its figure is passed anyway.
    """

    method: str
    baseline: float
    props: float
    props_plus: float
    episodes: int
    test_seeds: int = 100


TASKS = {
    "nim": Task("A2C", 0.58, 0.33, 0.97, 3000),
    "maze": Task("A2C", 0.97, 0.55, 0.97, 3000),
    "cartpole": Task("TRPO", 465.34, 478.27, 500.00, 3000, 30),
    "pong": Task("PPO", 2.29, 2.80, 2.99, 8000, 30),
    "frozenlake": Task("TRPO", 0.22, 0.57, 0.19, 3000),
    "mountaincar": Task("DQN", -194.36, -126.11, -116.71, 8000, 5),
    "mountaincar_continuous": Task("SAC", 86.65, 87.21, 89.16, 8000, 5),
    "cliffwalking": Task("TRPO", -66.60, -100.00, -96.40, 3000),
    "navigation": Task("TRPO", 4223.51, 2587.30, 2779.55, 4000, 30),
    "reacher": Task("PPO", -7.32, -11.32, -18.15, 8000),
    "inverted_pendulum": Task("TRPO", 571.31, 1000.00, 1000.00, 8000, 10),
    "inverted_double_pendulum": Task("TRPO", 3609.37, 128.17, 148.39, 1500, 20),
    "swimmer": Task("TRPO", 52.96, 218.83, 227.30, 600, 10),
    "hopper": Task("TRPO", 716.90, 284.16, 356.22, 1000, 10),
    "walker": Task("TRPO", 519.38, 147.17, 126.75, 1200, 20),
}
ARMS = ("random", "cmaes", "hybrid_random", "hybrid")
# The model writes every vector, so these are far shorter. Random search gets as many vectors.
SMALL_ARMS = ("random_small", "props", "props_plus")
WARMUP = 20
MOST_EPISODES = 8000
# On 100 episodes their scores have a standard error of 2 to 3, and the paper's figure is closer
# than that. So their winners play this many more, on the compiled copy of the physics.
RESCORED = {"mountaincar": 20_000, "mountaincar_continuous": 20_000}


class Result(NamedTuple):
    """One finished study. `author` wrote its winner. `followed`: a run began at the advice."""

    score: float
    best_seen: float
    episodes: int
    author: str
    followed: bool


Results = dict[int, Result]  # by seed


class InProcess(Executor):
    """A trial's result is fixed by its key, so the arms of one task and seed share them."""

    local = True

    def __init__(self) -> None:
        super().__init__()
        self._outcomes: dict[str, Outcome] = {}

    def _start(self, jobs: Sequence[Job]) -> Sequence[Future[None]]:
        for job in jobs:
            spool = spool_file(job.spool)
            for trial in job.trials:
                if trial.key not in self._outcomes:
                    self._outcomes[trial.key] = run_trial(job.setup, trial)
                save_result(spool, trial, self._outcomes[trial.key], 0)
        done: Future[None] = Future()
        done.set_result(None)
        return [done] * len(jobs)

    def _wait(self, seconds: float) -> None:
        pass


def overrides_of(task: str, arm: str, options: argparse.Namespace) -> list[str]:
    common = ["experiment=policy_search", f"env={task}", "tracking.uri=null"]
    common.append(f"test_seeds={TASKS[task].test_seeds}")
    cap = f"budget.episodes={options.episodes or TASKS[task].episodes}"
    if arm == "random_small":
        own = ["proposer=random", f"budget.cycles={options.cycles + WARMUP}"]
    elif arm in SMALL_ARMS:
        own = [f"proposer.mode={arm}", f"proposer.warmup={WARMUP}"]
        own += [f"budget.cycles={options.cycles}", f"budget.llm_calls={options.calls}"]
    elif arm.startswith("hybrid"):
        own = [f"proposer={arm}", cap, f"proposer.every={options.advice_every}"]
    else:
        own = [f"proposer={arm}", cap]
    overrides = [*common, *own, *options.set]
    if arm != "hybrid" or options.advice_every < MOST_EPISODES:
        return overrides
    advice = options.out / task / "advice"
    if not (advice / "summary.json").exists():
        first_cycle = spec_of(*overrides, "budget.cycles=1", "test_seeds=2")
        export(advice, run(advice, first_cycle, InProcess()))
    replay = ["llm=replay", f"llm.tape={quote(str(advice))}"]
    return [override for override in overrides if not override.startswith("llm")] + replay


@cache
def spec_of(*overrides: str) -> Spec:
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, list(overrides)))


def run(folder: Path, spec: Spec, executor: Executor) -> Record:
    """Start or resume a study."""
    if not (folder / SPEC_FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_spec(folder, spec)
    journal = Journal(folder, read_spec(folder))
    make_study(folder, journal, journal.record.budget, executor, Watcher()).run()
    return journal.record


def run_task(task: str, options: argparse.Namespace) -> None:
    for seed in options.seeds:
        executor = InProcess()
        for arm in options.arms:
            folder, began = options.out / task / arm / str(seed), time.process_time()
            if (path := folder / "result.json").exists():
                continue
            spec = spec_of(*overrides_of(task, arm, options))
            spec = replace(spec, seed=seed, overrides=(*spec.overrides, f"seed={seed}"))
            record = run(folder, spec, executor)
            write_json(path, result_of(record, task)._asdict())
            print(f"{folder} took {time.process_time() - began:.1f} CPU-seconds", flush=True)


def result_of(record: Record, task: str) -> Result:
    spec, state, test = record.spec, ScreensState.of(record), record.test
    assert test is not None
    # A winner that lost its final test counts with its own score, and not with the baseline's.
    winner = test.finalist.candidate if test.finalist else record.incumbent
    score = (test.finalist.measurement if test.finalist else test.best).metrics["score"]
    if task in RESCORED:
        (seed,) = Seeds(spec.seed).draw("ablation", 0, 1)
        trial = Trial(winner, seed, eval_episodes=RESCORED[task])
        score = run_trial(spec.setup, trial).metrics["score"]
    kept = [c["author"] for c in state.summary(record)["confirmations"] if c["id"] == winner.id]
    authors = {patch.author for cycle in record.cycles for patch in cycle.proposal.patches}
    return Result(
        score=score,
        best_seen=state.best_screen(record)[1].metrics["score"],
        episodes=record.episodes,
        author=kept[-1] if kept else "baseline",
        followed=bool(authors & {"llm+cmaes", "random+cmaes"}),
    )


def interval(values: Sequence[float]) -> str:
    """The mean, with the half-width of its 95% t interval and the number of seeds."""
    if len(values) < 2:
        return f"{values[0]:.2f} (1)" if values else ""
    half = student.ppf(0.975, len(values) - 1) * stdev(values) / len(values) ** 0.5
    return f"{fmean(values):.2f} ± {half:.2f} ({len(values)})"


def scores(results: Results) -> str:
    return interval([result.score for result in results.values()])


def full_row(task: str, arms: dict[str, Results]) -> list[str]:
    """The last five cells are the hybrid's. Its gap to `cmaes` is paired by seed."""
    paper, cmaes, hybrid = TASKS[task], arms["cmaes"], arms["hybrid"]
    target, studies = max(paper.props, paper.props_plus), hybrid.values()
    reached = hybrid and round(fmean(result.score for result in studies), 2) >= target
    return [
        task,
        f"{paper.method} {paper.baseline:.2f}",
        f"{target:.2f}",
        *(scores(arms[arm]) for arm in ARMS),
        interval([hybrid[seed].score - cmaes[seed].score for seed in hybrid if seed in cmaes]),
        ("yes" if reached else "no") if hybrid else "",
        interval([result.best_seen for result in studies]),
        ", ".join(sorted({result.author for result in studies})),
        str(sum(result.followed for result in studies)),
    ]


def read_results(folder: Path, seeds: Sequence[int]) -> Results:
    paths = {seed: folder / str(seed) / "result.json" for seed in seeds}
    return {
        seed: Result(**json.loads(path.read_text()))
        for seed, path in paths.items()
        if path.exists()
    }


def print_table(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        lines = [header, ["---"] * len(header), *rows]
        print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n")


def print_tables(options: argparse.Namespace) -> None:
    full, small = [], []
    for task in options.tasks:
        folder = options.out / task
        arms = {arm: read_results(folder / arm, options.seeds) for arm in ARMS + SMALL_ARMS}
        if any(arms[arm] for arm in ARMS):
            full.append(full_row(task, arms))
        if any(arms[arm] for arm in SMALL_ARMS):
            small.append([task, *(scores(arms[arm]) for arm in SMALL_ARMS)])
    published = ["Best published baseline", "Better of ProPS and ProPS+"]
    of_hybrid = ["Less cmaes", "Reached", "Best seen", "Winners by", "Followed advice"]
    print_table(["Task", *published, *ARMS, *of_hybrid], full)
    print_table(["Task", *SMALL_ARMS], small)
    print("Ours are held-out scores: mean ± 95% interval (seeds).")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path("outputs/benchmarks/policy_search"))
    add("--tasks", nargs="+", choices=TASKS, default=TASKS, metavar="TASK", help=", ".join(TASKS))
    add("--arms", nargs="+", choices=ARMS + SMALL_ARMS, default=["cmaes", "hybrid"])
    add("--seeds", nargs="+", type=int, default=[101, 102, 103, 104, 105])
    add("--episodes", type=int, help="one cap for every task")
    add("--advice-every", type=int, default=MOST_EPISODES, help="the hybrids' proposer.every")
    add("--cycles", type=int, default=10, help="the model's vectors in ProPS and ProPS+")
    add("--calls", type=int, default=20, help="its calls there, as repeats are sent back")
    add("--set", nargs="+", default=[], metavar="OVERRIDE", help="for every new study")
    add("--jobs", type=int, default=1, help="tasks at once, each with its model")
    add("--print", action="store_true", help="run nothing")
    options = parser.parse_args()
    options.out = options.out.absolute()
    if not options.print:
        spread(run_task, [(task, options) for task in options.tasks], options.jobs)
    print_tables(options)


if __name__ == "__main__":
    main()
