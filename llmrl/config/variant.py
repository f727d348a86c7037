"""The values of a variant that the user types as overrides."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from llmrl.config.overrides import prepare
from llmrl.config.verbatim import Spelling
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.spec import Spec


def read_variant(overrides: Sequence[str], spec: Spec) -> dict[str, Any]:
    """`agent.` may be left out of a name, as the console leaves it out."""
    knobs = {knob.name: knob for knob in spec.knobs}
    spelling = Spelling(choices=tuple(name for name, knob in knobs.items() if knob.choices))
    values = {}
    for name, typed in map(split, prepare(overrides)):
        name = f"agent.{name}" if f"agent.{name}" in spec.baseline.values else name
        if name in values:
            raise BadInput(f"{name} is given twice.\nKeep one of them.")
        # A file's name, or its constant's, is no key in Hydra's grammar.
        key = name if name in knobs and knobs[name].choices else "value"
        if parse_override(override := f"{key}={typed}", name).is_sweep_override():
            raise BadInput(f"{name} is given several values.\nQueue one variant at a time.")
        override = spelling.quoted(override) if spec.setup.is_script else override
        values[name] = parse_override(override, name).value()
    return values


def parse_override(override: str, name: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([override])[0]
    except HydraException:
        raise BadInput(f"{name} cannot be read.\nWrite it as key=value.") from None
