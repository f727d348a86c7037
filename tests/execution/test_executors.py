import time
from pathlib import Path

import pytest

from llmrl.core.trials import Trial
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.execution.clusters import RayExecutor
from llmrl.execution.executors import BatchExecutor, LocalExecutor
from llmrl.execution.jobs import CurveFile, Job, read_spool
from llmrl.execution.slots import Slots
from llmrl.search.journal import Journal
from llmrl.trainers.report import Report
from llmrl.trainers.trial import run_trial
from tests.support.executors import InProcess
from tests.support.own import script
from tests.support.ray_cluster import isolated, ray_cluster
from tests.support.studies import QUICK, spec_of, wait_until

# Logs three scores, then waits for a file if x is above a half.
WAITING = """\
import json, os, sys, time
x, gate = float(sys.argv[1]), sys.argv[3]
with open("log.csv", "w") as log:
    print("step,score", file=log)
    for step in (100, 200, 300):
        print(json.dumps({"step": step, "score": step / 100}))
        print(f"{step},{step / 100}", file=log, flush=True)
    while x > 0.5 and not os.path.exists(gate):
        time.sleep(0.01)
"""


class Counting(InProcess):
    def __init__(self, workers):
        super().__init__()
        self.workers, self.batches = workers, []

    def _start(self, jobs):
        self.batches.append([len(job.trials) for job in jobs])
        return super()._start(jobs)


def baseline_jobs(folder, *overrides, workers=2):
    """The trials in each job, by the jobs that start together, and the eight scores."""
    spec = spec_of(*QUICK, "proposer=none", "training.episodes=50", *overrides)
    folder.mkdir()
    executor = Counting(workers)
    runner = make_study(folder, Journal(folder, spec), spec.budget, executor, Watcher()).runner
    (sample,) = runner.measure(0, "owed", "screen", [spec.baseline], 8)
    return executor.batches, [outcome.metrics["score"] for outcome in sample]


@pytest.mark.parametrize(
    ("overrides", "workers", "batches"),
    [
        (["engine=generic"], 3, [[1, 1, 1], [1, 1, 1], [1, 1]]),
        (["engine=generic", "budget.env_steps=100000000"], 2, [[8]]),
        (["trials_per_job=5"], 2, [[5, 3]]),
    ],
)
def test_how_a_batch_is_shared_does_not_change_its_scores(tmp_path, overrides, workers, batches):
    one, scores = baseline_jobs(tmp_path / "quick")
    assert one == [[8]]  # compiled trials are over before a second worker could start
    assert baseline_jobs(tmp_path / "shared", *overrides, workers=workers) == (batches, scores)


def waiting_job(tmp_path, name, x, *overrides):
    own = script(tmp_path, WAITING, f"{{x}} {{seed}} {tmp_path / 'gate'}")
    spec = spec_of("proposer=none", *own, f"agent.x={x}", *overrides)
    trial = Trial(spec.baseline, 1, folder=tmp_path / "outputs" / name)
    return Job(spec.setup, (trial,), tmp_path / f"{name}.jsonl", followed=True)


def until_ended(executor):
    deadline = time.monotonic() + 120
    while not (ended := executor.poll(0.05)):
        assert time.monotonic() < deadline
    return ended


@pytest.mark.parametrize("results", ["stdout", "log.csv"])
def test_a_running_script_shows_its_curve_and_can_be_cancelled(tmp_path, results):
    job = waiting_job(tmp_path, "slow", 0.9, f"agent.results={results}")
    curve, points = CurveFile(job.spool), []
    with LocalExecutor() as executor:
        executor.submit([job])
        wait_until(lambda: points.extend(curve.new_points()) or len(points) == 3)
        assert [(point.step, point.score) for point in points] == [(100, 1), (200, 2), (300, 3)]
        assert not executor.poll(0)
        executor.cancel(job)
        assert until_ended(executor) == {job: None}
    assert not list(read_spool(job.spool))
    left = {path.name for path in (tmp_path / "outputs/slow").iterdir()}
    assert "log.csv" in left and "workspace" not in left


