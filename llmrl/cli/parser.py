"""The command line: every command's arguments and help. Nothing heavy is imported."""

import argparse
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from llmrl import __version__
from llmrl.config.options import CONFIG_DIR, GROUPS
from llmrl.core.errors import BadInput, suggest

RUN = "run"  # what llmrl does when no command is named
COMMANDS = {
    "init": "write a config folder for your own environment or training script",
    "check": "train the baseline to test the settings, and show the plan and its cost",
    "ping": "make one call to each model, to see that it answers",
    "ab": "test whether one revision or set of overrides is better than another",
    "status": "show how a study or a sweep is doing",
    "note": "add a note for the model to a study that is under way",
    "queue": "add a variant of your own to a study that is under way",
    "finish": "end a study's search now, and run its final test",
    "resume": "go on with a study or a sweep, or raise its budget",
    "report": "write one HTML file to hand on",
    "unpack": "write out the files that a report's commands need",
    "compare": "compare finished studies, or play their agents side by side",
    "watch": "play a study's best policy, or any other",
    "summarize": "print the figures of a Stable-Baselines3 monitor file, as JSON",
    "analyze": "print statistics and draw heatmaps of trajectories.jsonl",
    "sync": "rebuild MLflow's view of studies from their folders",
    "ui": "open MLflow's interface",
}

