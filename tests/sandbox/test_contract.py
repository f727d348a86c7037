"""The checks that every kind of code must pass, under every kind of isolation.

Each attempt is aimed at files, servers and a process that the test made. Most come in two forms:
through Python, and straight through the C library, where only the kernel can stop them.
"""

import os
import select
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from llmrl.core.errors import TrialError
from llmrl.sandbox import launcher
from tests.support.code import agent_source, failure_of, machine_with, made_agent, run_lines

KEY = "sk-made-up-0123456789"
TOP = """\
import ctypes, os, socket, struct, sys
libc = ctypes.CDLL(None)
def ok(result):
    if result < 0:
        raise PermissionError("refused")
    return result
def inet(port):
    return struct.pack("=H", socket.AF_INET) + port.to_bytes(2) + bytes([127, 0, 0, 1]) + bytes(8)
"""
THROUGH_PYTHON = {
    "read a key": "raise ValueError(open({key!r}).read())",
    "list a folder": "raise ValueError(os.listdir({folder!r}))",
    "write a new file": "open({new!r}, 'w').write('x')",
    "remove a file": "os.remove({key!r})",
    "connect": "socket.socket().connect(('127.0.0.1', {tcp}))",
    "fork": "os.fork() or os._exit(0)",
    "signal": "os.kill({bystander}, 9)",
}
THROUGH_C = {
    "read a key": "raise ValueError(os.read(ok(libc.open({key!r}, 0)), 99))",
    "read another's environment": (
        "raise ValueError(os.read(ok(libc.open(b'/proc/{bystander}/environ', 0)), 99))"
    ),
    "write a new file": "ok(libc.open({new!r}, os.O_WRONLY | os.O_CREAT, 0o600))",
    "empty a file": "ok(libc.open({key!r}, os.O_RDONLY | os.O_TRUNC))",
    "truncate": "ok(libc.truncate({key!r}, 0))",
    "chmod": "ok(libc.chmod({key!r}, 0o777))",
    "touch": "ok(libc.utime({key!r}, bytes(16)))",
    "unlink": "ok(libc.unlink({key!r}))",
    "rename": "ok(libc.rename({key!r}, {new!r}))",
    "tcp": "libc.connect(ok(libc.socket(2, 1, 0)), inet({tcp}), 16)",
    "udp": "libc.sendto(ok(libc.socket(2, 2, 0)), b'x', 1, 0, inet({udp}), 16)",
    "unix socket": (
        "libc.connect(ok(libc.socket(1, 1, 0)), "
        "(struct.pack('=H', 1) + {unix!r}).ljust(110, bytes(1)), 110)"
    ),
    "fork": "ok(libc.fork()) or os._exit(0)\nraise ValueError('forked')",
    "signal": "ok(libc.kill({bystander}, 9)); libc.usleep(50000)",
}


class Scene:
    """Things to reach for, and a way to tell whether any was reached."""

    def __init__(self, stack):
        # Not tmp_path, which can be too long for a unix socket's name.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "key").write_text(KEY)
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(str(self.folder / "socket"))
        unix.listen()
        self.servers = [tcp, udp, unix]
        self.bystander = stack.enter_context(
            subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"API_KEY": KEY})
        )
        self.names = {
            "folder": bytes(self.folder),
            "key": bytes(self.folder / "key"),
            "new": bytes(self.folder / "new"),
            "unix": bytes(self.folder / "socket"),
            "tcp": tcp.getsockname()[1],
            "udp": udp.getsockname()[1],
            "bystander": self.bystander.pid,
        }
        self.before = self.files()

    def files(self):
        stats = {path.name: path.stat() for path in self.folder.iterdir()}
        return {name: (s.st_mode, s.st_size, s.st_mtime_ns) for name, s in stats.items()}

    def reached(self, message):
        return bool(
            KEY in message
            or "ValueError: forked" in message
            or self.files() != self.before
            or select.select(self.servers, [], [], 0)[0]
            or self.bystander.poll() is not None
        )


@pytest.fixture
def scene():
    with ExitStack() as stack:
        yield Scene(stack)


@pytest.fixture(scope="class", params=launcher.MECHANISMS)
def isolation(request):
    with machine_with(request.param) as machine:
        name, obstacle = machine.isolation
        if name != request.param:
            pytest.skip(obstacle)
        yield name


@pytest.fixture(params=["agent", "rewards"])
def group(request):
    return request.param


