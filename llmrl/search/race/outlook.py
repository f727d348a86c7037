"""What a race can tell of its own end, once it has timed a training and seen the noise."""

from collections.abc import Sequence
from pathlib import Path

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
    """None until some settings have had two seeds."""
    if not (deviation := noise(runs)):
        return None
    gain = smallest_gain(deviation, shares.test_seeds, len(record.tests) + 1)
    return (
        f"runs of the same settings differ by about {deviation:.3g} so far, so a test on "
        f"{count(shares.test_seeds, 'seed')} can prove a gain of about {gain:.3g} or more"
    )
