import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.presets.llm_agent.trajectories import read_trajectories
from tests.support.studies import ROOT

pytestmark = pytest.mark.pictures

RUN = {
    "model": "m",
    "env": "e",
    "states": [0, 1, 1, 2],
    "actions": [0, 1, 1, 1],
    "rewards": [0, 0, 1, 2],
}


def saved(folder, *lines, encoding="utf-8"):
    text = "\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    (folder / "runs.jsonl").write_bytes(text.encode(encoding))
    return folder / "runs.jsonl"


def test_it_prints_rewards_and_actions_and_draws_both_heatmaps(tmp_path, capsys):
    other = {key.title(): value for key, value in (RUN | {"rewards": [5, 0, 0, 0]}).items()}
    pole = RUN | {"env": "$p$", "model": "=n", "states": [[0.5, 1e9, -1]] * 5}
    path = saved(tmp_path, RUN, "", other, pole, encoding="utf-8-sig")
    assert main(["analyze", str(path), "--dims", "0,2"]) == 0
    row = capsys.readouterr().out.splitlines()[1].split()
    assert row == ["m", "2", "8", "4.00", "1.00", "0.81", "67%", "0:", "25%", "1:", "75%"]
    for name in ("action_dist", "state_visits"):
        assert (tmp_path / f"runs_{name}.png").read_bytes().startswith(b"\x89PNG")


def test_fallbacks_are_counted_when_every_run_was_cut_short(tmp_path, capsys):
    cut = RUN | {"whole": False, "sources": ["agent", "fallback", "fallback", "agent"]}
    assert main(["analyze", str(saved(tmp_path, cut))]) == 0
    assert "These include 2 actions that the fallback took" in capsys.readouterr().out


def test_a_stored_file_is_read():
    runs = read_trajectories(ROOT / "tests/fixtures/format_1_runs/sweep/trajectories.jsonl")
    assert {(run.env, run.width) for run in runs} == {("frozenlake", 4), ("blackjack", None)}


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ('{"model": "m", "env', "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ([1], "not a JSON object"),
        ({"model": "m"}, "no env"),
        (RUN | {"rewards": [1]}, "4 actions and 1 rewards"),
        (RUN | {"rewards": [0, 0, float("nan"), 0]}, "finite numbers"),
        (RUN | {"actions": [0, 0.5, 1, 1]}, "whole numbers"),
        (RUN | {"states": [[0, 1]] * 4}, "differ in size"),
        (RUN | {"format": 2}, "newer llmrl"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_reported_by_its_number(tmp_path, capsys, bad, words):
    assert main(["analyze", str(saved(tmp_path, RUN, "", bad, RUN))]) == 2
    said = capsys.readouterr().err
    assert "line 3: " in said and words in said and not list(tmp_path.glob("*.png"))


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=2), st.lists, max_leaves=6
)


@given(st.sampled_from([*RUN, "width", "available_actions", "format", "sources"]), VALUES)
def test_any_value_is_read_or_refused(tmp_path_factory, key, value):
    path = saved(tmp_path_factory.getbasetemp(), RUN | {key: value})
    try:
        assert len(read_trajectories(path)[0].states) == 4
    except BadInput as error:
        assert "line 1: " in str(error)
