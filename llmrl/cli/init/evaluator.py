"""An `agent.evaluate` for a script that saves a Stable-Baselines3 model.

`evaluate_sb3.py` needs no llmrl, and plays 20 episodes on the task that the command or code names.
It takes PPO, A2C, DQN, SAC, TD3 and DDPG, and applies VecNormalize's statistics if the script saved
them. If it fails on the saved model, it is left as a comment. So it is if the code gives the task
wrappers or arguments, unless `--edit` needs an evaluation.
"""

import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path

from llmrl.cli.init.template import Template
from llmrl.execution.interpreter import python_of
from llmrl.trainers.script.command import arguments, joined

FILE = "evaluate_sb3.py"

_ID = r"[\w./:-]+-v\d+"
_MADE = re.compile(rf"""(?:\bmake|make_vec_env)\(\s*(?:\w+=)?["']({_ID})["']""")
_CLASS = re.compile(r"^class (\w+)\([\w.]*\bEnv\b", re.M)
_ALTERED = re.compile(
    r"Wrapper|wrappers|FrameStack|env_kwargs|\bmake\([^()]*,\s*(?!render_mode)(\w+=|\*\*)"
)
_MOST_TASKS = 4


def evaluator_text() -> str:
    return (resources.files("llmrl.sandbox") / "starters" / f"{FILE}.txt").read_text("utf-8")


def holds_model(folder: Path) -> bool:
    for file in folder.rglob("*.zip"):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            if "policy.pth" in archive.namelist():
                return True
    return False


def saves_model(sources: Mapping[Path, str]) -> bool:
    return any("stable_baselines3" in text and ".save(" in text for text in sources.values())


def tasks_of(template: Template, sources: Mapping[Path, str]) -> list[str]:
    """What the evaluator's `--env` may be, the likeliest first."""
    values = (each.value for each in template.arguments() if "env" in each.option.flag.lower())
    ids = [*filter(re.compile(_ID).fullmatch, values)]
    ids = ids or [each for text in sources.values() for each in _MADE.findall(text)]
    own = {path: text for path, text in sources.items() if not path.is_absolute()}
    modules = [_module(path) for path, text in own.items() if "register(" in text]
    tasks = [task for each in ids for task in (*(f"{m}:{each}" for m in modules), each)]
    tasks += [f"{path}:{name}" for path, text in own.items() for name in _CLASS.findall(text)]
    return [*dict.fromkeys(tasks)][:_MOST_TASKS]


def is_altered(task: str, sources: Mapping[Path, str]) -> bool:
    """Whether the training gives the task arguments or wrappers, which the evaluator lacks."""
    given = re.compile(rf"(?<!class )\b{re.escape(task.rpartition(':')[2])}\([^)]")
    return any(_ALTERED.search(text) or given.search(text) for text in sources.values())


def evaluation(template: Template, file: Path, task: str) -> str:
    """The command, in the script's own Python."""
    python = template.words[0]
    if "python" not in Path(python).name:
        python = python_of(arguments(template.words, "The command"))
    return joined([python, str(file), "{trained}", "{seed}", "--env", task])


def _module(path: Path) -> str:
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")
