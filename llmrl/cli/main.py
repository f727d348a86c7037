"""The `llmrl` command. It imports little until it knows what is asked."""

import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from llmrl.cli.parser import parse
from llmrl.core.errors import BadInput, LlmrlError
from llmrl.runtime.process import collect_seldom


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 finished, 2 bad input, 1 anything else."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, _interrupt)
    if arguments is None:  # a caller that passes them has a process of its own to look after
        collect_seldom()
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except LlmrlError as error:
        _complain(str(error))
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt as interrupt:
        _complain(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _complain(str(error))
    except Exception:
        _complain(traceback.format_exc().rstrip())
    return 1


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        name, options = parse(arguments)
    except SystemExit:  # --help or --version has been printed
        return 0

    from llmrl.config.overrides import keys_for_one_study

    with keys_for_one_study():
        command = getattr(importlib.import_module(f"llmrl.cli.{name}"), name)
        return command(**options) or 0


def _interrupt(_signal: int, _frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt


def _complain(message: str) -> None:
    from llmrl.core.text import printable
    from llmrl.keys.redaction import redact  # a third of the time that --help takes

    print(printable(redact(message)), file=sys.stderr)
