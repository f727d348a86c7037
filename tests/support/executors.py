"""An executor whose trials run in this process, so that a test starts no worker."""

from concurrent.futures import Future

from llmrl.core.trials import Failure
from llmrl.execution.executors import Executor
from llmrl.execution.jobs import save_result, spool_file
from llmrl.trainers.trial import run_trial


class InProcess(Executor):
    local = True

    def __init__(self, play=run_trial):
        super().__init__()
        self.play = play

    def _start(self, jobs):
        for job in jobs:
            spool = spool_file(job.spool)
            for trial in job.trials:
                result = self.play(job.setup, trial)
                save_result(spool, trial, result, 0)
                if isinstance(result, Failure):
                    break
        done = Future()
        done.set_result(None)
        return [done] * len(jobs)

    def _wait(self, seconds):
        pass
