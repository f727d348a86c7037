import json
import os
import pickle
import zipfile

import pytest

from llmrl.execution.trial_folders import IN_USE, WORKSPACE, remove_abandoned
from llmrl.keys import masked_files
from llmrl.keys.masked_files import mask_files
from tests.support.logs import events, read

KEY, QUOTED = "9f8e7d6c5b4a39281706", 'pa"ss\\w0rd-77'


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("PGPASSWORD", QUOTED)
    monkeypatch.setenv("DB_PASSWORD", "features")


def test_text_is_masked_in_any_size_and_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr(masked_files, "_LARGEST_TEXT", 100)
    (tmp_path / "old.txt").write_bytes(f"café {KEY}".encode("cp1252"))
    (tmp_path / "long.log").write_text("x" * 100 + KEY)
    (tmp_path / "args.json").write_text(json.dumps([QUOTED, 1.5]))
    mask_files(tmp_path)
    assert (tmp_path / "old.txt").read_text("cp1252") == "café [redacted]"
    assert (tmp_path / "long.log").read_text() == "x" * 100 + "*" * len(KEY)
    assert json.loads((tmp_path / "args.json").read_text()) == ["[redacted]", 1.5]


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_checkpoint_loses_its_key_and_still_loads(tmp_path, protocol):
    saved = pickle.dumps({"token": KEY, "pass": "features", "features.weight": 1.5}, protocol)
    (tmp_path / "args.pkl").write_bytes(saved)
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", saved)
    mask_files(tmp_path)
    with zipfile.ZipFile(tmp_path / "model.pt") as archive:
        for data in archive.read("model/data.pkl"), (tmp_path / "args.pkl").read_bytes():
            assert pickle.loads(data) == {
                "token": "*" * 20,
                "pass": "*" * 8,
                "features.weight": 1.5,
            }


def test_events_lose_their_key_and_still_give_the_score(tmp_path):
    path = events(tmp_path, 0, [(f"|wandb_key|{KEY}|", 0, 0), ("score", 1, 2), ("score", 2, 3)])
    mask_files(tmp_path)
    assert KEY.encode() not in path.read_bytes()
    assert read(tmp_path, "tensorboard").metrics["score"] == 3


def test_the_users_own_files_are_untouched_and_a_pipe_is_not_read(tmp_path):
    own, trial = tmp_path / "key.txt", tmp_path / "trial"
    own.write_text(KEY)
    trial.mkdir()
    (trial / "soft").symlink_to(own)
    (trial / "hard").hardlink_to(own)
    os.mkfifo(trial / "pipe")
    mask_files(trial)
    assert (own.read_text(), (trial / "hard").read_text()) == (KEY, "[redacted]")


def test_what_a_killed_trial_wrote_is_masked(tmp_path):
    trial = tmp_path / "candidate/7"
    (trial / WORKSPACE).mkdir(parents=True)
    (trial / WORKSPACE / IN_USE).touch()
    (trial / "args.txt").write_text(KEY)
    remove_abandoned(tmp_path)
    assert [path.read_text() for path in trial.iterdir()] == ["[redacted]"]
