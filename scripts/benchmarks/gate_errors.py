"""How often the gate is fooled, how often it finds a real gain, and whether the claim is honest.

    python scripts/benchmarks/gate_errors.py [--cycles 1000] [--studies 200] [--jobs N]

Every trial is a real training run. Progress is saved under outputs/benchmarks, so running the
command again continues it.
"""

import argparse
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from resumable import spread
from scipy.stats import binomtest
from timing import spec_of

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.seeds import MAX_REPLICATES, Seeds, Stage
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome, Trial
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_space
from llmrl.driver.opening import make_study
from llmrl.execution.executors import LocalExecutor
from llmrl.runtime.components import build
from llmrl.search.contest import Contest
from llmrl.search.journal import Journal
from llmrl.storage.logfile import LogFile
from llmrl.trainers.trial import run_trial

OUT = Path("outputs/benchmarks/gate")
ENVS = ("gridworld", "frozenlake")
MASTER, TRUTH_MASTER = 1, 10**6
# The coverage studies choose among a few variants, so that each one's true score can be measured.
MENU = {"agent.learning_rate": [0.1, 0.15, 0.25], "agent.discount": [0.9, 0.97]}


def saved(name: str, work: Callable[[int], Any]) -> Iterator[Any]:
    """work(0), work(1), ..., each done once however often the script is run."""
    log = LogFile(OUT / f"{name}.jsonl", "benchmark", 1)
    done = list(log.read())
    yield from done
    for number in range(len(done), 10**9):
        result = work(number)
        log.append(result, durable=False)
        yield result


def true_scores(spec: Spec, candidate: Candidate) -> list[float]:
    seeds = Seeds(TRUTH_MASTER).draw("test", 0, MAX_REPLICATES)
    return [run_trial(spec.setup, Trial(candidate, seed)).metrics["score"] for seed in seeds]


class PlaceboCycle:
    """One cycle's trials, which every rule shares. `planted` is added to one variant's scores."""

    def __init__(self, spec: Spec, cycle: int) -> None:
        self.spec, self.cycle = spec, cycle
        self.placebos = [Candidate({**spec.baseline.values, SALT: salt}) for salt in range(1, 11)]
        self.outcomes: dict[tuple[str, int | None], Outcome] = {}

    def judge(self, gate: Any, variants: int, planted: float = 0.0) -> tuple[bool, int]:
        """Whether the gate accepted (the planted variant, if there is one), and its trials."""
        used = set()

        def measure(
            stage: Stage, candidates: Sequence[Candidate], seeds: int, episodes: int | None = None
        ) -> list[Any]:
            drawn = Seeds(MASTER).draw(stage, self.cycle, seeds)
            rows = [[Trial(c, seed, eval_episodes=episodes) for seed in drawn] for c in candidates]
            used.update(trial.key for row in rows for trial in row)
            return [[self._outcome(trial, planted) for trial in row] for row in rows]

        spec, rivals = self.spec, tuple(self.placebos[:variants])
        verdict = gate.judge(
            Contest(spec.baseline, spec.baseline, rivals, spec.objective, spec.guardrails, measure)
        )
        return verdict.kind == "accepted" and (not planted or verdict.nominee == 0), len(used)

    def keep_the_best(self, variants: int) -> tuple[bool, int]:
        """One run of each, and the highest score wins."""
        (seed,) = Seeds(MASTER).draw("screen", self.cycle, 1)
        runs = [Trial(c, seed) for c in (self.spec.baseline, *self.placebos[:variants])]
        old, *new = (self._outcome(trial, 0.0).metrics["score"] for trial in runs)
        return max(new) > old, len(runs)

    def _outcome(self, trial: Trial, planted: float) -> Outcome:
        key = (trial.key, trial.eval_episodes)
        if key not in self.outcomes:
            self.outcomes[key] = run_trial(self.spec.setup, trial)
        outcome = self.outcomes[key]
        if trial.candidate is not self.placebos[0]:
            return outcome
        return replace(
            outcome, metrics={**outcome.metrics, "score": outcome.metrics["score"] + planted}
        )


def error_rates(env: str, cycles: int) -> dict[str, str]:
    spec = spec_of(f"env={env}", "proposer=placebo")
    gate = build(spec.gate)
    threshold = build(spec_of(f"env={env}", "proposer=placebo", "gate=threshold").gate)
    deviation = next(saved(f"{env}-deviation", lambda _: stdev(true_scores(spec, spec.baseline))))

    def one(number: int) -> dict[str, tuple[bool, int]]:
        cycle = PlaceboCycle(spec, number + 1)
        rules = {
            "False accepts, the gate": lambda n: cycle.judge(gate, n),
            "False accepts, `gate=threshold`": lambda n: cycle.judge(threshold, n),
            "False accepts, keep the best": cycle.keep_the_best,
            "Planted gain accepted": lambda n: cycle.judge(gate, n, deviation),
        }
        return {f"{name}, {n} variants": rule(n) for name, rule in rules.items() for n in (3, 10)}

    results = [row for _, row in zip(range(cycles), saved(f"{env}-cycles", one), strict=False)]
    cells = {
        name: f"{rate([row[name][0] for row in results])}, "
        f"{fmean(row[name][1] for row in results):.0f} trials"
        for name in results[0]
    }
    return {"Run-to-run standard deviation": f"{deviation:.3f}", **cells}


def coverage(env: str, studies: int) -> dict[str, str]:
    menu = [
        f"{name.replace('.', '.knobs.')}={{kind:choice,choices:{choices}}}"
        for name, choices in MENU.items()
    ]
    settings = [f"tune=[{','.join(MENU)}]", "budget.cycles=2", "variants=2", "ablation_seeds=0"]
    spec = spec_of(f"env={env}", "proposer=random", *menu, *settings)
    space = make_space(spec.setup, spec.knobs, spec.tune)

    executor = LocalExecutor()

    def one(seed: int) -> dict[str, Any]:
        folder = OUT / f"{env}-study"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        journal = Journal(folder, replace(spec, seed=seed))
        make_study(folder, journal, spec.budget, executor, Watcher()).run()
        test = journal.record.tests[-1]
        best, gain = (
            test.finalist.candidate if test.finalist else journal.record.incumbent,
            test.tested_gain,
        )
        return {"best": best.values, "low": gain.low, "high": gain.high}

    def truth(candidate: Candidate) -> float:
        return next(
            saved(f"{env}-truth-{candidate.id}", lambda _: fmean(true_scores(spec, candidate)))
        )

    covered, claimed_falsely = [], 0
    for study in saved(f"{env}-studies", one):
        best = space.candidate(study["best"])
        if best != spec.baseline:
            gain = truth(best) - truth(spec.baseline)
            covered.append(study["low"] <= gain <= study["high"])
            claimed_falsely += study["low"] > 0 >= gain
            if len(covered) == studies:
                break
    return {
        "Sealed interval covers the true gain": rate(covered),
        "Gains claimed that were not real": f"{claimed_falsely} of {len(covered)}",
    }


def rate(hits: Sequence[bool]) -> str:
    low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return f"{fmean(hits):.1%} ({low * 100:.1f} to {high * 100:.1f})"


def column_of(env: str, cycles: int, studies: int) -> dict[str, str]:
    return error_rates(env, cycles) | coverage(env, studies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=1, help="environments at once")
    options = parser.parse_args()
    OUT.mkdir(parents=True, exist_ok=True)
    columns = spread(
        column_of, [(env, options.cycles, options.studies) for env in ENVS], options.jobs
    )
    print(f"| | {' | '.join(ENVS)} |\n|{'---|' * (len(ENVS) + 1)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
