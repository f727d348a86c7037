"""Sharing a batch of trials among this machine's cores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from llmrl.core.trials import Trial
from llmrl.execution.executor import Executor, Job

Rows = list[tuple[Trial, ...]]

# Hydra takes a tenth of a second to start a job, so less than this is not worth one.
_WORTH_A_JOB = 1.0  # seconds of training


@dataclass(frozen=True)
class Pool:
    """An executor that runs up to `cores` jobs at a time, on this machine."""

    launch: Executor
    cores: int

    def __call__(self, jobs: Sequence[Job]) -> None:
        self.launch(jobs)

    def is_worth_it(self, rows: Rows, trial_seconds: float) -> bool:
        return sum(map(len, rows)) * trial_seconds > 2 * _WORTH_A_JOB

    def job_size(self, rows: Rows, trial_seconds: float) -> int:
        """Each core gets a share of each candidate, as candidates differ in speed."""
        share = math.ceil(max(map(len, rows)) / self.cores)
        return max(share, math.ceil(_WORTH_A_JOB / trial_seconds))
