"""Real Ray clusters. Ray probes outside addresses as it starts, so they get only loopback."""

import contextlib
import fcntl
import importlib.util
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile

import pytest

from tests.support.studies import ROOT

_ISOLATED = ["unshare", "--map-root-user", "--net", sys.executable, "-c"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
NODE = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 80_000_000}


def isolated(function, *arguments, cwd):
    """Call a test module's function, with strings, in a network namespace of its own."""
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs the ray extra")
    probe = [*_ISOLATED, "import socket; print(socket.if_nameindex())"]
    if (
        not shutil.which("unshare")
        or subprocess.run(probe, capture_output=True, text=True).stdout != "[(1, 'lo')]\n"
    ):
        pytest.skip("Ray may start only in a loopback-only network namespace, and none can be made")
    code = f"import sys; from {function.__module__} import {function.__name__} as call"
    ran = subprocess.run(
        [*_ISOLATED, f"{code}; call(*sys.argv[1:])", *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout
    return ran.stdout


@contextlib.contextmanager
def ray_cluster():
    """A cluster that has its head node."""
    assert socket.if_nameindex() == [(1, "lo")], "there is a network beside loopback"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        os.environ.update(HOME=name, RAY_TMPDIR=name, RAY_USAGE_STATS_ENABLED="0")
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(**NODE, include_dashboard=False)
            yield cluster
        finally:
            sys.modules["ray"].shutdown()
            cluster.shutdown()
