import json

import pytest

from llmrl.core.errors import BadInput
from llmrl.trainers.reported import read_results

NAMES = {"score": "eval/reward"}


@pytest.mark.parametrize(
    ("name", "text", "results"),
    [
        (
            "stdout.txt",
            '{"eval/reward": 9}\n50%\r{"eval/reward": [1, 2.5]}\r\n{oops\nDone.',
            "stdout",
        ),
        ("r.json", '\ufeff{"eval/reward": [1, 2.5], "note": "x"}', "r.json"),
        ("r.json", '[{"eval/reward": 1}, {"eval/reward": 2.5}]', "*.json"),
        (
            "logs/run_1/r.jsonl",
            '{"eval/reward": 1}\n\n{"loss": 3}\n{"eval/reward": 2.5}\n',
            "r.jsonl",
        ),
        ("progress.csv", "loss,eval/reward\nnan,1\n3,\n4\n5,25e-1\n", "progress.csv"),
        ("r.csv", "\ufeffMy run\r\nStep;Eval/Reward\r\n\r\n1;1\r\n2;2,5\r\n;\r\n", "r.csv"),
    ],
)
def test_each_form_gives_the_same_numbers(tmp_path, name, text, results):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(text.encode())
    assert read_results(tmp_path, results, NAMES) == ({"score": [1, 2.5]}, 1)


def test_nested_names_are_joined_by_dots(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps({"test": {"mean": 2, "won": True}}))
    names = {"score": "test.mean", "won": "test.won"}
    assert read_results(tmp_path, "r.json", names)[0] == {"score": [2], "won": [1]}


def test_the_monitors_of_parallel_environments_are_merged_as_their_episodes_ended(tmp_path):
    (tmp_path / "0.monitor.csv").write_text("#{}\nr,l,t,is_success\n1,10,0,False\n4,50,0,True\n")
    (tmp_path / "1.monitor.csv").write_text("#{}\nr,l,t,is_success\n2,20,0,False\n3,20,0,True\n")
    series, last = read_results(tmp_path, "monitor", {"score": "score", "won": "success"})
    assert (series, last) == ({"score": [1, 2, 3, 4], "won": [0, 0, 1, 1]}, 100)


def test_tensorboard_events_are_read_in_the_order_of_their_steps(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "tb" / "PPO_1") as writer:
        writer.add_scalar("eval/reward", 2.5, 20, new_style=True)
        writer.add_scalar("eval/reward", 1.0, 10)
        writer.add_text("note", "words", 10)
    for results in ("tensorboard", "tb"):
        assert read_results(tmp_path, results, NAMES) == ({"score": [1, 2.5]}, 1)


@pytest.mark.parametrize(
    ("files", "results", "said"),
    [
        ({"stdout.txt": "reward 3"}, "stdout", "no line of JSON"),
        ({"stdout.txt": '{"reward": 3}'}, "stdout", "no eval/reward. They have reward"),
        ({"stdout.txt": '{"eval/reward": 1, "eval/reward": 2}'}, "stdout", "twice"),
        ({"other.json": "{}"}, "r.json", "which holds other.json"),
        ({"a.json": "{}", "b.json": "{}"}, "*.json", "several files"),
        ({"r.json": "[" * 50 + "]" * 50}, "r.json", "nested over 20"),
        ({"r.csv": "a,b\n1,2\n"}, "r.csv", "It has a, b"),
        ({"r.csv": "eval/reward,eval/reward\n1,2\n"}, "r.csv", "two columns"),
        ({"r.csv": "eval/reward\n1\nhigh\n"}, "r.csv", "line 3"),
    ],
)
def test_results_that_cannot_be_read_say_what_is_there(tmp_path, files, results, said):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=said):
        read_results(tmp_path, results, NAMES)
