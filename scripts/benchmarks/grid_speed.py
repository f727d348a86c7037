"""llmrl and Optuna each search five Q-learning settings with TPE: the time, and what they find."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean

from peers.optuna_grid import NAMES, search
from study_speed import PLAIN_GRID, study
from timing import PEERS, Row, at_least, timed

from llmrl.core.candidates import Candidate
from llmrl.core.record import Record
from llmrl.core.seeds import Seeds
from llmrl.core.trials import Trial
from llmrl.search.folder import read_study
from llmrl.search.statistics import Difference
from llmrl.trainers.trial import run_trial

VARIANTS, SEEDS = 300, 10
SEARCHES = 10
FRESH = Seeds(10**6).draw("test", 0, 1000)
SETTINGS = (
    *PLAIN_GRID,
    f"tune=[{','.join(f'agent.{name}' for name in NAMES)}]",
    "proposer=tpe",
    f"gate.screen_seeds={SEEDS}",
    "variants=3",
    f"budget.cycles={VARIANTS // 3}",
)


def times(folder: Path) -> Iterator[Row]:
    """From start to exit. llmrl also confirms, tests, ablates and logs to MLflow."""
    ours = study(folder, *SETTINGS)
    theirs = timed([PEERS / "optuna_grid.py", VARIANTS, SEEDS], folder)
    record = read_study(folder / "study")
    assert sum(len(cycle.proposal.patches) for cycle in record.cycles) == VARIANTS
    detail = f"{ours.seconds:.1f} s against {theirs.seconds:.0f} s"
    work = f"A grid study of {VARIANTS} variants on {SEEDS} seeds, against Optuna"
    yield at_least(work, theirs.seconds / ours.seconds, 20, detail)
    scores = _fresh_scores(record, json.loads(theirs.output))
    yield _lead("That pair's winners, on 1,000 fresh seeds", *scores)


def winners(folder: Path) -> Iterator[Row]:
    """Either search can settle on a lower peak, so one pair of winners says little.

    Nothing is timed here, so Optuna may use llmrl's compiled training.
    """
    pairs = [_pair(folder / str(seed), seed) for seed in range(SEARCHES)]
    ours, theirs = zip(*pairs, strict=True)
    yield _lead(f"The mean winner of {SEARCHES} such pairs", list(ours), list(theirs))
    spans = " against ".join(f"{min(side):.2f} to {max(side):.2f}" for side in (ours, theirs))
    yield Row("Their range", spans)


def _pair(folder: Path, seed: int) -> tuple[float, float]:
    study(folder, *SETTINGS, f"seed={seed}", "tracking.uri=null")
    record = read_study(folder / "study")
    chosen = search(lambda s, n: _score(record, _candidate(record, s), n), VARIANTS, SEEDS, seed)
    ours, theirs = _fresh_scores(record, chosen)
    return fmean(ours), fmean(theirs)


def _candidate(record: Record, settings: Mapping[str, float]) -> Candidate:
    changes = {f"agent.{name}": value for name, value in settings.items()}
    return Candidate({**record.spec.baseline.values, **changes})


def _score(record: Record, candidate: Candidate, seed: int) -> float:
    return run_trial(record.spec.setup, Trial(candidate, seed)).metrics["score"]


def _fresh_scores(record: Record, theirs: Mapping[str, float]) -> list[list[float]]:
    both = record.incumbent, _candidate(record, theirs)
    return [[_score(record, winner, seed) for seed in FRESH] for winner in both]


def _lead(work: str, ours: list[float], theirs: list[float]) -> Row:
    lead = Difference.of(ours, theirs).interval()
    figure = (
        f"{fmean(ours):.2f} against {fmean(theirs):.2f}: "
        f"{lead.mean:+.2f} ({lead.low:.2f} to {lead.high:.2f})"
    )
    return Row(work, figure, "not shown lower", lead.high >= 0)
