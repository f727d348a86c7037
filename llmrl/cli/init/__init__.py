"""`llmrl init`: a small, commented config folder for a user's environment or script."""

from collections.abc import Sequence
from pathlib import Path

from llmrl.cli.init.env import env_config
from llmrl.cli.init.script import script_config
from llmrl.cli.parser import QUOTE_THE_COMMAND
from llmrl.config.options import PROJECT_FILE
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput
from llmrl.keys.variables import placeholder
from llmrl.report.commands import command, short
from llmrl.storage.files import write_text

_FOLDER = "conf"
_USAGE = """\
init needs to know what to improve. Write one of:
  llmrl init env my_env.py:MyEnv [ARGUMENT=VALUE ...]
  llmrl init script "python train.py --lr 0.001 --seed 0\""""
_HEADER = """\
# Any of llmrl's settings may go here. `llmrl --config-dir {folder} --cfg job` lists them.
"""


def init(
    words: Sequence[str],
    out: str | None,
    run: bool | None,
    edit: list[str] | None,
    evaluate: str | None,
) -> None:
    case, more = words[0] if len(words) > 1 else None, words[2:]
    if case == "script" and more:
        raise BadInput(f"The command is several arguments.\n{QUOTE_THE_COMMAND}")
    if not (case == "script" or (case == "env" and all("=" in word for word in more))):
        raise BadInput(_USAGE)
    if case == "env" and (run or evaluate):
        raise BadInput("--run and --evaluate are for init script.\nLeave them out.")
    folder = Path(out or _FOLDER).expanduser()
    if not out and any(folder.glob("*")) and not _project_file(folder):
        folder = Path("llmrl_conf")  # conf/ is another program's
    if taken := _project_file(folder):
        raise BadInput(f"{taken} is there already.\nEdit it, or choose another folder with --out.")
    path, keys = folder / PROJECT_FILE, TypedKeys()
    if case == "env":
        text, advice = env_config(words[1], more, keys, edit or [])
    else:
        text, advice = script_config(words[1], keys, folder, run, edit or [], evaluate)
    try:
        write_text(path, _HEADER.format(folder=short(folder)) + text)
    except OSError as error:
        raise BadInput(f"Cannot write {path} ({error.strerror}).\nChoose another --out.") from None
    exports = [
        f"export {name}, or set it in .env: the key that you typed is saved as {placeholder(name)}"
        for name in keys.unset
    ]
    flag = ("--config-dir", short(folder))
    print(f"Wrote {short(path)}. Read it over, and then:")
    for line in (*advice, *exports, command("check", *flag), command("-m", *flag)):
        print(f"  {line}")
    print("To choose a model, add llm=NAME, such as llm=anthropic or llm=manual.")


def _project_file(folder: Path) -> Path | None:
    paths = ((folder / PROJECT_FILE).with_suffix(suffix) for suffix in (".yaml", ".yml"))
    return next(filter(Path.exists, paths), None)
