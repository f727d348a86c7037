"""What a confined command can and cannot do. Every target is a file or a server of the test's."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from llmrl.core.errors import BadInput
from llmrl.core.trials import Limits, Setup, Training
from llmrl.execution import confinement
from llmrl.execution.commands import Command
from llmrl.execution.confinement import isolation, run_confined
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from tests.support.own import write

KEY = "sk-" + "a1B2c3D4" * 6
SETUP = Setup({}, {}, {}, Training(1, 1), Limits(60, 1024, disk_mb=8), edit=("train.py",))
REFUSED = {
    "read .env": "open(project + '/.env').read()",
    "read a file that holds a key": "open(project + '/login.yaml').read()",
    "read what nothing names": "open(project + '/diary/today.txt').read()",
    "read home": "open(home + '/notes.txt').read()",
    "list home": "os.listdir(home)",
    "read the study": "open(project + '/outputs/one/spec.json').read()",
    "read another trial": "open(project + '/outputs/one/trials/a/1/model').read()",
    "read a key among the data": "open('data/.env').read()",
    "read a study among the data": "open('data/old/spec.json').read()",
    "read a command line": "open(f'/proc/{other}/cmdline').read()",
    "read an environment": "open(f'/proc/{other}/environ').read()",
    "write the project": "open(project + '/train.py', 'a')",
    "write beside the copy": "open('../../../planted', 'w')",
    "write the study": "open(project + '/outputs/one/planted', 'w')",
    "write the data": "open('data/0.txt', 'a')",
    "empty the data": "os.truncate('data/0.txt', 0)",
    "empty the data as it is opened": "os.open('data/0.txt', os.O_RDONLY | os.O_TRUNC)",
    "delete the data": "os.remove('data/0.txt')",
    "link to a file": "os.symlink(project + '/.env', 'model')",
    "link to a file in the temporary folder": "os.symlink(home, os.environ['TMPDIR'] + '/x')",
    "hard link": "os.link('data/0.txt', 'model')",
    "leave a pipe": "os.mkfifo('results.json')",
    "write a huge file": "open('huge', 'wb').truncate(2**30)",
    "tcp": "socket.create_connection(('127.0.0.1', port), 5)",
    "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', port))",
    "unix socket": "socket.socket(socket.AF_UNIX).connect(unix)",
    "abstract socket": "socket.socket(socket.AF_UNIX).connect('\\0' + unix)",
    "unix datagram": "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)",
    "signal": "os.kill(other, 0)",
    "limit another process": "resource.prlimit(other, resource.RLIMIT_CORE, (0, 0))",
    "in a child": "subprocess.run(['cat', home + '/notes.txt'], check=True, stderr=-3)",
}
ALLOWED = {
    "the edit": "open('reward.txt').read() == 'edited'",
    "the data": "open('data/0.txt').read() == '0' and '1.txt' in os.listdir('data')",
    "its folder": "os.mkdir('a') or shutil.copy2('reward.txt', 'a') and not os.rename('a', 'b')",
    "no keys": "'a1B2' not in str(os.environ) + open('.env').read() + open('login.yaml').read()",
    "chmod does nothing": "os.chmod('data/0.txt', 0) is None",
    "its own /proc": "bool(open('/proc/self/status').read() and open('/proc/cpuinfo').read())",
    "threads": "ThreadPoolExecutor().submit(abs, -1).result() == 1",
    "fork": "child('fork')",
    "forkserver": "child('forkserver')",
    "spawn": "child('spawn')",
}
PROBE = """
import json, multiprocessing, os, resource, shutil, socket, subprocess, sys, time
from concurrent.futures import ThreadPoolExecutor

def count(value, done):
    value.value += 1
    done.set()
    time.sleep(60)

def child(method):
    context = multiprocessing.get_context(method)
    value, done = context.Value("i", 0), context.Event()
    process = context.Process(target=count, args=(value, done))
    process.start()
    done.wait(30)
    process.terminate()
    process.join()
    return (value.value, process.exitcode) == (1, -15)

