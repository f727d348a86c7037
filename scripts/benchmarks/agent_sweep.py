"""The full sweep of models as the agent, against a loopback server with a fixed delay.

    python scripts/benchmarks/agent_sweep.py [--steps 60] [--delay 0.25]

The command runs as a user would start it, with MLflow on, and is timed from start to exit. The
ideal is calls x delay / 10. The server is a script, not a model. Memory is the resident size of
the driver, and of the process that writes to MLflow, as each run ends.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support.chat_server import KEY, ChatServer, Slow
from tests.support.players import by_prompt
from tests.support.studies import start

IN_FLIGHT = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--delay", type=float, default=0.25)
    options = parser.parse_args()
    slow, sizes = Slow(by_prompt, options.delay), []
    with ChatServer(slow) as server, tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        settings = [f"llm.api_base={server.url()}", f"llm.api_key={KEY}"]
        settings += ["experiment=llm_as_agent_full", f"training.steps={options.steps}"]
        settings += ["budget.usd=null"]  # the server is a mock
        with start("-m", *settings, cwd=folder) as driver:
            process, lines = psutil.Process(driver.pid), []
            for line in driver.stdout:
                lines.append(line)
                if re.match(r"\[\d+/180\]", line):
                    children = sum(child.memory_info().rss for child in process.children())
                    sizes.append((process.memory_info().rss / 1e6, children / 1e6))
        seconds = time.monotonic() - began
    if driver.returncode or any("is behind" in line for line in lines):
        sys.exit("".join(lines[-20:]))
    ideal = len(server.requests) * options.delay / IN_FLIGHT
    print(f"{len(sizes)} runs, {len(server.requests):,} calls, at most {slow.most} in flight")
    print(f"{seconds:.0f} s against an ideal of {ideal:.0f} s: {seconds / ideal:.2f}x")
    for end in range(30, len(sizes) + 1, 30):
        driver_mb, relay_mb = map(median, zip(*sizes[end - 10 : end], strict=True))
        print(f"runs {end - 9} to {end}: driver {driver_mb:.0f} MB, MLflow's {relay_mb:.0f} MB")


if __name__ == "__main__":
    main()