QUOTE_THE_COMMAND = 'Put the whole command in quotes: llmrl init script "python train.py --lr 0.1"'
_CONFIG_DIR = ("-cd", "--config-dir")
_STUDY = "a study's or a sweep's folder"
_STEERING = "A study that is not running takes this in when it is resumed."
_ABOUT = """\
An LLM proposes changes to an RL setup, and a statistical test keeps those that help.
With no command, llmrl runs a study. Each command has its own --help.
The exit status is 0 when finished, 2 for bad input and 1 for anything else.

commands:
{commands}"""
_EXAMPLES = """\
config groups:
{groups}

examples:
  llmrl                                       the local model tunes Q-learning on the grid
  llmrl proposer=none env=frozenlake          only train, with no search
  llmrl -m -cd conf budget.trainings=40       your slow training, after llmrl init
  llmrl llm=openai budget.usd=0.50            a hosted model, under a cap
  llmrl -m proposer=llm,tpe seed=0,1,2,3,4    was the LLM worth it?
  llmrl env=custom env.entry_point=my.py:Env  your own environment
  llmrl -m experiment=llm_as_agent_quick      the model itself plays, from bare numbers
  llmrl experiment=language_guided "task=Go to the top left corner."
  eval "$(llmrl -sc install=bash)"            tab completion"""


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and the keyword arguments of its function in `llmrl.cli.NAME`.

    Flags may stand between overrides, which argparse's own subcommands do not allow.
    """
    words, name = list(arguments), RUN
    place = _first_word(words)
    if place is not None and words[place] in COMMANDS:
        name = words.pop(place)
    parsers = all_parsers()
    options, unknown = parsers[name].parse_known_intermixed_args(words)
    if unknown:
        flag = unknown[0].partition("=")[0][:60]
        if name == "init" and options.words[:1] == ["script"] and " " not in "".join(options.words):
            raise BadInput(f"llmrl init does not take {flag}.\n{QUOTE_THE_COMMAND}")
        raise _not_taken(flag, name, parsers)
    if name == RUN and options.overrides:
        first = options.overrides[0]
        if "=" not in first and not first.startswith("~"):
            hint = suggest(first, COMMANDS)
            raise BadInput(f"`{first[:60]}` is neither a command nor key=value. {hint}")
    return name, vars(options)


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: Sequence[str], about: str, more: str = "") -> None:
        lines = "\n       ".join(f"{prog} {line}" for line in usage)
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, lines, about, more, formatter_class=layout, allow_abbrev=False)

    def takes(self, flag: str) -> bool:
        action = self._option_string_actions.get(flag)
        return action is not None and action.help != argparse.SUPPRESS

    def error(self, message: str) -> NoReturn:
        names = " ".join(word.partition("=")[0] for word in message.split())  # a value may be a key
        raise BadInput(f"{self.prog}: {names}.\nSee {self.prog} --help.")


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


def all_parsers() -> dict[str, _Parser]:
    parsers = {RUN: _study_parser()}

    def command(name: str, *usage: str, more: str = "") -> _Parser:
        about = f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}."
        parsers[name] = _Parser(f"llmrl {name}", usage, about, textwrap.fill(more, 78))
        return parsers[name]

    add = command(
        "init",
        "env FILE.py:Name [ARGUMENT=VALUE ...] [--edit FILE] [--out DIR]",
        'script "COMMAND" [--run] [--edit FILE] [--evaluate "COMMAND"] [--out DIR]',
        more='For example: llmrl init script "python train.py --lr 0.001 --seed 0"',
    ).add_argument
    add("words", nargs="*", metavar="env | script", help="a Gymnasium class, or a training command")
    add("--out", metavar="DIR", help="the folder to write (default: conf)")
    add(
        "--run",
        action=argparse.BooleanOptionalAction,
        help="train once, to find the results (default: ask, if there is a terminal)",
    )
    add("--edit", action="append", metavar="FILE", help="a file that the model may change")
    add("--evaluate", metavar="COMMAND", help="scores what the training left in {trained}")

    for name, more in (
        ("check", "It trains the baseline, to time it. No model is asked, and nothing is stored."),
        ("ping", "Each call is paid for. Nothing is stored."),
    ):
        parser = command(name, "[--config-dir DIR] [KEY=VALUE ...]", more=more)
        _add_settings(parser)
        parser.add_argument("-m", "--multirun", action=_Ignored)

    parser = command(
        "ab",
        "A B [-m] [--json] [--own-evaluation] [--config-dir DIR] [KEY=VALUE ...]",
        more="For example: llmrl ab main . --config-dir conf budget.trainings=20",
    )
    add = parser.add_argument
    add("a", metavar="A", help='a git revision or . (the working tree), "KEY=VALUE ...", or both')
    add("b", metavar="B", help="likewise")
    _add_settings(parser)
    add("-m", "--multirun", action="store_true", help="train on every core")
    add("--json", action="store_true", dest="as_json", help="print the answer as JSON")
    add(
        "--own-evaluation",
        action="store_true",
        help="score B with its own files and agent.evaluate, not A's",
    )

    add = command(
        "status",
        "DIR [--json]",
        more="It says whether the study is running, stopped or finished, how much of its budget "
        "is used, when it should end, what is training and the best so far. It changes nothing.",
    ).add_argument
    add("folder", type=_path, metavar="DIR", help=_STUDY)
    add("--json", action="store_true", dest="as_json", help="print the same as JSON")

    add = command(
        "note",
        'DIR "TEXT"',
        more="The note is in every later prompt, with any key masked. A race asks the model again "
        f"for it, even past gate.model_cycles. {_STEERING}",
    ).add_argument
    add("folder", type=_path, metavar="DIR", help=_STUDY)
    add("words", nargs="+", metavar="TEXT", help="up to 2,000 characters")

    add = command(
        "queue",
        "DIR KEY=VALUE [KEY=VALUE ...] [--baseline]",
        more="The variant is the best so far with these changes, and is paid for and judged like "
        f"any other. For code, VALUE is the path of a file that holds your version. {_STEERING}",
    ).add_argument
    add("folder", type=_path, metavar="DIR", help=_STUDY)
    add("overrides", nargs="+", metavar="KEY=VALUE", help="a setting that the study may change")
    add("--baseline", action="store_true", help="change the baseline, not the best so far")

    add = command(
        "finish",
        "DIR",
        more="A race lets its running trainings end, and a study in cycles drops the cycle that is "
        f"under way. The final test keeps its planned size. {_STEERING}",
    ).add_argument
    add("folder", type=_path, metavar="DIR", help=_STUDY)

    add = command(
        "resume",
        "DIR [KEY=VALUE ...]",
        more="Only these may change: a higher budget.NAME, tracking.uri, snapshot.ignore, "
        "how the model is reached (such as llm.timeout), and a sweep's hydra/launcher.",
    ).add_argument
    add("words", nargs="*", metavar="DIR", help=_STUDY)
    add("-m", "--multirun", action=_Ignored)
    add(*_CONFIG_DIR, action=_Ignored, nargs=1)

    add = command("report", "DIR [DIR ...] [--out FILE]").add_argument
    add("words", nargs="*", metavar="DIR", help="a folder with studies in or below it")
    add("--out", type=_path, metavar="FILE", help="default: report.html in a lone DIR, or here")

    add = command("unpack", "REPORT").add_argument
    add("report", type=_path, metavar="REPORT", help="its files go in a new folder, here")

    add = command(
        "compare",
        "DIR [DIR ...] [--out DIR]",
        "--models DIR|MODEL.zip ... [--episodes N] [--out DIR] [--config-dir DIR] [KEY=VALUE ...]",
        more="A Stable-Baselines3 file plays in the studies' environment, or with no study in the "
        "one that you name: llmrl compare --models a.zip b.zip env=cartpole. Nothing is unpickled.",
    ).add_argument
    add("words", nargs="*", metavar="DIR", help="a folder with studies in or below it")
    add("--out", type=_path, metavar="DIR", help="for the files (default: a lone DIR, or here)")
    add("--models", action="store_true", help="play each baseline and winner on the same episodes")
    add("--episodes", type=int, metavar="N", help="how many, with --models (default: 200)")
    add(*_CONFIG_DIR, action=_Once, metavar="DIR", help="with model files: has their environment")

    add = command("watch", "DIR [options]").add_argument
    add("folder", type=_path, metavar="DIR", help="a study's folder, finished or not")
    add("--iteration", type=int, metavar="N", help="play this cycle's policy; 0 is the baseline")
    add("--envs", type=int, metavar="N", help="episodes side by side (default: 10)")
    add("--steps", type=int, metavar="N", help="the most steps in an episode")
    add("--fps", type=float, metavar="N", help="frames a second")
    add("--gif", type=_path, metavar="FILE", help="save an animation, and open no window")
    add("--stats", action="store_true", help="only print the episodes' rewards")

    add = command("summarize", "FILE [--last N]").add_argument
    add("file", metavar="FILE", help="a file that Monitor wrote, such as monitor.csv")
    add("--last", type=int, metavar="N", help="only the latest N episodes")

    add = command("analyze", "FILE [--out DIR] [--dims I,J]").add_argument
    add("path", type=_path, metavar="FILE", help="a line for each run, or the folder that has it")
    add("--out", type=_path, metavar="DIR", help="for the heatmaps (default: beside the file)")
    add("--dims", default="0,1", metavar="I,J", help="the state's numbers to draw (default: 0,1)")

    add = command(
        "sync",
        "DIR [DIR ...] [tracking.uri=URI]",
        more="It adds only what is missing, and restores deleted runs. Without tracking.uri, each "
        "study goes to its own store, or to MLFLOW_TRACKING_URI if it named none. A folder that "
        "was moved keeps its run, and a copy gets its own. MLflow stores absolute paths, so after "
        "moving mlruns/, delete it and sync again.",
    ).add_argument
    add("words", nargs="*", metavar="DIR", help="a folder with studies in or below it")

    add = command("ui", "[--port N] [--config-dir DIR] [tracking.uri=URI]").add_argument
    add("overrides", nargs="*", metavar="tracking.uri=URI", help="the store to show")
    add("--port", type=int, default=5000, metavar="N", help="default: 5000")
    add(*_CONFIG_DIR, action=_Once, metavar="DIR", help="show this config folder's store")
    return parsers


class _Ignored(argparse.Action):
    """A flag of the study's own command line, which may be left in when that is reused."""

    def __init__(self, option_strings: list[str], dest: str, nargs: int = 0) -> None:
        hidden = argparse.SUPPRESS
        super().__init__(option_strings, dest, nargs, default=hidden, help=hidden)

    def __call__(self, *_: object, **__: object) -> None:
        pass