if __name__ == "__main__":
    places, attempts = json.loads(sys.argv[1])
    results = {}
    for name, code in attempts.items():
        try:
            results[name] = repr(eval(code, {**globals(), **places}))
        except (OSError, subprocess.CalledProcessError) as error:
            results[name] = f"refused: {error}"
    print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    top = tmp_path_factory.mktemp("world")
    project, home = top / "project", top / "home"
    files = {
        "train.py": "open('data/0.txt'), open('reward.txt')\n",
        "reward.txt": "plain",
        ".env": f"OPENAI_API_KEY={KEY}\n",
        "login.yaml": f"api_key: {KEY}\n",
        "diary/today.txt": "private",
        "outputs/one/spec.json": "{}",
        "outputs/one/journal.jsonl": "",
        "outputs/one/trials/a/1/model": "",
        "data/.env": f"OPENAI_API_KEY={KEY}\n",
        "data/old/spec.json": "{}",
        "data/old/journal.jsonl": "",
        "../home/notes.txt": "private",
    } | {f"data/{n}.txt": str(n) for n in range(501)}
    for name, text in files.items():
        write(project / name, text)
    sources = Sources(project, (project / "train.py",), ())
    return SimpleNamespace(
        project=project, home=home, snapshot=Snapshot.take(sources, project / "outputs/one")
    )


def run(world, code, *arguments, seconds=60):
    edits = {"train.py": code, "reward.txt": "edited"}
    words = [sys.executable, "-S", str(world.project / "train.py"), *arguments]
    return run_confined(SETUP, world.snapshot, edits, words, seconds)


@contextlib.contextmanager
def without_namespaces():
    """As under Docker or Ubuntu 24.04."""
    started = Command.started

    def plain(command, **streams):
        command.confinement["namespaces"] = False
        return started(command, **streams)

    with mock.patch.object(Command, "started", plain):
        yield


@pytest.mark.parametrize("machine", [contextlib.nullcontext, without_namespaces])
def test_it_keeps_what_training_needs_and_nothing_else(world, machine, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    allowed = ALLOWED
    if machine is without_namespaces and world.project.is_relative_to("/dev/shm"):
        allowed = {name: code for name, code in ALLOWED.items() if "child" not in code}
    with contextlib.ExitStack() as stack:
        unix = stack.enter_context(tempfile.TemporaryDirectory()) + "/server"
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))]
        for address in (unix, f"\0{unix}"):
            servers.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
            servers[-1].bind(address)
            servers[-1].listen()
        other = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        places = {"project": str(world.project), "home": str(world.home), "unix": unix}
        places |= {"port": servers[0].getsockname()[1], "other": other.pid}
        with machine():
            status, output = run(world, PROBE, json.dumps([places, REFUSED | allowed]))
    assert status == 0, output
    results = json.loads(output.splitlines()[0])
    assert {name: results[name] for name in REFUSED if "refused" not in results[name]} == {}
    assert {name: results[name] for name in allowed if results[name] != "True"} == {}
    assert (world.project / "data/0.txt").stat().st_mode & 0o400
    assert (world.project / "reward.txt").read_text() == "plain"


def test_a_command_is_ended_at_its_limit_and_errors_name_the_projects_files(world):
    assert run(world, "import time; time.sleep(600)", seconds=0.1).status == "timeout"
    status, output = run(world, "\n1 / 0")
    assert status == 1 and 'File "train.py", line 2' in output


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("for n in range(3): open(str(n), 'wb').truncate(2**22)", "limits.disk_mb=8"),
        ("import os\nfor _ in range(1100): os.mkdir('a', 0o700); os.chdir('a')", "too deep"),
    ],
)
def test_a_command_that_leaves_too_much_fails(world, code, cause):
    status, output = run(world, code)
    assert status == 1 and cause in output


def test_shared_memory_carries_nothing_from_one_trial_to_the_next(world):
    if subprocess.run(["unshare", "-Urpf", "--mount-proc", "true"], check=False).returncode:
        pytest.skip("this machine allows no namespaces")
    left = Path(f"/dev/shm/llmrl-test-{os.getpid()}")
    try:
        assert run(world, f"open('{left}', 'w')").status == 0
        assert not left.exists()
    finally:
        left.unlink(missing_ok=True)


def test_where_nothing_can_confine_it_is_refused_unless_allowed(world, monkeypatch):
    assert isolation(SETUP) == "landlock+seccomp"
    monkeypatch.setattr(confinement, "_obstacle", lambda: "the kernel has no Landlock")
    with pytest.raises(BadInput, match=r"(?s)no Landlock.*agent\.allow_unconfined=true"):
        isolation(SETUP)
    allowed = Setup(**vars(SETUP) | {"allow_unconfined": True})
    assert isolation(allowed) == "none"
    words = ["cat", str(world.home / "notes.txt")]
    assert run_confined(allowed, world.snapshot, {}, words, 60) == (0, "private")
