"""Where the shipped config lives."""

import re
from pathlib import Path

GROUPS = ("env", "rewards", "agent", "llm", "proposer", "gate", "experiment")
PROJECT_FILE = "project.yaml"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package. A checkout has it beside the package.
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def options_with(group: str, key: str) -> list[str]:
    """The shipped options whose file has this key. One that leaves it to the user comes alone."""
    values = _values(group, key)
    return [option for option, value in values.items() if value in (None, "???")] or list(values)


def options_by(group: str, key: str) -> dict[object, str]:
    """The shipped option that gives each value of a key."""
    return {value: option for option, value in _values(group, key).items()}


def described(group: str, option: str) -> str:
    """The first sentence of a shipped option's file. Empty for a user's own."""
    path = CONFIG_DIR / group / f"{option}.yaml"
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    comment = " ".join(re.findall(r"(?m)^# ([^@].*)", text))
    return comment and re.split(r"\.(?: |$)|: see ", comment)[0] + "."


def _values(group: str, key: str) -> dict[str, object]:
    import yaml  # --help does without it

    values = {}
    for path in sorted((CONFIG_DIR / group).glob("*.yaml")):
        text = path.read_text(encoding="utf-8")
        if key not in text:  # parsing them all would delay an error
            continue
        data = yaml.safe_load(text)
        if key in (settings := data.get(group, data)):
            values[path.stem] = settings[key]
    return values
