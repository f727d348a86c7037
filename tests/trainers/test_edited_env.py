"""With env=custom, the agent trains on the edited environment and is scored on the unedited one."""

import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.trials import Trial
from llmrl.trainers.trial import run_trial
from tests.support.own import corridor, write
from tests.support.studies import spec_of

EDIT = ["agent.edit=[corridor.py]", "llm=manual", "training.episodes=40"]


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return corridor(tmp_path)


def trial(settings, old="", new=""):
    spec = spec_of(*settings, *EDIT)
    text = spec.baseline.values["corridor.py"]
    assert old in text
    values = spec.baseline.values | {"corridor.py": text.replace(old, new, 1)}
    return run_trial(spec.setup, Trial(Candidate(values), 1))


def test_with_no_change_it_trains_exactly_as_it_would_unconfined(settings):
    plain = spec_of(*settings, *EDIT[1:])
    confined, free = trial(settings), run_trial(plain.setup, Trial(plain.baseline, 1))
    assert confined.curve == free.curve and confined.metrics.items() < free.metrics.items()
    assert free.metrics.keys() - confined.metrics.keys() == {"trend", "curve_area"}


def test_an_edited_reward_changes_what_is_learned_but_not_how_it_is_scored(settings):
    outcome = trial(settings, "reward = done - 0.01", "reward = 100 * (not action) - 0.01")
    assert outcome.curve[-1] > 1000 and outcome.metrics["score"] < 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Discrete(9)", "Discrete(10)", "changes the observation space"),
        (
            "self.steps += 1",
            "open('SECRET').read()",
            r'(?s)"corridor.py", line \d+.*PermissionError',
        ),
    ],
)
def test_a_changed_space_or_a_forbidden_file_fails_the_trial(settings, tmp_path, old, new, cause):
    secret = write(tmp_path / ".env", "A=1")
    with pytest.raises(TrialError, match=cause):
        trial(settings, old, new.replace("SECRET", str(secret)))


def test_no_verdict_may_rest_on_a_metric_of_the_edited_training(settings):
    assert spec_of(*settings, *EDIT[1:], "objective.metric=curve_area")
    with pytest.raises(BadInput, match="curve_area"):
        spec_of(*settings, *EDIT, "objective.metric=curve_area")
