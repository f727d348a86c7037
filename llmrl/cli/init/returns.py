"""Where a script leaves its results, and which of them is the return."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from llmrl.cli.init.template import snake_case
from llmrl.core.errors import BadInput, TrialError
from llmrl.trainers.script.logs import BY_SUFFIX, READERS, STREAMS, read_logs
from llmrl.trainers.script.series import is_evaluation, return_likelihood

_VARYING = re.compile(r"[a-f\d]{6,}|\d[\d.]*e-\d+|\d+(\.\d+)?")
_OURS = ("command.txt", *(READERS[name].pattern for name in STREAMS))
_MOST_FILES = 50
_TAG = re.compile(r"""(?:add_scalar|summary\.scalar)\(\s*["']([^"'{]+)["']""")


class Found(NamedTuple):
    """`agent.results` and `agent.score`."""

    results: str
    score: str


def returns_in(folder: Path, options: Collection[str], running: bool) -> list[Found]:
    """The likeliest first. A script may echo its `options`, which are no results."""
    found: list[Found] = []
    for results, names in names_in(folder, running):
        if results.endswith(("monitor", "monitor.csv", "evaluations.npz")):
            names = ["score"]
        elif results.endswith(".npy") and not _likelihood(Found(results, Path(results).stem)):
            continue  # a bare array has only its file's name, and may be the weights
        found += [Found(results, name) for name in names if snake_case(name) not in options]
    return sorted((each for each in found if _likelihood(each)), key=_likelihood, reverse=True)


def names_in(folder: Path, running: bool) -> Iterator[tuple[str, list[str]]]:
    """Each `agent.results` that can be read here, and the names in it."""
    for places in _places(folder):
        for results in places:
            with suppress(BadInput, TrialError, OSError):
                yield results, read_logs(folder, results, (), running)[0].names
                if results in READERS:  # it stands for all its files
                    break


def guess(source: str) -> Found | None:
    """From the script's code, for when it may not be run."""
    found = [Found("tensorboard", tag) for tag in _TAG.findall(source)]
    if re.search(r"""monitor_dir=|Monitor\(.*(filename=|, *(f?["']|\w*(dir|path)))""", source):
        found.insert(0, Found("monitor", "score"))
    if re.search(r"tensorboard_log=(?!None)", source):
        found.append(Found("tensorboard", "rollout/ep_rew_mean"))
    # An evaluation may well be behind a flag.
    found = [each for each in found if _likelihood(each) and not is_evaluation(each.score)]
    return max(found, key=_likelihood, default=None)


def _places(folder: Path) -> Iterator[list[str]]:
    """Files come before printed lines, in which numbers are rounded."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    files = [path for path in files if ".hydra" not in path.parts and path.name not in _OURS]
    for kind in ("monitor", "tensorboard"):
        own = [path for path in files if path.match(READERS[kind].pattern)]
        files = [path for path in files if path not in own]
        patterns = (_pattern(path.relative_to(folder)) for path in own[:_MOST_FILES])
        yield [kind, *dict.fromkeys(patterns)] if own else []
    for path in [p for p in files if p.suffix in (*BY_SUFFIX, ".txt", ".log")][:_MOST_FILES]:
        short = _pattern(Path(path.name))
        is_enough = len([*folder.rglob(short)]) == 1
        yield [short if is_enough else _pattern(path.relative_to(folder))]
    yield from ([stream] for stream in STREAMS)


def _pattern(path: Path) -> str:
    """With a `*` for what may differ in another run: its seed, its time or a knob's value."""
    if path.match(READERS["tensorboard"].pattern):
        return str(Path(_pattern(path.parent), READERS["tensorboard"].pattern))
    pattern = _VARYING.sub("*", re.sub(r"[\[\]{}]", "?", str(path)))
    return re.sub(r"\*[^/]*\*", "*", pattern)


def _likelihood(found: Found) -> tuple[bool, ...]:
    return return_likelihood(found.score, found.results)
