"""An edited environment's own process. It answers a trial in lines of JSON, on a socket."""

import json
import socket
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.envs.custom import Custom
from llmrl.sandbox.wire import pack, unpack


def serve(connection: socket.socket) -> None:
    with connection.makefile("rb") as lines:
        try:
            for answer in _answers(unpack(json.loads(line)) for line in lines):
                connection.sendall(json.dumps(["ok", pack(answer)]).encode() + b"\n")
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if "/llmrl/" not in frame.filename]
            said = [*traceback.format_list(own), *traceback.format_exception_only(error)]
            text = str(error) if isinstance(error, BadInput) else "".join(said).rstrip()
            connection.sendall(json.dumps(["error", text]).encode() + b"\n")


def _answers(calls: Iterator[Any]) -> Iterator[object]:
    env = Custom(**next(calls)).bare()
    yield str(env.observation_space), str(env.action_space)
    for name, argument in calls:
        *result, info = env.step(argument) if name == "step" else env.reset(seed=argument)
        yield *result, _plain(info)


def _plain(info: Mapping[Any, Any]) -> dict[Any, Any]:
    kept = {}
    for key, value in info.items():
        with suppress(TypeError):
            pack(value := _plain(value) if isinstance(value, Mapping) else value)
            kept[key] = value
    return kept


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
