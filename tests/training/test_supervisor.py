import time
from contextlib import closing

import pytest

from llmrl.core.errors import OutOfBudget
from llmrl.core.trials import Trial
from llmrl.search.folder import read_spec
from llmrl.training.supervisor import Worker
from tests.support.studies import ROOT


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
