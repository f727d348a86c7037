import pytest

from llmrl.core.errors import Halt
from llmrl.llm.tape import read_calls
from tests.support import unruly
from tests.support.studies import QUICK, command, run, scripted, stop, summary_of, tune

KINDS = {
    "raise": "exception",
    "exit": "exit",
    "hard_exit": "exit",
    "segfault": "crash",
    "nan": "illegal_action",
    "memory": "memory",
    "hang": "timeout",
}


@pytest.mark.parametrize("flags", [[], ["-m"]], ids=["plain", "sweeper"])
def test_a_trial_that_goes_wrong_fails_alone_and_the_model_is_told_why(tmp_path, flags):
    variants = [*({"agent.mischief": name} for name in KINDS), {"agent.learning_rate": 0.7}]
    settings = [
        *QUICK,
        *unruly.OVERRIDES,
        *scripted(tmp_path, tune(*variants), stop()),
        f"variants={len(variants)}",
        "gate.looks=[4]",
        "limits.seconds=6",
        "limits.memory_mb=500",
    ]
    command(*flags, *settings, "hydra.run.dir=out/0", "hydra.sweep.dir=out", cwd=tmp_path)
    *failed, healthy = summary_of(tmp_path / "out/0")["cycles"][0]["variants"]
    assert [variant["failure"]["kind"] for variant in failed] == list(KINDS.values())
    assert all(v["verdict"] == "invalid" and v["screen"] is None for v in failed)
    assert healthy["failure"] is None and healthy["screen"]
    told = list(read_calls(tmp_path / "out/0"))[1].messages[-1].content
    for cause in ("ZeroDivisionError", "Segmentation fault", "limits.seconds", "limits.memory_mb"):
        assert cause in told
    assert "/" not in failed[0]["failure"]["message"] + failed[3]["failure"]["message"]


def test_a_baseline_that_cannot_run_stops_at_once_with_its_traceback(tmp_path):
    settings = [*unruly.OVERRIDES, *scripted(tmp_path, stop()), "agent.mischief=raise"]
    with pytest.raises(Halt, match=r"(?s)baseline cannot run.*unruly\.py.*on purpose"):
        run(tmp_path / "study", *settings)
    assert list(read_calls(tmp_path / "study")) == []


def test_a_fault_of_the_machine_is_retried_and_then_stops_the_study_resumably(tmp_path):
    variants = [{"agent.mischief": "killed_once"}, {"agent.mischief": "full_disk"}]
    settings = [*unruly.OVERRIDES, *scripted(tmp_path, tune(*variants))]
    with pytest.raises(Halt, match=r"(?s)No space left.*llmrl resume"):
        run(tmp_path / "study", *settings, f"agent.diary='{tmp_path / 'diary'}'")
    assert (tmp_path / "diary.killed").exists()
    (tmp_path / "diary.mended").touch()
    command("resume", "study", cwd=tmp_path)
    variants = summary_of(tmp_path / "study")["cycles"][0]["variants"]
    assert [variant["flags"] for variant in variants] == [["no_effect"]] * 2
