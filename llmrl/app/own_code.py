"""The files of a user's code that a study runs. They stay where they are, and so may change."""

import hashlib
from pathlib import Path

from llmrl.core.components import build, component_class, with_values
from llmrl.core.errors import suggest
from llmrl.core.loading import file_of
from llmrl.core.spec import Spec
from llmrl.envs.custom import Custom
from llmrl.prompts import shipped_templates


def own_files(spec: Spec) -> dict[str, str]:
    """A hash of each, by its path."""
    setup = spec.setup
    parts = {"env": setup.env, "rewards": setup.rewards, "agent": setup.agent}
    references = [section["type"] for section in (*parts.values(), spec.proposer, spec.gate)]
    for group, section in parts.items():
        if hasattr(component_class(section), "references"):
            references += build(with_values(section, group, spec.baseline)).references
    paths = [file_of(each) or Path(each) for each in references]
    return {str(path): _hash(path) for path in paths if path.is_absolute()}


def changed_files(spec: Spec) -> list[Path]:
    return [Path(path) for path, known in spec.files.items() if _hash(Path(path)) != known]


def plan_rows_of_own_code(spec: Spec) -> list[tuple[str, str]]:
    """What llmrl took from the user's code without being told."""
    rows = [("prompts", f"your own {', '.join(spec.prompts)}")] if spec.prompts else []
    for name in sorted(spec.prompts.keys() - set(shipped_templates())):
        if spec.proposer["type"].startswith("llmrl.") and name not in "".join(
            spec.prompts.values()
        ):
            rows.append(("warning", f"Nothing uses {name}. {suggest(name, shipped_templates())}"))
    if component_class(spec.setup.env) is Custom:
        rows.append(
            ("episodes", f"end after {spec.problem.step_limit:,} steps at most: see env.step_limit")
        )
        info = spec.setup.env["info"]
        read = [
            f"{key} ({how['episode']}{', not seen in random play' * ('unseen' in how)})"
            for key, how in info.items()
        ]
        rows.append(("from info", ", ".join(read) or "no numbers were seen: see env.info"))
    if spec.setup.is_script:
        for word in build(with_values(spec.setup.agent, "agent", spec.baseline)).stranded:
            rows.append(
                (
                    "warning",
                    f"The script runs in its trial's folder. If it reads {word}, write "
                    f"{{project}}/{word}.",
                )
            )
    return rows


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else ""
