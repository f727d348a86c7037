import pytest

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_study
from llmrl.execution.executor import run_here
from llmrl.execution.pool import Pool
from llmrl.search.journal import Journal
from tests.support.studies import QUICK


def baseline_jobs(folder, *overrides, cores=2):
    """The trials in each job that reaches the launcher, and the eight scores."""
    with hydra_app() as hydra:
        spec = resolve(*compose(hydra.config_loader, [*QUICK, "proposer=none", *overrides]))
    sizes = []

    def launch(jobs):
        sizes.extend(len(job.trials) for job in jobs)
        run_here(jobs)

    folder.mkdir()
    journal = Journal(folder, spec)
    runner = make_study(folder, journal, spec.budget, Pool(launch, cores), Watcher()).runner
    (sample,) = runner.measure(0, "owed", "screen", [spec.baseline], 8)
    return sizes, [outcome.metrics["score"] for outcome in sample]


@pytest.mark.parametrize(
    ("overrides", "cores", "sizes"),
    [
        (["engine=generic"], 2, [4, 4]),
        (["engine=generic"], 3, [3, 3, 2]),
        (["engine=generic", "budget.env_steps=100000000"], 2, [8]),
        (["trials_per_job=5"], 2, [5, 3]),
    ],
)
def test_how_a_batch_is_shared_does_not_change_its_scores(tmp_path, overrides, cores, sizes):
    none, scores = baseline_jobs(tmp_path / "quick", "training.episodes=50")
    assert none == []  # compiled trials are over before a job could start
    shared = baseline_jobs(tmp_path / "shared", "training.episodes=50", *overrides, cores=cores)
    assert shared == (sizes, scores)


def test_a_job_holds_enough_quick_trials_to_be_worth_starting():
    rows, pool = [(None,) * 64] * 2, Pool(run_here, cores=16)
    assert pool.job_size(rows, trial_seconds=10) == 4
    assert pool.job_size(rows, trial_seconds=0.05) == 20
    assert pool.is_worth_it(rows, 0.05) and not pool.is_worth_it(rows, 0.005)