def cancel_on_ray():
    running, queued, last = (
        waiting_job(Path.cwd(), name, x) for name, x in [("a", 0.9), ("b", 0.9), ("c", 0.1)]
    )
    with ray_cluster() as cluster, RayExecutor({"address": cluster.address}, {}) as executor:
        assert executor.workers == 1
        executor.submit([running])
        wait_until(CurveFile(running.spool).new_points)
        executor.submit([queued])
        executor.cancel(queued)
        executor.cancel(running)
        ended = until_ended(executor)
        ended |= until_ended(executor) if executor.running else {}
        assert ended.keys() == {running, queued} and ended[running] is None
        executor.submit([last])
        assert until_ended(executor) == {last: None}
    assert [job.saved() for job in (running, queued, last)] == [0, 0, 1]


def test_on_ray_cancelled_jobs_leave_their_node_to_the_next(tmp_path):
    assert "Traceback" not in isolated(cancel_on_ray, cwd=tmp_path)
    assert sorted(path.name for path in (tmp_path / "outputs").iterdir()) == ["a", "c"]


def test_a_slow_trial_holds_up_no_other_worker(tmp_path):
    slow = waiting_job(tmp_path, "slow", 0.9)
    with LocalExecutor(2) as executor:
        executor.submit([slow])
        for name in "ab":
            executor.submit([quick := waiting_job(tmp_path, name, 0.1)])
            assert until_ended(executor) == {quick: None}
        (tmp_path / "gate").touch()
        assert until_ended(executor) == {slow: None}
    assert [result.metrics["score"] for _, result, _ in read_spool(slow.spool)] == [3]


def test_two_studies_take_turns_on_a_shared_core(tmp_path):
    core = Slots(tmp_path / "cores", [0])
    first, second = waiting_job(tmp_path, "first", 0.9), waiting_job(tmp_path, "second", 0.1)
    with LocalExecutor(1, core) as one, LocalExecutor(1, core) as other:
        one.submit([first])
        wait_until(CurveFile(first.spool).new_points)
        other.submit([second])
        assert not other.poll(0.5) and not (tmp_path / "outputs/second").exists()
        one.cancel(first)
        assert until_ended(other) == {second: None}


def test_another_launcher_gets_its_jobs_as_one_batch(tmp_path):
    batches = []

    def launch(tasks):
        batches.append(len(tasks))
        return [task() for task in tasks]

    jobs = [waiting_job(tmp_path, name, 0.1) for name in "abc"]
    with BatchExecutor(launch, 2) as executor:
        executor.submit(jobs)
        executor.cancel(jobs[1])
        assert set(executor.poll(0)) == set(jobs) and batches == [2]
    assert [job.saved() for job in jobs] == [1, 0, 1]


class Heard(Report):
    live = True

    def __init__(self):
        self.steps = []

    def __call__(self, step, metrics):
        assert "score" in metrics
        self.steps.append(step)


@pytest.mark.parametrize(
    "overrides",
    [
        ["engine=compiled", "training.episodes=60"],
        ["engine=generic", "training.episodes=60"],
        ["env=cartpole", "agent=ppo", "training.steps=256", "training.eval_episodes=1"],
    ],
    ids=["compiled", "generic", "sb3"],
)
def test_every_trainer_reports_its_steps_and_trains_the_same(overrides):
    spec, heard = spec_of("proposer=none", *overrides), Heard()
    trial = Trial(spec.baseline, 3)
    outcome = run_trial(spec.setup, trial, heard)
    assert outcome == run_trial(spec.setup, trial)
    assert len(heard.steps) > 2 and heard.steps == sorted(set(heard.steps))
    assert heard.steps[-1] <= outcome.env_steps


def test_a_key_holds_the_length_of_training():
    baseline = spec_of("proposer=none").baseline
    assert len({Trial(baseline, 1, episodes).key for episodes in (None, 5, 500)}) == 3
