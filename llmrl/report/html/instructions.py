"""The report's commands. They name no path of this machine, only the project's and the report's."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from llmrl.core.candidates import Candidate
from llmrl.core.overrides import PROJECT_SCHEME, quote, split
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.llm.tape import TAPE
from llmrl.report.commands import repeat_command, resume_command, shell_word, start_command
from llmrl.report.html.attachments import CHECKSUMS, SIDES_PATCH, START, home
from llmrl.report.views import Views
from llmrl.runtime.components import build, with_values
from llmrl.search.exports import PATCH
from llmrl.trainers.script.command import fill, filled, placeholders

# Settings whose value is a file or folder of the user's.
_INPUTS = (
    "start",
    "earlier",
    "llm.replies",
    "llm.tape",
    "warm_start.checkpoint",
    "language.reward_model",
)
_FILE = re.compile(r"\.(csv|jsonl?|ya?ml|txt|zip|npz|py)\b")


class Step(NamedTuple):
    purpose: str
    command: str = ""


def steps(
    folder: Path, record: Record, files: Mapping[str, str], project: Path, report: str
) -> list[Step]:
    """In an order in which they can all be run: the patch is applied after the study's repeats."""
    spec, here = portable(record.spec, project, files), Path(home(record.spec))
    found = []
    if not record.finished:
        found.append(Step("Its owner can finish this study with:", resume_command(folder)))
    uncommitted = spec.sides and spec.sides.b == "." and SIDES_PATCH in files
    if uncommitted or (files and not spec.sides):
        unpack = shlex.join(["llmrl", "unpack", report])
        found.append(Step(f"Write the files that this report holds into {here}/:", unpack))
    if uncommitted:
        restore = "B was a working tree. If yours is as A, this makes it B:"
        found.append(Step(restore, f"git apply {here / SIDES_PATCH}"))
    if CHECKSUMS in files:
        check = "Check that your Python files are the ones that the study ran. Silence means yes:"
        found.append(Step(check, f"sha256sum --check --quiet {here / CHECKSUMS}"))
    found += _repeats(spec, record, here if TAPE in files else None)
    if record.incumbent == spec.baseline or "best.json" not in files:
        return found
    again = anywhere(start_command(spec, here / "best.json", search=False))
    purpose = "Measure the best variant again, with no search. With start=, the seeds are new:"
    found.append(Step(purpose, again))
    if PATCH in files:
        found.append(Step("Make its edits in your files:", f"git apply {here / PATCH}"))
    if spec.setup.is_script:
        train, *evaluate = _script_commands(spec, record.incumbent, here)
        found.append(Step("Train it once yourself, without llmrl:", train))
        if evaluate and PATCH in files:
            lines = f"git apply -R {here / PATCH}\n{evaluate[0]}\ngit apply {here / PATCH}"
            found.append(Step("Score that as the study did, with the unedited code:", lines))
        elif evaluate:
            found.append(Step("Score that:", evaluate[0]))
    return found


def _repeats(spec: Spec, record: Record, tape: Path | None) -> list[Step]:
    found, source = [], spec.choices.get("llm")
    if tape:
        replay = (
            "Repeat the study with the same seeds and the recorded replies, which needs no model. "
            "Training that is reproducible gives the same result:"
        )
        found.append(Step(replay, f"{anywhere(repeat_command(spec, tape))} llm.exact=false"))
    if not (tape and source in ("replay", "scripted")):
        asked = "pasting each prompt into a chat" if source == "manual" else "asking the model anew"
        what = "comparison again" if spec.sides else "study again" + f", {asked}" * bool(spec.model)
        what += ", without the user's requests along the way" * bool(record.requests)
        again = f"Run the {what}. Another seed=N makes it an independent one:"
        found.append(Step(again, anywhere(repeat_command(spec))))
    raised = [
        f"budget.{name}={'null' if cap is None else cap}"
        for name, cap in vars(record.budget).items()
        if cap != getattr(spec.budget, name)
    ]
    if raised:
        purpose = "Its budget was raised later. For that, with the new study's folder as DIR:"
        found.append(Step(purpose, shlex.join(["llmrl", "resume", "DIR", *raised])))
    return found


def lacking(spec: Spec, files: Collection[str], project: Path) -> list[str]:
    """What the commands read that is neither the project's code nor in the report."""
    needs, has_code = [], spec.setup.is_script or CHECKSUMS in files
    for override in portable(spec, project, files).overrides:
        key, value = split(override)
        if home(spec) in value or (key.startswith("llm.") and TAPE in files):
            continue
        if key == "hydra.searchpath" and not spec.sides:  # whose revisions have their own
            needs += [f"its config folder, {path}" for path in re.findall(r"://([^'\"]*)", value)]
        elif (key in _INPUTS and value != "null") or (_FILE.search(value) and not has_code):
            needs.append(f"what {override} names")
    return needs


def portable(spec: Spec, project: Path, files: Collection[str] = ()) -> Spec:
    """With overrides that hold in any copy of the project, and write to nobody's MLflow server."""
    overrides, carried = [], {"start": START}
    for views in Views.all(spec.setup):
        carried |= views.inputs(spec)
    for override in spec.overrides:
        key, value = split(override)
        if key == "hydra.searchpath" and any(name.startswith("conf/") for name in files):
            override = f"{key}=[{quote(f'{PROJECT_SCHEME}://{home(spec)}/conf')}]"
        elif carried.get(key) in files:
            override = f"{key}={home(spec)}/{carried[key]}"
        if key != "tracking.uri" or value == "null":
            overrides.append(_from(project, override).replace(f"://{project}'", "://.'"))
    return replace(spec, overrides=tuple(overrides))


def anywhere(command: str) -> str:
    """`llmrl` in place of this environment's own program."""
    return shlex.join(["llmrl", *shlex.split(command)[1:]])


def script_words(spec: Spec, words: list[str]) -> list[str]:
    """A script's command as its project would write it."""
    first, *rest = (_from(Path(spec.setup.agent["project"]), word) for word in words)
    if first != words[0] and "/" not in first:
        first = f"./{first}"
    return [Path(first).name if Path(first).is_absolute() else first, *rest]


def _from(project: Path, text: str) -> str:
    return text.replace(f"{project}/", "") if project.name else text


def _script_commands(spec: Spec, candidate: Candidate, here: Path) -> list[str]:
    """The training's, and then the evaluation's if there is one."""
    script = build(with_values(spec.setup.agent, "agent", candidate))
    told = "dir" in placeholders([*script.command, *script.variables.values()])
    out = here / "run" if told else Path()
    values = {"python": "python", "project": ".", "seed": 0, "dir": out, "trained": out}
    values |= {"steps": spec.setup.training.steps, "zoo": here / "best_hyperparams.yml"}
    values |= script.settings
    variables = [
        f"{name}={shell_word(fill(text, values, keys=False))}"
        for name, text in script.variables.items()
    ]
    commands = []
    for words in filter(None, (script.command, script.evaluate)):
        arguments = filled(script_words(spec, words), values, False, script.inactive)
        commands.append(" ".join([*variables, *map(shell_word, arguments)]))
    return [f"mkdir -p {out}\n" * told + commands[0], *commands[1:]]
