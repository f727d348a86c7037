"""What crosses a sandbox's pipes: frames of a tag, a size and JSON, or a few packed numbers."""

import base64
import copy
import json
import struct
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

UNCONFINED = "none"

HEADER = struct.Struct("<cI")
CALL, RESULT, FAILURE = b"c", b"r", b"f"

# Nearly every request of a tabular trial is "observe this step, then act on this observation".
# The last field says whether to wait busily for the next request.
STEP = b"s"
STEP_FRAME = struct.Struct("<cqqdq??q?")
BUSY_WAIT = range(200)  # looks at a pipe before sleeping on it, about 0.1 ms in all

# Exit statuses for a process that is in no state to send a frame.
EXIT_MEMORY, EXIT_UNCONFINED = 113, 114

MAX_REPLY = 1_000_000
MAX_LEARNED = 16_000_000
SMALL_READ = 400  # small enough for Python's own allocator, which is quicker than malloc


def frame(tag: bytes, data: object) -> bytes:
    """JSON data, ready to write."""
    body = json.dumps(data, separators=(",", ":")).encode()
    return HEADER.pack(tag, len(body)) + body


def pack(value: Any) -> Any:
    """Plain data as JSON data that keeps its types. Raises `TypeError` for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": [value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, list | deque):
        return [pack(item) for item in value]
    if isinstance(value, tuple | set | frozenset):
        return {"tuple" if isinstance(value, tuple) else "set": [pack(item) for item in value]}
    if isinstance(value, Mapping):
        items = [[pack(key), pack(item)] for key, item in value.items()]
        if isinstance(value, defaultdict) and value.default_factory is not None:
            return {"defaultdict": [items, pack(value.default_factory())]}
        return {"dict": items}
    raise TypeError(f"{type(value).__name__} is not plain data")


def unpack(data: Any) -> Any:
    """The inverse of `pack`. It builds only plain data, whoever wrote its input."""
    if isinstance(data, list):
        return [unpack(item) for item in data]
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    if kind == "array":
        dtype, shape, text = content
        return np.frombuffer(bytearray(base64.b64decode(text)), dtype).reshape(shape)
    if kind == "bytes":
        return base64.b64decode(content)
    if kind == "defaultdict":
        default = unpack(content[1])
        return defaultdict(lambda: copy.deepcopy(default), unpack(content[0]))
    return {"tuple": tuple, "set": set, "dict": dict}[kind](unpack(content))
