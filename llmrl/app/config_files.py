"""Where the shipped config lives."""

from pathlib import Path

GROUPS = ("env", "rewards", "agent", "llm", "proposer", "gate", "experiment")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package. A checkout has it beside the package.
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
