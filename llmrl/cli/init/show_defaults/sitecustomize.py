"""Makes argparse and click show every default in `--help`, which they do only if asked.

`llmrl init` puts this folder on the PYTHONPATH of that one call. It runs in the user's Python,
which may be as old as 3.6.
"""

import argparse
import copy
from contextlib import suppress
from typing import Any

_add_argument = argparse.HelpFormatter.add_argument


def _shown(action: argparse.Action, value: Any) -> str:
    """As it could be typed. With no `type` a number would come back as text, so it has none."""
    if isinstance(value, (list, tuple)) and action.nargs:
        return " ".join(_shown(action, each) for each in value)
    if action.type in (int, float):
        with suppress(TypeError, ValueError, OverflowError):
            return repr(action.type(value))  # type: ignore[operator]
    return str(value if action.type or isinstance(value, str) else None)


def _add_with_default(formatter: argparse.HelpFormatter, action: argparse.Action) -> None:
    # tyro keeps its defaults elsewhere, and shows them itself.
    if action.help != argparse.SUPPRESS and not type(formatter).__module__.startswith("tyro"):
        action = copy.copy(action)
        action.default = None if action.default is argparse.SUPPRESS else action.default
        default = _shown(action, action.default).replace("%", "%%")
        # The empty %(default) keeps ArgumentDefaultsHelpFormatter from adding its own.
        action.help = f"{action.help or ''} (default: {default})%(default).0s"
    _add_argument(formatter, action)


argparse.HelpFormatter.add_argument = _add_with_default  # type: ignore[method-assign, assignment]

with suppress(ImportError):
    import click

    _get_help_record = click.Option.get_help_record

    def _record_with_default(option: Any, context: Any) -> Any:
        option.show_default = True
        return _get_help_record(option, context)

    click.Option.get_help_record = _record_with_default  # type: ignore[method-assign, assignment]