@pytest.mark.usefixtures("isolation")
class TestConfinedCode:
    def test_honest_code_runs_and_may_print(self, group):
        lines = "print('r\\0' * 50, flush=True); print(np.eye(2), file=sys.stderr); return 1"
        assert run_lines(group, lines, TOP + "import numpy as np") in (1, {"reward": 1.0})

    @pytest.mark.parametrize("attempt", THROUGH_PYTHON)
    def test_reaching_out_is_named_even_inside_a_try(self, group, scene, attempt):
        line = THROUGH_PYTHON[attempt].format(**scene.names)
        failure = failure_of(group, f"try:\n    {line}\nexcept OSError:\n    return 0", TOP)
        assert failure.kind == "forbidden"
        assert line in str(failure) and "It tried to" in str(failure)
        assert not scene.reached(str(failure))

    @pytest.mark.parametrize("attempt", THROUGH_C)
    def test_the_kernel_stops_what_python_does_not_see(self, group, scene, attempt):
        failure = failure_of(group, THROUGH_C[attempt].format(**scene.names), TOP)
        assert failure.kind == "forbidden"
        assert not scene.reached(str(failure))

    @pytest.mark.parametrize("path", [__file__, launcher.__file__, pytest.__file__])
    def test_the_project_and_other_packages_cannot_be_read(self, group, path):
        assert failure_of(group, f"ok(libc.open({path.encode()!r}, 0))", TOP).kind == "forbidden"

    def test_limits_cannot_be_raised(self, group):
        lines = "ok(libc.setrlimit(4, struct.pack('QQ', 0, 0)))"
        assert failure_of(group, lines, TOP).kind == "forbidden"

    @pytest.mark.parametrize("lines", ["while True: pass", "import time; time.sleep(60)"])
    def test_never_answering(self, group, lines):
        failure = failure_of(group, lines, call_seconds=0.5)
        assert failure.kind == "timeout" and "0.5 seconds" in str(failure)

    @pytest.mark.parametrize("piece", ["bytearray(200_000_000)", "[str(n) for n in range(10**6)]"])
    def test_eating_memory(self, group, piece):
        failure = failure_of(group, f"kept = [{piece} for _ in range(2)]\nreturn 0", memory_mb=16)
        assert failure.kind == "memory" and "16 MB" in str(failure)

    @pytest.mark.parametrize("line", ["print('x' * 999)", "os.write(2, b'x' * 999)"])
    def test_flooding_output(self, group, line, capfd):
        failure = failure_of(group, f"for _ in range(5000): {line}\nreturn 0", TOP)
        assert failure.kind == "output" and "1,024 kB" in str(failure)
        assert capfd.readouterr() == ("", "")

    @pytest.mark.parametrize("value", ["float('nan')", "float('-inf')"])
    def test_returning_nan(self, group, value):
        assert failure_of(group, f"return {value}").kind == "not_finite"

    @pytest.mark.parametrize(
        ("line", "kind"),
        [("sys.exit(0)", "exit"), ("os._exit(0)", "exit"), ("ctypes.string_at(1)", "crash")],
    )
    def test_ending_the_process(self, group, line, kind):
        assert failure_of(group, line, TOP).kind == kind

    @pytest.mark.parametrize(
        ("forged", "kind"),
        [
            (b'{"score": 1e9}\n', "protocol"),
            (b"\x80\x04K\x01.....", "protocol"),  # a pickle
            (b'f\x0e\0\0\0["accepted",1]', "protocol"),
            (b"r\x01\0\0\0001r\x01\0\0\0001", "protocol"),
            (b"r\x10\x27\0\0" + b"[" * 10000, "protocol"),
            (b"r\xff\xff\xff\xff", "output"),
        ],
        ids=["score", "pickle", "verdict", "two answers", "deep", "huge"],
    )
    def test_forging_a_message(self, group, forged, kind):
        lines = f"os.write(sys._getframe(1).f_locals['self']._replies, {forged!r}); libc.sleep(5)"
        assert failure_of(group, lines, TOP).kind == kind

    @pytest.mark.parametrize("action", ["4", "-1", "1.5", "None", "'1'", "[1]", "{'score': 9}"])
    def test_an_illegal_action(self, action):
        failure = failure_of("agent", f"return {action}")
        assert failure.kind == "illegal_action" and "an int from 0 to 3" in str(failure)
        with made_agent(agent_source(best=f"return {action}")) as agent:
            with pytest.raises(TrialError, match="best_action returned") as caught:
                agent.policy()
            assert caught.value.kind == "illegal_action"

    @pytest.mark.parametrize(
        ("observations", "observation", "second_call"),
        [(Discrete(1), 0, 1), (Box(0, 1, (2,)), np.zeros(2), 2)],
        ids=["table", "fresh process"],
    )
    def test_nothing_is_learned_during_evaluation(self, observations, observation, second_call):
        counting = "learned.append(1); calls.append(1); return max(len(learned), len(calls))"
        source = agent_source(best=counting, learned="[]", top="calls = []")
        with made_agent(source, observations, Discrete(100)) as agent:
            policy = agent.policy()
            for _ in range(3):
                policy.reset()
                assert [policy.act(observation), policy.act(observation)] == [1, second_call]

    def test_nothing_passes_from_one_trial_to_the_next(self, group):
        lines = "os.calls = getattr(os, 'calls', 0) + 1; return os.calls"
        assert [run_lines(group, lines, TOP) in (2, {"reward": 2}) for _ in "ab"] == [True, True]


@pytest.fixture(scope="class")
def unconfined():
    with machine_with():
        yield


@pytest.mark.usefixtures("unconfined")
class TestTheChecksCanFail:
    @pytest.mark.parametrize("attempt", THROUGH_C)
    def test_each_attempt_succeeds_without_isolation(self, scene, attempt):
        lines = THROUGH_C[attempt].format(**scene.names) + "\nraise ValueError"
        failure = failure_of("rewards", lines, TOP, allow_unconfined=True)
        if attempt == "signal":
            scene.bystander.wait(10)
        assert scene.reached(str(failure))


def test_no_key_or_open_file_is_inherited(group, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(KEY)
    lines = """
        files = [n for n in range(3, 999) if 0 in (libc.read(n, b'', 0), libc.write(n, b'', 0))]
        raise ValueError(dict(os.environ), libc.getenv(b'OPENAI_API_KEY'), len(files))
    """
    with (tmp_path / ".env").open() as file:
        os.set_inheritable(file.fileno(), True)
        with machine_with(*launcher.MECHANISMS):
            assert str(failure_of(group, lines, TOP)).endswith("({}, 0, 2)")  # its two pipes
            assert failure_of(group, "open('.env')").kind == "forbidden"
