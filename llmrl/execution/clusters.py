"""The executors of Slurm and Ray. Each takes the settings of Hydra's launcher for that engine.

With joblib, submitit and Ray, llmrl submits and cancels jobs one by one. Any other launcher gets
plain batches, in which no trial can be stopped early. Seeds do not depend on where a trial runs.
A job holds one trial of a script or a race, and otherwise all of one variant's seeds, unless
`trials_per_job` says fewer. A policy search and the model as the agent do not use the launcher for
one study, as their steps take less time than a job needs to start.

| What happens | Then |
|---|---|
| Slurm pre-empts a job | submitit requeues it, and it skips the trials that it had finished |
| A Ray node dies | Ray runs its tasks on another |
| A job is cancelled, or passes `timeout_min` | Its missing trials get three tries, then a pause |
| You interrupt llmrl | Its jobs end within moments |
| llmrl is killed | Its jobs run on, and `llmrl resume` takes their results |

With several studies, a requeued job resumes its study. One that is lost otherwise needs
`llmrl resume`. submitit learns of a cancelled job from `sacct`, so on a Slurm with no accounting it
waits for that job until you interrupt and resume.

A study in cycles waits for each batch, so workers beyond its width stay idle. Screening is
`(variants + 1) * gate.screen_seeds` trials, a confirmation's step is 16 to 64, and the final test
is `2 * test_seeds`. To fill more workers, raise the first two or sweep over `seed`. With submitit
each job takes 5 to 10 s to start, so its jobs should last a minute or more.

The tests run submitit's local executor with a job pre-empted and one killed, and a Ray cluster of
two nodes on one machine with a node killed. `scripts/slurm_trial` runs a one-node Slurm with a job
requeued. Each gave the summary of a plain local run.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from llmrl.execution.executors import Executor, Future, attempt
from llmrl.execution.jobs import Job

# The settings that submitit has for every kind of cluster. It wants the others with a prefix.
_COMMON = {
    "name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node", "tasks_per_node",
    "stderr_to_stdout",
}  # fmt: skip


class SubmititExecutor(Executor):
    """`cluster` is `slurm` or `local`."""

    def __init__(self, cluster: str, settings: Mapping[str, Any]) -> None:
        import submitit

        super().__init__()
        named = {
            key if key in _COMMON else f"{cluster}_{key}": value for key, value in settings.items()
        }
        folder = named.pop(f"{cluster}_submitit_folder")
        timeouts = {key: named.pop(key) for key in [*named] if key == "slurm_max_num_timeout"}
        self._engine = submitit.AutoExecutor(folder, cluster, **timeouts)
        self._engine.update_parameters(**named)
        self.workers = settings.get("array_parallelism") or os.cpu_count() or 1

    def _start(self, jobs: Sequence[Job]) -> Sequence[Future]:
        return self._engine.map_array(_Requeued(), jobs)


class _Requeued:
    """With a `checkpoint` method, submitit queues a pre-empted job again."""

    def __call__(self, job: Job) -> Exception | None:
        return attempt(job)

    def checkpoint(self, job: Job) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


class RayExecutor(Executor):
    """`init` and `remote` are the arguments of `ray.init` and `ray.remote`."""

    def __init__(self, init: Mapping[str, Any], remote: Mapping[str, Any]) -> None:
        import ray

        super().__init__()
        if not ray.is_initialized():
            ray.init(**init)
        self._attempt = ray.remote(attempt).options(**remote)
        cluster = ray.cluster_resources()
        needs = {"CPU": remote.get("num_cpus", 1), "GPU": remote.get("num_gpus", 0)}
        fitting = [int(cluster.get(name, 0) / need) for name, need in needs.items() if need]
        self.workers = max(min(fitting, default=1), 1)

    def _start(self, jobs: Sequence[Job]) -> Sequence[Future]:
        # A task whose ticket is gone ends at once, so Ray need not be told of a cancellation.
        return [self._attempt.remote(job).future() for job in jobs]
