import pytest

from llmrl.core.errors import BadInput, BadValue
from tests.support.code import agent_source, option, reward_source, run_lines

GOOD = agent_source()
KNOBS = 'KNOBS = {"size": {"value": 1, "low": 0, "high": 3, "kind": "integer"}}'


@pytest.mark.parametrize("group", ["agent", "rewards"])
def test_the_shipped_source_is_embedded_and_stands_alone(group):
    embedded = option(group).embedded()
    assert embedded["file"] is None and "llmrl" not in embedded["source"]
    assert option(group, **embedded).embedded() == embedded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_users_file_is_read_as_it_was_saved(tmp_path, encoding):
    source = agent_source(top="# café")
    path = tmp_path / "my agent.py"
    path.write_bytes(source.replace("\n", "\r\n").encode(encoding))
    assert option("agent", file=str(path)).embedded() == {"source": source, "file": None}


def test_a_bad_file_is_named(tmp_path):
    path = tmp_path / "mine.py"
    with pytest.raises(BadInput, match=r"agent\.file: cannot read"):
        option("agent", file=str(path)).embedded()
    path.write_text("")
    with pytest.raises(BadInput, match=r"mine\.py cannot be used.\n.*class Agent"):
        option("agent", file=str(path)).embedded()
    with pytest.raises(BadInput, match="both set"):
        option("agent", GOOD, file=str(path))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (GOOD + "def (", "line 18: invalid syntax"),
        (GOOD.replace("class Agent", "class Learner"), "must define `class Agent`"),
        (GOOD.replace("def learned", "def table"), "`def learned(self)` in class Agent"),
        (GOOD.replace("def best_action", "def greedy"), "outside any class"),
        (GOOD.replace("act(self, observation)", "act(self)"), "Write `def act(self, observation)`"),
        (GOOD.replace("*step", "*step, info"), "observe has the wrong parameters"),
        ("import torch.nn\n" + GOOD, "line 1: torch.nn cannot be imported"),
        ("from . import x\n" + GOOD, "cannot be imported"),
        ("# llmrl: begin\n" + GOOD, "has no `# llmrl: end`"),
        (KNOBS.replace("size", "memory_mb") + GOOD, "'memory_mb' is taken"),
        (KNOBS.replace("size", "allow_unconfined") + GOOD, "is taken"),
    ],
    ids=range(11),
)
def test_the_static_check_says_what_to_mend(source, problem):
    with pytest.raises(BadValue) as caught:
        option("agent", source)
    assert problem in caught.value.problem


def test_the_static_check_runs_nothing(tmp_path):
    option("rewards", reward_source(top=f"open({str(tmp_path / 'ran')!r}, 'w')"))
    assert list(tmp_path.iterdir()) == []


def test_a_main_block_may_import_anything_and_is_not_run():
    assert run_lines("agent", "return 1", top="if __name__ == '__main__':\n import gymnasium") == 1


def test_a_declared_knob_takes_the_candidates_value():
    lines = "return KNOBS['size']['value']"
    assert [run_lines("agent", lines, KNOBS), run_lines("agent", lines, KNOBS, size=3)] == [1, 3]
    with pytest.raises(BadValue, match="Did you mean size"):
        run_lines("agent", lines, KNOBS, siz=3)
    with pytest.raises(BadValue, match="outside its range"):
        run_lines("agent", lines, KNOBS, size=4)


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_limit_must_be_usable(value):
    with pytest.raises(BadValue, match=r"rewards\.call_seconds"):
        option("rewards", call_seconds=value)
