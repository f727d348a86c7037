import time
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import OutOfBudget
from llmrl.core.trials import Trial
from llmrl.execution.supervisor import Worker
from llmrl.search.folder import read_spec
from tests.support import unruly
from tests.support.studies import ROOT, run


def test_a_deadline_ends_a_job_of_quick_trials_and_its_worker(tmp_path, monkeypatch):
    spec = read_spec(ROOT / "tests/fixtures/format_1/study")
    trials = [Trial(spec.baseline, seed, 1, 1) for seed in range(50)]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the user, not the library')")
    with closing(Worker()) as worker:
        assert len(list(worker.run(spec.setup, trials))) == len(trials)
        with pytest.raises(OutOfBudget):
            list(worker.run(spec.setup, trials, deadline=time.time()))
        assert not worker.alive


def test_a_worker_does_not_run_ahead_of_a_slow_driver(tmp_path):
    diary = tmp_path / "diary"
    run(tmp_path / "study", *unruly.OVERRIDES, "proposer=none", f"agent.diary='{diary}'")
    diary.unlink()
    spec = read_spec(tmp_path / "study")
    trials = [Trial(spec.baseline, seed, 500, 1) for seed in range(3)]  # each is worth a wait
    with closing(Worker()) as worker:
        for taken, _ in enumerate(worker.run(spec.setup, trials), 1):
            time.sleep(0.2)
            assert len(diary.read_text().splitlines()) == taken
    assert taken == len(trials)


def test_a_daemon_that_a_trial_started_ends_with_its_worker(tmp_path):
    spec = read_spec(ROOT / "tests/fixtures/format_1/study")
    agent = {
        "type": "tests.support.agents.unruly:Unruly",
        "mischief": "daemon",
        "learning_rate": 0.1,
    }
    setup = replace(spec.setup, agent=agent | {"diary": str(tmp_path / "diary")})
    with closing(Worker()) as worker:
        list(worker.run(setup, [Trial(Candidate({}), 0, 1, 1)]))
        daemon = psutil.Process(int((tmp_path / "diary.pid").read_text()))
        assert daemon.status() != psutil.STATUS_ZOMBIE
    with suppress(psutil.NoSuchProcess):
        assert daemon.status() == psutil.STATUS_ZOMBIE
