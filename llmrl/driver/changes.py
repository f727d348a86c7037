"""What a resumed study is given anew: its changed settings, and its store's password."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.spec import Spec
from llmrl.core.watcher import Watcher
from llmrl.report.commands import command, short
from llmrl.report.mlflow.uri import unmasked


@dataclass(frozen=True)
class Changes:
    """All that may differ on resume: higher caps, and how the model and MLflow are reached.

    `ignore` names files of the snapshot that trials do not read.
    """

    budget: Mapping[str, Any]
    tracking: Mapping[str, str | None]
    llm: Mapping[str, Any]
    in_flight: int | None = None
    ignore: tuple[str, ...] = ()

    def reconnection(self, spec: Spec) -> dict[str, Any]:
        """The settings that differ from those of this study's model."""
        own = spec.llm or {}
        return {key: value for key, value in self.llm.items() if own.get(key, value) != value}

    def raised(self, budget: Budget) -> Budget:
        for name, cap in self.budget.items():
            old = getattr(budget, name)
            if cap is not None and (old is None or cap < old):
                was = "has no cap" if old is None else f"is {old}"
                raise BadInput(
                    f"budget.{name} {was}, and a budget can only be raised on resume.\n"
                    "Give a larger value, or null for no cap."
                )
        return replace(budget, **self.budget)


NO_CHANGES = Changes({}, {}, {})


def reachable_store(uri: str | None, folder: Path, watcher: Watcher) -> str | None:
    """MLflow's URI with its password. If that is missing, the user is told how to catch up."""
    if not uri:
        return None
    if not (store := unmasked(uri)):
        again = command("sync", short(folder), "tracking.uri=...")
        watcher.notice(f"MLflow's password is not stored. To catch up later: {again}")
    return store
