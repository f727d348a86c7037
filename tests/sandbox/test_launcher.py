import subprocess
import sys

import psutil
import pytest

from llmrl.core.errors import BadInput, TrialError
from llmrl.sandbox import launcher
from tests.support.code import agent_source, failure_of, machine_with, made_agent, option, run_lines

PARENT = """
from gymnasium.spaces import Discrete
from tests.support.code import agent_source, made_agent
with made_agent(agent_source("while True: pass")) as agent:
    print("ready", flush=True)
    agent.act(0)
"""


def test_without_isolation_code_is_refused_unless_allowed():
    with machine_with():
        for group in ("agent", "rewards"):
            with pytest.raises(BadInput, match=f"{group}.allow_unconfined=true"):
                option(group).isolation()
            with pytest.raises(BadInput, match="cannot be confined"):
                run_lines(group, "return 1")
            assert option(group, allow_unconfined=True).isolation() == "none"
        assert run_lines("agent", "return 1", allow_unconfined=True) == 1


def test_allowing_unconfined_code_keeps_the_isolation_that_there_is():
    assert option("agent", allow_unconfined=True).isolation() in launcher.MECHANISMS


def test_children_die_when_their_parent_is_killed(pytestconfig):
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as parent:
        assert parent.stdout.readline() == b"ready\n"
        zygote, child = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    child.wait(20)
    assert not child.is_running()
    for _ in range(200):  # an orphan stays a zombie where nothing reaps it
        try:
            if zygote.status() == psutil.STATUS_ZOMBIE:
                return
            zygote.wait(0.1)
        except psutil.TimeoutExpired:
            continue
        except psutil.NoSuchProcess:
            return
    pytest.fail("the zygote outlived its parent")


def test_a_killed_zygote_fails_one_trial_and_is_replaced():
    with made_agent(agent_source("while True: pass")) as agent:
        launcher.shared()._process.kill()
        with pytest.raises(TrialError) as caught:
            agent.act(0)
    assert caught.value.kind == "crash"
    assert run_lines("agent", "return 1") == 1


def test_trials_leave_no_process_file_or_pin_behind():
    run_lines("agent", "return 0")
    me, zygote = psutil.Process(), psutil.Process(launcher.shared()._process.pid)
    before = me.num_fds(), zygote.num_fds(), me.cpu_affinity()
    for group in ("agent", "rewards"):
        run_lines(group, "return 0")
        failure_of(group, "1 / 0")
        failure_of(group, "return 0", top="1 / 0")
    assert (me.num_fds(), zygote.num_fds(), me.cpu_affinity()) == before
    assert zygote.children() == []


def test_the_kernel_limits_processor_time():
    failure = failure_of("rewards", "while True: pass", cpu_seconds=1, call_seconds=60)
    assert failure.kind == "timeout" and "processor time" in str(failure)


def test_the_standard_library_and_numpy_can_be_imported():
    if option("agent").isolation() != "landlock+seccomp":
        pytest.skip("needs Landlock")
    lines = """
        import cmath, datetime, decimal, fractions, logging, queue, warnings
        import numpy as np, numpy.fft, numpy.ma, numpy.polynomial, numpy.typing
        warnings.warn("shown with its source line")
        np.float64(1) / 0, np.percentile([1, 2], 50), np.unique([1]), np.fft.fft([1, 2])
        big = np.ones((800, 800))
        return int((big @ big)[0, 0] * np.linalg.solve(np.eye(2), [1, 1])[0]) // 400
    """
    assert run_lines("agent", lines) == 2
