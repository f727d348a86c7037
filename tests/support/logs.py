"""Logs as scripts leave them, and the results that are read from them."""

import json

from llmrl.core.trials import Limits, Setup, Training
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.results import outcome


def script_of(results, score="score", metrics=None, last=None, regex=None):
    rest = "trial", {}, [], True, None, ""
    return Script([], None, results, score, metrics or {}, last, *rest, regex=regex)


def leave(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def read(folder, results, *settings, needed=(), steps=None, **more):
    setup = Setup({}, {}, {}, Training(1, 0, steps=steps), Limits(1, 1), needed_metrics=needed)
    return outcome(setup, script_of(results, *settings, **more), folder)


def read_text(folder, name, text, *settings, **more):
    leave(folder, {name: text})
    return read(folder, "stdout" if name == "stdout.txt" else name, *settings, **more)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def monitor(start, rewards, length=10):
    """One episode ends each second."""
    rows = (f"{reward},{length},{second}\n" for second, reward in enumerate(rewards, 1))
    return f'#{{"t_start": {start}, "env_id": "None"}}\nr,l,t\n' + "".join(rows)


def events(folder, start, scalars):
    """A file of TensorBoard's events, from a tag, a step and a value for each second."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"events.out.tfevents.{start}.host"
    with path.open("wb") as file:
        for second, (tag, step, value) in enumerate(scalars):
            event = Event(wall_time=start + second, step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            RecordWriter(file).write(event.SerializeToString())
    return path
