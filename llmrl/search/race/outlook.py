"""What a race can tell of its own end, once it has timed a training and seen the noise."""

from collections.abc import Sequence
from pathlib import Path
from statistics import stdev

from llmrl.core.record import Record
from llmrl.core.text import count, duration
from llmrl.execution.trial_folders import files_in
from llmrl.search.race.runs import Run
from llmrl.search.race.sealed import noise, smallest_gain
from llmrl.search.race.split import Split


def time_and_disk(record: Record, folder: Path, shares: Split, workers: int) -> str | None:
    """None until the baseline has trained."""
    baseline = record.spec.baseline.id
    first = next((r for r in record.race.runs if r.outcome and r.candidate.id == baseline), None)
    if first is None:
        return None
    spent = sum(run.cost for run in record.race.runs if run.round == len(record.tests))
    left = max(shares.search + shares.test - spent, 0)
    tests = first.outcome.test_seconds if first.outcome else 0.0
    training = max(first.seconds - tests, 0.0)
    seconds = left * training / workers
    testing = f", and agent.test {duration(tests)}" if tests else ""
    words = (
        f"a training takes {duration(training)}{testing}: about {left:.0f} more will take "
        f"{duration(seconds)} on {count(workers, 'worker')}"
    )
    if tries := sorted((folder / "trials" / baseline).glob("*")):
        megabytes = left * max(sum(size for _, size in files_in(each)) for each in tries) / 2**20
        words += f" and {max(min(megabytes, record.spec.setup.limits.disk_mb), 1):,.0f} MB of disk"
    return words


def reach(record: Record, runs: Sequence[Run], shares: Split) -> str | None:
    """None until some settings have had two seeds.

    Those are leaders, which tend to be steadier than the baseline, so their noise gives only the
    lower end. The upper end takes all the spread among the runs for noise.
    """
    if not (deviation := noise(runs)):
        return None
    spread = max(stdev(run.score for run in runs if run.score is not None), deviation)
    low, high = (
        smallest_gain(each, shares.test_seeds, len(record.tests) + 1)
        for each in (deviation, spread)
    )
    return (
        f"a test on {count(shares.test_seeds, 'seed')} needs a gain of about {low:.3g} to "
        f"{high:.3g}, as runs differ by {deviation:.3g} with the same settings and {spread:.3g} "
        "over all"
    )
