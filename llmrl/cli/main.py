"""The `llmrl` command. It imports little until it knows what is asked."""

import argparse
import os
import signal
import sys
import textwrap
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import NoReturn

from llmrl import __version__
from llmrl.config.config_folder import yaml_file
from llmrl.config.options import CONFIG_DIR, GROUPS
from llmrl.core.errors import BadInput, LlmrlError, suggest
from llmrl.core.text import printable
from llmrl.keys.redaction import redact
from llmrl.runtime.process import collect_seldom

HELP = """\
llmrl: an LLM proposes changes to an RL setup, and a statistical gate keeps those that help.

  llmrl [KEY=VALUE ...]        run one study
  llmrl -m [KEY=VALUE ...]     the same in parallel; commas make several studies
  llmrl init env FILE.py:Name  write a config folder for your own environment,
  llmrl init script "COMMAND"  or for your own training script [--out DIR]
  llmrl check [KEY=VALUE ...]  validate, and show the plan and its cost
  llmrl ping [KEY=VALUE ...]   one call to each model, to see that it answers
  llmrl resume DIR             finish a study or a sweep; budget.NAME=... raises a cap
  llmrl report DIR ...         one HTML file to hand on [--out FILE]
  llmrl compare DIR ...        compare finished studies [--out DIR], or play their
                               agents side by side: --models [--episodes N]
  llmrl watch DIR              play the best policy [--iteration N] [--envs N]
                               [--steps N] [--fps N] [--gif FILE] [--stats]
  llmrl summarize FILE         an SB3 monitor file's figures, as JSON [--last N]
  llmrl analyze FILE           statistics and heatmaps of trajectories.jsonl
                               [--out DIR] [--dims I,J]
  llmrl sync DIR ...           rebuild MLflow's view of studies
  llmrl ui                     open MLflow [--port N] [tracking.uri=...]

Examples:
  llmrl                                       the local model tunes Q-learning on the grid
  llmrl proposer=none env=frozenlake          only train, with no search
  llmrl llm=openai budget.usd=0.50            a hosted model, under a cap
  llmrl -m proposer=llm,tpe seed=0,1,2,3,4    was the LLM worth it?
  llmrl env=custom env.entry_point=my.py:Env  your own environment
  llmrl -m experiment=llm_as_agent_quick      the model itself plays, from bare numbers
  llmrl experiment=language_guided "task=Go to the top left corner."

Options:
{options}

`llmrl --cfg job` prints every setting. --config-dir DIR adds your own config.
For tab completion: eval "$(llmrl -sc install=bash)"
Hydra's --info and --hydra-help work too.
"""

_COMMANDS = (
    "init",
    "check",
    "ping",
    "resume",
    "report",
    "compare",
    "watch",
    "summarize",
    "analyze",
    "sync",
    "ui",
)
_WATCH_FLAGS = {"iteration": int, "envs": int, "steps": int, "fps": float, "gif": str}
_HYDRA_FLAGS = ("--cfg", "-c", "--info", "-i", "--shell-completion", "-sc", "--hydra-help")


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 finished, 2 bad input, 1 anything else."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, _interrupt)
    if arguments is None:  # a caller that passes them has a process of its own to look after
        collect_seldom()
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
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


def _dispatch(arguments: list[str]) -> int:
    if "--help" in arguments or "-h" in arguments:
        print(_help(), end="")
        return 0
    if "--version" in arguments:
        print(f"llmrl {__version__}")
        return 0

    from llmrl.config.overrides import keys_for_one_study

    with keys_for_one_study():
        return _run(arguments)


def _run(arguments: list[str]) -> int:
    from llmrl.cli import subcommands

    if any(argument.partition("=")[0] in _HYDRA_FLAGS for argument in arguments):
        return subcommands.ask_hydra(arguments)
    options = _parser().parse_intermixed_args(arguments)
    words: list[str] = options.words
    name = words.pop(0) if words and "=" not in words[0] and words[0][:1] != "~" else None
    flags = {flag: vars(options)[flag] for flag in (*_WATCH_FLAGS, "stats")}
    viewing = {flag: value for flag, value in flags.items() if value is not None}
    if viewing and name != "watch":
        raise BadInput(f"--{next(iter(viewing))} belongs to llmrl watch.\nSee llmrl --help.")
    if options.last is not None and name != "summarize":
        raise BadInput("--last belongs to llmrl summarize.\nSee llmrl --help.")
    if options.dims is not None and name != "analyze":
        raise BadInput("--dims belongs to llmrl analyze.\nSee llmrl --help.")
    if options.models and name != "compare":
        raise BadInput("--models belongs to llmrl compare.\nSee llmrl --help.")
    if options.episodes is not None and not options.models:
        raise BadInput("--episodes belongs to llmrl compare --models.\nSee llmrl --help.")
    if options.out is not None and name not in ("init", "report", "analyze", "compare"):
        fix = "See llmrl --help." if name else "A study's folder is hydra.run.dir=DIR."
        raise BadInput(f"--out belongs to llmrl init, report, analyze and compare.\n{fix}")
    if options.port is not None and name != "ui":
        raise BadInput("--port belongs to llmrl ui.\nSee llmrl --help.")
    if options.config_dir is not None and name == "init":
        raise BadInput("init writes a folder, and reads none.\nName it with --out DIR.")
    forgotten = name in (None, "check", "ping") and options.config_dir is None
    if forgotten and (project := yaml_file(Path("conf"), "project")):
        print(f"{project} is not in use. For that, add --config-dir conf.", file=sys.stderr)
    match name:
        case None:
            subcommands.run(words, options.config_dir, options.multirun)
        case "init":
            subcommands.init(words, options.out)
        case "report":
            subcommands.report(words, options.out)
        case "check":
            subcommands.check(words, options.config_dir)
        case "ping":
            subcommands.ping(words, options.config_dir)
        case "analyze":
            subcommands.analyze(words, options.out, options.dims)
        case "resume":
            subcommands.resume(words)
        case "compare":
            subcommands.compare(words, options.out, options.models, options.episodes)
        case "watch":
            subcommands.watch(words, viewing)
        case "summarize":
            subcommands.summarize(words, options.last)
        case "sync":
            subcommands.sync(words)
        case "ui":
            return subcommands.ui(
                words, options.config_dir, 5000 if options.port is None else options.port
            )
        case _:
            raise BadInput(
                f"`{name[:60]}` is neither a command nor key=value. {suggest(name, _COMMANDS)}"
            )
    return 0


class _Once(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            raise BadInput(f"{flag} is given twice, and only one can be read.\nKeep one of them.")
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        names = " ".join(word.partition("=")[0] for word in message.split())  # a value may be a key
        raise BadInput(f"{names}.\nSettings are written key=value. See llmrl --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="llmrl", add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", action=_Once)
    parser.add_argument("--out")
    parser.add_argument("--dims")
    parser.add_argument("--models", action="store_true")
    parser.add_argument("--episodes", type=int)
    parser.add_argument("--last", type=int)
    parser.add_argument("--port", type=int)
    for flag, kind in _WATCH_FLAGS.items():
        parser.add_argument(f"--{flag}", type=kind)
    parser.add_argument("--stats", action="store_true", default=None)
    return parser


def _help() -> str:
    lines = []
    for group in GROUPS:
        names = sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))
        line = f"  {group + '=':<12}{', '.join(names)}"
        lines.append(textwrap.fill(line, 88, subsequent_indent=" " * 14))
    return HELP.format(options="\n".join(lines))


def _interrupt(_signal: int, _frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt


def _complain(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr)
