"""Runs `llmrl ARGUMENTS` on a Ray cluster of two nodes, and kills one while a trial runs on it.

Ray probes outside addresses as it starts, so this refuses to run beside any network but loopback.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.studies import wait_until


def main(arguments):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    small = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 80_000_000}
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(HOME=name, RAY_TMPDIR=name, RAY_USAGE_STATS_ENABLED="0")
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(**small, include_dashboard=False)
            doomed = cluster.add_node(**small)
            raylet = psutil.Process(doomed.all_processes["raylet"][0].process.pid)
            address = f"hydra.launcher.ray.init.address={cluster.address}"
            with subprocess.Popen([sys.executable, "-m", "llmrl", *arguments, address]) as driver:

                def is_training():
                    assert driver.poll() is None
                    waiting = Path("waiting").glob("*")
                    return {int(path.name) for path in waiting} & {
                        p.pid for p in raylet.children(True)
                    }

                try:
                    wait_until(is_training, 400)
                    cluster.remove_node(doomed, allow_graceful=False)
                    Path("killed").touch()
                    return driver.wait(600)
                finally:
                    driver.kill()
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
