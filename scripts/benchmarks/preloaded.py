"""Run a Python program in a fork of a server that has imported its libraries already.

    python preloaded.py serve VARIABLE MODULE...
    python -S preloaded.py VARIABLE SCRIPT_OR_MODULE ARGUMENT...

Importing PyTorch takes longer than a short training does. The second command stands in for the
program: it lends its folder and its output, ends with its status, and takes it along if killed.
The environment's VARIABLE holds the path of their socket, so a resumed study finds a new server.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import NoReturn


def serve(address: str, modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or each fork's first collection copies every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    with socket.create_server(address, family=socket.AF_UNIX) as server:
        print("ready", flush=True)
        while True:
            with server.accept()[0] as client:
                if os.fork() == 0:
                    _run_for(client)


def _run_for(client: socket.socket) -> NoReturn:
    def end_with_client() -> None:
        client.recv(1)
        os._exit(1)

    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request, (out, err), *_ = socket.recv_fds(client, 65536, 2)
        os.dup2(out, 1)
        os.dup2(err, 2)
        threading.Thread(target=end_with_client, daemon=True).start()
        folder, *sys.argv = json.loads(request)
        os.chdir(folder)
        if sys.argv[0].endswith(".py"):
            runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            runpy.run_module(sys.argv[0], run_name="__main__")
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        client.send(bytes([status]))
        os._exit(status)


def ask(address: str, arguments: list[str]) -> int:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [json.dumps([str(Path.cwd()), *arguments]).encode()], [1, 2])
        return (server.recv(1) or b"\1")[0]


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(os.environ[sys.argv[2]], sys.argv[3:])
    else:
        sys.exit(ask(os.environ[sys.argv[1]], sys.argv[2:]))
