"""Hydra's launcher: it chooses the executor, and runs the studies of a sweep.

Work is handed to it as functions, so that no data passes through an override.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from llmrl.config.secrets import refuse_keys
from llmrl.core.errors import BadInput
from llmrl.core.overrides import quote
from llmrl.execution.clusters import RayExecutor, SubmititExecutor
from llmrl.execution.executors import BatchExecutor, Executor, LocalExecutor, lost_job
from llmrl.execution.faults import MachineFault
from llmrl.keys.masked_output import masked_output
from llmrl.runtime.process_tree import exit_with_parent

T = TypeVar("T")


class Launcher:
    """The configured launcher. `most_at_once` lowers joblib's default of one job a core."""

    def __init__(
        self, context: Any, config: DictConfig, folder: Path, most_at_once: int | None = None
    ) -> None:
        self._context, self._config = context, config
        # Launchers make a folder for each job. Ours need none.
        self._job_overrides = [f"hydra.sweep.dir={quote(str(folder))}", "hydra.sweep.subdir=."]
        self._joblib_jobs: int | None = None
        with read_write(config.hydra), open_dict(config.hydra):
            config.hydra.sweep.dir = str(folder)
            if "joblib" in config.hydra.launcher._target_:
                self._joblib_jobs = int(config.hydra.launcher.n_jobs)
                config.hydra.launcher.batch_size = "1"  # jobs differ too much to be bundled
                if most_at_once and config.hydra.launcher.n_jobs == -1:
                    config.hydra.launcher.n_jobs = min(most_at_once, os.cpu_count() or 1)
            if "ray" in config.hydra.launcher and "init" in config.hydra.launcher.ray:
                # Hydra's launcher would set a size, with which Ray refuses to join a cluster.
                config.hydra.launcher.ray.init.setdefault("object_store_memory", None)

    def call(self, functions: Sequence[Callable[[], T]]) -> list[T]:
        """Call each function in a job of its own, and raise the first error among them."""
        if self._joblib_jobs is not None:
            _tie_joblib_workers_to_driver()
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self._context,
            task_function=partial(_call_for_job, functions),
            config=self._config,
        )
        try:
            returns = launcher.launch([self._job_overrides] * len(functions), initial_job_idx=0)
        except (BrokenExecutor, TimeoutError) as error:
            raise MachineFault(f"the launcher lost a process ({type(error).__name__})") from None
        except Exception as error:
            raise _as_fault(error) from None
        results = [job.return_value for job in returns]
        for result in results:
            if isinstance(result, Exception):
                raise _as_fault(result)
        return results

    def executor(self) -> Executor:
        """Hydra's launchers block and cannot cancel, so a known engine is used beneath its own."""
        settings: Any = OmegaConf.to_container(self._config.hydra.launcher, resolve=True)
        name = settings.pop("_target_").rpartition(".")[2]
        if cores := self.cores():
            return LocalExecutor(cores)
        if name in ("SlurmLauncher", "LocalLauncher"):
            return SubmititExecutor(name.removesuffix("Launcher").lower(), settings)
        if name == "RayLauncher":
            return RayExecutor(settings["ray"]["init"], settings["ray"]["remote"] or {})
        return BatchExecutor(self.call, os.cpu_count() or 1)

    def cores(self) -> int | None:
        """How many trials may run at once, if the launcher keeps its jobs on this machine."""
        if self._config.hydra.launcher._target_.endswith("BasicLauncher"):
            return 1
        if self._joblib_jobs is None:
            return None
        from joblib import effective_n_jobs

        return int(effective_n_jobs(self._joblib_jobs))


def check_launcher(config: DictConfig) -> None:
    for line in config.hydra.launcher.get("setup") or ():  # it is written into each job's script
        refuse_keys("hydra.launcher.setup", line)
    if config.hydra.launcher._target_.endswith("SlurmLauncher") and not shutil.which("sbatch"):
        raise BadInput(
            "hydra/launcher=submitit_slurm needs Slurm, and there is no sbatch here.\n"
            "Run llmrl on a login node, or try hydra/launcher=submitit_local."
        )


def _as_fault(error: Exception) -> Exception:
    of_the_engine = type(error).__module__.partition(".")[0] in ("submitit", "ray")
    return lost_job(error) if of_the_engine else error


def _call_for_job(functions: Sequence[Callable[[], T]], _config: DictConfig) -> T | Exception:
    try:
        with masked_output():
            return functions[HydraConfig.get().job.num]()
    except Exception as error:  # returned, as Hydra would print the overrides of a job that raises
        return error


def _tie_joblib_workers_to_driver() -> None:
    """An idle joblib worker would otherwise wait five minutes for a driver that was killed."""
    from joblib import register_parallel_backend
    from joblib.parallel import LokyBackend

    class TiedBackend(LokyBackend):  # type: ignore[misc]
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings, initializer=exit_with_parent, initargs=(os.getpid(),))

    register_parallel_backend("loky", TiedBackend)