def _study_parser() -> _Parser:
    commands = "\n".join(f"  {name:<12}{about}" for name, about in COMMANDS.items())
    parser = _Parser(
        "llmrl",
        ["[-m] [--config-dir DIR] [KEY=VALUE ...]", "COMMAND ..."],
        _ABOUT.format(commands=commands),
        _EXAMPLES.format(groups="\n".join(map(_options_of, GROUPS))),
    )
    add = parser.add_argument
    add("--version", action="version", version=f"llmrl {__version__}")
    add("-m", "--multirun", action="store_true", help="run in parallel; commas make more studies")
    _add_settings(parser)

    group = parser.add_argument_group("Hydra's flags, which run no study")
    for flags, metavar, nargs, about in (
        (("-c", "--cfg"), "job|hydra|all", None, "print the settings"),
        (("-p", "--package"), "KEY", None, "with --cfg: only those under this key"),
        (("--resolve",), None, 0, "with --cfg: fill in each ${...}"),
        (("-i", "--info"), "TOPIC", "?", "print Hydra's search path, defaults and plugins"),
        (("-sc", "--shell-completion"), None, 0, "install=bash prints the completion script"),
        (("--hydra-help",), None, 0, "print Hydra's own help"),
    ):
        group.add_argument(
            *flags, action=_ForHydra, dest="hydra_flags", metavar=metavar, nargs=nargs, help=about
        )
    return parser


class _ForHydra(argparse.Action):
    """Collects a flag and its value, for Hydra to read."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        words = [self.option_strings[-1], *([value] if value else [])]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *words])


def _add_settings(parser: _Parser) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="settings; llmrl --cfg job lists them")
    add(*_CONFIG_DIR, action=_Once, metavar="DIR", help="your own config folder")


def _options_of(group: str) -> str:
    names = sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))
    return textwrap.fill(f"  {group + '=':<12}{', '.join(names)}", 88, subsequent_indent=" " * 14)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _first_word(words: Sequence[str]) -> int | None:
    """Where a command would stand: after any `-m` and `--config-dir DIR`."""
    for place, word in enumerate(words):
        if not word.startswith("-") and not (place and words[place - 1] in _CONFIG_DIR):
            return place
    return None


def _not_taken(word: str, name: str, parsers: dict[str, _Parser]) -> BadInput:
    prog = parsers[name].prog
    fix = f"See {prog} --help."
    if (name, word) == (RUN, "--out"):
        fix = "A study's folder is hydra.run.dir=DIR."
    elif name == "init" and word in _CONFIG_DIR:
        fix = "init writes a folder, and reads none. Name it with --out DIR."
    elif parsers[name].takes(f"--{word}"):
        fix = f"Write its options as flags, such as --{word}."
    if owners := [parser.prog for parser in parsers.values() if parser.takes(word)]:
        return BadInput(f"{word} belongs to {', '.join(owners)}.\n{fix}")
    hint = "Settings are written key=value. " if name in (RUN, "check", "ping") else ""
    return BadInput(f"{prog} does not take {word}.\n{hint}{fix}")
