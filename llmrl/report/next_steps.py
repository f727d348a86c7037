"""The last rows of a finished study: where the winner is, and the commands that go on from it."""

import shlex
from pathlib import Path

from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.execution.trial_folders import EVALUATION, files_in
from llmrl.report.commands import (
    command,
    shell_word,
    short,
    start_command,
    start_override,
    ui_command,
)
from llmrl.report.console.terminal import Row
from llmrl.report.views import has_many_cycles
from llmrl.runtime.components import trains
from llmrl.search.exports import PATCH, tested_folder

_MODELS = (".zip", ".pt", ".pth", ".ckpt", ".safetensors", ".pkl", ".onnx", ".cleanrl_model", ".h5")
_FROM_THE_START = "that uses the last settings from the first segment on, which was not tested"


def next_steps(folder: Path, record: Record, files: list[Path], uri: str | None) -> list[Row]:
    """`files` are those that the study hands on, and `uri` is MLflow's store."""
    winner = _winner_rows(folder, record) if record.spec.is_race else []
    if (folder / PATCH).exists() and "best command" not in dict(winner):
        winner.insert(0, ("its edits", _apply_command(folder)))
    return [*winner, *_command_rows(folder, record, files, uri)]


def _winner_rows(folder: Path, record: Record) -> list[Row]:
    """The command of the best settings, and what it trained on the sealed test's first seed."""
    spec = record.spec
    if (model := folder / "best_model.zip").exists():
        return [("its model", short(model))]
    if not spec.setup.is_script:
        return []
    trial = tested_folder(folder, record, record.incumbent)
    if not (typed := trial / "command.txt").exists():
        return []
    models = [path for path, _ in files_in(trial) if path.suffix in _MODELS]
    newest = max(models, key=lambda path: path.stat().st_mtime, default=None)
    zoo_file = short(folder / "best_hyperparams.yml")
    command = typed.read_text("utf-8").strip().replace(str(trial / "hyperparams.yml"), zoo_file)
    # Run as it stands, it would write over the trial's own files.
    command = _to_type(spec, command.replace(str(trial), "outputs/best"))
    if patched := (folder / PATCH).exists():
        command = f"{_apply_command(folder)} && {command}"
    rows = [
        ("best command", command),
        ("its model" if newest else "its files", short(newest or trial)),
    ]
    if (typed := trial / EVALUATION / typed.name).exists():
        command = typed.read_text("utf-8").replace(str(typed.parent), "outputs/best")
        rows.append(("evaluate it", _to_type(spec, command)))
        rows += [("", "before you apply the patch, to score it as the study did")] * patched
    return rows


def _to_type(spec: Spec, command: str) -> str:
    command = command.replace(f" {spec.setup.agent['project']}/", " ")
    return " ".join(map(shell_word, shlex.split(command)))


def _apply_command(folder: Path) -> str:
    return shlex.join(["git", "apply", short(folder / PATCH)])


def _command_rows(folder: Path, record: Record, files: list[Path], uri: str | None) -> list[Row]:
    spec = record.spec
    in_segments = spec.test_length(record.budget) > 1 and record.incumbent != spec.baseline
    best = folder / "best.json"
    any_version = start_override(folder / "candidates" / "ID.json")
    names = ", ".join(path.name for path in (folder / "summary.json", best, *files))
    rows = [
        ("files", f"{short(folder)}: {names}"),
        (
            f"{'train' if trains(spec.setup) else 'play'} it again",
            start_command(spec, best, search=False),
        ),
        *[("", _FROM_THE_START)] * in_segments,
        ("search from it", start_command(spec, best, search=True)),
        *_model_note(spec),
        (
            "or any retested" if has_many_cycles(spec) else "or any variant",
            f"{any_version}, with an id from summary.json",
        ),
    ]
    rows.append(("report", command("report", short(folder))))
    return [*rows, ("see it in MLflow", ui_command(uri))] if uri else rows


def _model_note(spec: Spec) -> list[Row]:
    """The command that searches on leaves out proposer=none or a replay, so it asks a model."""
    if spec.choices.get("llm") == "replay":
        return [("", "add llm=NAME to that, or it asks the default model")]
    sampler_by_default = spec.is_race and spec.choices.get("llm") == "local" and not spec.setup.edit
    if "proposer=none" not in spec.overrides or sampler_by_default:
        return []
    sampler = "sampler" if spec.is_race else "tpe"
    model = f"llm={spec.choices['llm']}" if "llm" in spec.choices else "a model"
    return [("", f"by default that asks {model}; add proposer={sampler} to do without")]
