"""The names under which another tool's file may hold a knob."""

import re
from collections.abc import Collection, Iterable

from llmrl.core.errors import BadInput
from llmrl.core.trials import Setup
from llmrl.trainers.script.command import named_values

# What Optuna, W&B, Ray Tune and MLflow put before a setting's name.
_PREFIX = re.compile(r"^(params?|user_attrs|(hp_)?config|hparams|hyperparameters|args)[._/:]")
_SYNONYMS = ({"lr", "learning_rate"}, {"gamma", "discount", "discount_factor"})


class KnobNames:
    """A knob goes by its full name, its key, its script's flag, or a usual synonym."""

    def __init__(self, knobs: Collection[str], setup: Setup) -> None:
        keys = {name: name.partition(".")[2] for name in knobs}
        flags = {name: set[str]() for name in knobs}
        for flag, _, value in named_values(setup.agent["command"]) if setup.is_script else ():
            if flag and (name := f"agent.{value[1:-1]}") in flags and value == f"{{{keys[name]}}}":
                flags[name].add(_plain(flag))
        self._names = {}
        for name, key in keys.items():
            own = {_plain(key), *flags[name]}
            others = {word for group in _SYNONYMS if group & own for word in group}
            self._names[name] = [{_plain(name)}, own, others]

    def match(self, columns: Iterable[str], without: Collection[str] = ()) -> dict[str, str]:
        """For each knob, the column that fits it best. Raises `BadInput` where two fit as well."""
        fits = sorted(
            (fit, knob, column)
            for column in columns
            for knob in self._names
            if knob not in without and (fit := self._fit(column, knob)) is not None
        )
        found: dict[str, str] = {}
        while fits:
            (best, knob, column), *rest = fits
            for fit, other_knob, other in rest:
                if fit == best and other_knob == knob:
                    raise BadInput(f"Both {column} and {other} may be {knob}.")
                if fit == best and other == column:
                    raise BadInput(f"{column} may be {knob} or {other_knob}.")
            found[knob] = column
            fits = [each for each in rest if each[1] != knob and each[2] != column]
        return found

    def knows(self, column: str) -> bool:
        return any(self._fit(column, knob) is not None for knob in self._names)

    def _fit(self, column: str, knob: str) -> tuple[int, ...] | None:
        """Lower is better. A logged series, such as `charts/learning_rate`, is no setting."""
        whole = _plain(column)
        bare = _PREFIX.sub("", whole)
        for depth, form in enumerate((whole, bare, bare.rpartition(".")[2])):
            for rank, names in enumerate(self._names[knob]):
                if form in names:
                    return depth == 2, rank, depth, whole.startswith("user_attrs")
        return None


def _plain(name: str) -> str:
    return re.sub(r"[-\s]+", "_", name.strip().lstrip("+-").lower())
