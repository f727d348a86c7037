"""How far one patch may go."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from llmrl.core.candidates import NO_REASON, Candidate, Patch
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob, Value
from llmrl.core.text import count, show

_ROUNDING = 1e-9  # so that a change of exactly the limit is inside it


@dataclass(frozen=True)
class PatchLimits:
    """A patch changes exactly `changes` knobs, and exactly one in each of `groups`.

    A number moves by at most the share `max_change` of its value. None sets no limit.
    """

    changes: int | None = None
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    max_change: float | None = None
    explained: bool = False

    @property
    def restricts_values(self) -> bool:
        return bool(self.changes or self.groups or self.max_change)

    @property
    def only_groups(self) -> bool:
        """Whether the groups' changes are all that a patch may have."""
        return self.changes == len(self.groups)

    def enforce(self, parent: Candidate, patch: Patch) -> None:
        """Raises `BadValue`, with every limit that the patch breaks."""
        changed, problems = patch.changes, []
        if self.changes and len(changed) != self.changes:
            made = count(len(changed), "knob")
            problems.append(f"It changes {made}, and must change exactly {self.changes}.")
        for group, names in self.groups.items():
            if sum(name in changed for name in names) != 1:
                problems.append(f"It must change exactly one {group} knob: {' or '.join(names)}.")
        for name, new in changed.items():
            reach = self._reach(parent.values.get(name))
            if reach and isinstance(new, int | float) and not _inside(new, *reach):
                problems.append(
                    f"{name}={show(new)} is too far from {show(parent.values[name])}: "
                    f"keep it within {self.percent}, from {show(reach[0])} to {show(reach[1])}."
                )
        if self.explained and patch.explanation.strip() in ("", NO_REASON):
            problems.append("It needs an explanation.")
        if problems:
            raise BadValue(" ".join(problems))

    def reachable(self, knobs: Mapping[str, Knob], parent: Candidate) -> dict[str, Knob]:
        """The knobs that a patch to `parent` can move, with their ranges cut to its reach."""
        grouped = {name for names in self.groups.values() for name in names}
        found = {}
        for name, knob in knobs.items():
            if self.only_groups and name not in grouped:
                continue
            reach = self._reach(parent.values[name]) if knob.kind in ("real", "integer") else None
            if reach is None:
                found[name] = knob
                continue
            low, high = max(knob.low, reach[0]), min(knob.high, reach[1])
            if knob.is_stepped:
                ends = knob.index(low) - _ROUNDING, knob.index(high) + _ROUNDING
                first, last = knob.level(math.ceil(ends[0])), knob.level(math.floor(ends[1]))
                found |= {name: replace(knob, low=first, high=last)} if first < last else {}
                continue
            moves = high - low > 0 if knob.kind == "real" else high // 1 > -(-low // 1)
            if moves:
                found[name] = replace(knob, low=low, high=high, scale="linear")
        return found

    @property
    def percent(self) -> str:
        return f"{100 * (self.max_change or 0):.6g}%"

    @property
    def words(self) -> str:
        """`exactly 2 knobs; one progress knob (a or b); each within 40%`"""
        parts = [f"exactly {count(self.changes, 'knob')}"] if self.changes else []
        parts += [f"one {group} knob ({' or '.join(n)})" for group, n in self.groups.items()]
        parts += [f"each within {self.percent} of its value"] if self.max_change else []
        return "; ".join(parts)

    def _reach(self, value: Value) -> tuple[float, float] | None:
        if not self.max_change or isinstance(value, bool) or not isinstance(value, int | float):
            return None
        step = abs(value) * self.max_change
        return float(f"{value - step:.12g}"), float(f"{value + step:.12g}")


NO_LIMITS = PatchLimits()


def _inside(value: float, low: float, high: float) -> bool:
    slack = _ROUNDING * max(abs(low), abs(high))
    return low - slack <= value <= high + slack
