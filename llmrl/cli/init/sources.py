"""What a script's own files show, without running it."""

import re
from collections.abc import Sequence
from pathlib import Path

from llmrl.execution.mentions import Mentions

_PARSER = re.compile(
    r"\b(argparse|tyro|click|typer|hydra|absl|draccus|pyrallis|simple_parsing|jsonargparse|"
    r"rl_zoo3|parse_\w*args)\b|\$@|\$\{@|\$\*"
)
_MOST_FILES = 200


def sources_of(words: Sequence[str]) -> dict[Path, str]:
    """The script, and the project's modules that it imports. An installed program has none."""
    program = next((w for w in words if w.endswith((".py", ".sh")) and Path(w).is_file()), None)
    files = [Path(program)] if program else []
    if "-m" in words[:-1] and not program:
        files = _files_of(words[words.index("-m") + 1].partition(".")[0], Path())
    texts = {}
    for file in files:  # which grows
        texts[file] = file.read_text(errors="replace")
        mentions = Mentions(())
        mentions.read(texts[file])
        for name in sorted(mentions.imports):
            found = _files_of(name, file.parent) or _files_of(name, Path())
            files += [each for each in found if each not in files][: _MOST_FILES - len(files)]
    return texts


def has_help(code: str) -> bool:
    """A script with no argument parser would ignore `--help`, and train."""
    return bool(_PARSER.search(code))


def _files_of(module: str, folder: Path) -> list[Path]:
    if not module.isidentifier():
        return []
    return [*folder.glob(f"{module}.py"), *sorted(folder.glob(f"{module}/**/*.py"))][:_MOST_FILES]
