import json
from statistics import fmean

import gymnasium
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.cli.main import main
from llmrl.storage.monitor_file import read_monitor

CLEAN = """\
#{"t_start": 1.5, "env_id": "None"}
r,l,t,success,collision,timeout
2.5,100,1.25,True,False,False
-1404.5,1999,2.5,False,True,True
3.5,301,4.0,True,True,False
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def summarize(tmp_path, capsys):
    def run(content, *flags, status=0):
        path = tmp_path / "monitor.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["summarize", str(path), *flags]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


def test_it_summarizes_all_rows_or_the_last(summarize, tmp_path):
    whole = summarize(CLEAN)
    assert (whole["episodes"], whole["mean_length"], whole["mean_success_reward"]) == (3, 800, 3)
    assert summarize(CLEAN, "--last", "2") == {
        "episodes": 2,
        "success_rate": 0.5,
        "collision_rate": 1,
        "timeout_rate": 0.5,
        "mean_reward": -700.5,
        "mean_length": 1150,
        "reward_std": 704,
        "length_std": 849,
        "mean_success_reward": 3.5,
        "monitor_csv": str(tmp_path / "monitor.csv"),
    }


@pytest.mark.parametrize("empty", ["", "\n", CLEAN[: CLEAN.index("r,l")], "r,l,t\n"])
def test_no_episodes_give_zeros(summarize, empty):
    assert {value for value in summarize(empty).values() if not isinstance(value, str)} == {0}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-8-sig"),
        CLEAN.upper(),
        EUROPEAN.replace("True", "WAHR").replace("False", "FALSCH"),
        EUROPEAN.replace("1404", "1.404").replace("1999", "1.999"),
        CLEAN.replace("-1404.5,1999", '"-1,404.5","1,999"').replace("success", "is_success"),
        'The "first run,,\n' + CLEAN.replace("False\n", "False\n,,,,,\n\n"),
        CLEAN.replace('#{"t_start": 1.5,', '"#{""t_start"": 1.5",').replace("True", "1"),
    ],
)
def test_a_spreadsheets_copy_reads_like_the_original(summarize, saved):
    assert summarize(saved) == summarize(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "4.5,20", "line 6: the row has 2 cells"),
        (CLEAN.replace("3.5", "#N/A"), "line 5: r='#N/A' is not a number"),
        (CLEAN.replace("3.5", "nan"), "line 5: r='nan' is not a number"),
        (CLEAN.replace("301", "30.5"), "line 5: l='30.5' is not a whole number"),
        (CLEAN.replace("4.0,True", "4.0,"), "line 5: success='' is neither"),
        (CLEAN.replace(",t,", ",r,"), "two columns are r"),
        ("r;l\n1,250;10\n", "line 2: r='1,250' may hold a decimal mark or a thousands mark"),
        ("reward,steps\n1,2\n", "no header with the columns r and l"),
    ],
)
def test_what_is_not_plainly_an_episode_is_refused_with_its_line(summarize, content, message):
    assert message in summarize(content, status=2)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5))
def test_any_reward_that_python_writes_is_read_back(tmp_path_factory, rewards):
    path = tmp_path_factory.getbasetemp() / "rewards.csv"
    path.write_text("r,l,t\n" + "".join(f"{reward},1,1\n" for reward in rewards))
    assert read_monitor(path).rewards == rewards


def test_it_reads_what_stable_baselines_writes(summarize, tmp_path):
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    with monitor.Monitor(gymnasium.make("CartPole-v1"), str(tmp_path / "real")) as env:
        for seed in range(3):
            env.reset(seed=seed)
            while not env.step(0)[2]:
                pass
    found = summarize((tmp_path / "real.monitor.csv").read_bytes())
    assert (found["episodes"], found["mean_reward"]) == (3, fmean(env.get_episode_rewards()))
