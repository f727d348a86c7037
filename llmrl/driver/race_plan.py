"""A race in the plan, and what it hands on."""

from pathlib import Path

from llmrl.core.budget import Budget
from llmrl.core.record import Record
from llmrl.core.seeds import Seeds
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.execution.trial_folders import files_in, last_try
from llmrl.report.commands import short
from llmrl.report.console.terminal import Row
from llmrl.runtime.components import build
from llmrl.search.exports import trial_folder
from llmrl.search.race.budget import ablation_trainings, planned_split

_MODELS = (".zip", ".pt", ".pth", ".ckpt", ".safetensors", ".pkl", ".onnx", ".cleanrl_model", ".h5")


def split_rows(spec: Spec, budget: Budget) -> list[Row]:
    """The split of the study's first budget. A raised one is shared out when its search begins."""
    stops = "a run that is clearly behind is stopped, and costs only its share"
    rows = [("", stops)] if build(spec.gate).stops_early(spec) else []
    if budget != spec.budget or (shares := planned_split(spec, budget)) is None:
        return [("work", "explore on one seed, race the leaders, then one sealed test"), *rows]
    parts = [
        f"{shares.baseline} for the baseline",
        f"{shares.explore} to explore",
        f"{shares.race} to race the leaders",
        f"{shares.test} for the sealed test",
    ]
    parts += [f"{more} for the ablation"] if (more := ablation_trainings(spec)) else []
    total = count(shares.search + shares.test + more, "training")
    return [("work", f"{total}: {', '.join(parts)}"), *rows]


def winner_rows(folder: Path, record: Record) -> list[Row]:
    """The command of the best settings, and what it trained on the sealed test's first seed."""
    spec = record.spec
    if (model := folder / "best_model.zip").exists():
        return [("its model", short(model))]
    if not spec.setup.is_script:
        return []
    (seed,) = Seeds(spec.seed, spec.lineage).draw("test", len(record.tests) - 1, 1)
    trial = last_try(trial_folder(folder, record.incumbent, seed))
    if not (typed := trial / "command.txt").exists():
        return []
    models = [path for path, _ in files_in(trial) if path.suffix in _MODELS]
    newest = max(models, key=lambda path: path.stat().st_mtime, default=None)
    # Run as it stands, it would write over the trial's own files.
    command = typed.read_text("utf-8").strip().replace(str(trial), "outputs/best")
    return [
        ("best command", command),
        ("its model" if newest else "its files", short(newest or trial)),
    ]
