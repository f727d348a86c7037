"""What a resumed study is given anew."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.spec import Spec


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
