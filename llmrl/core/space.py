"""The knobs of a study, and the one place that decides whether a patch is allowed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from llmrl.core.candidates import USER, Candidate, Patch
from llmrl.core.code import check_names, check_regions, declared_knobs, is_path
from llmrl.core.conditions import active_values, holds, names_in
from llmrl.core.errors import BadValue, suggest
from llmrl.core.knobs import Knob, Value
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.text import shorten, show

# How far a sampler's draw is moved to meet a constraint, as a share of a knob's scale and in
# levels. Any further, and draws would pile up where the allowed region ends.
_NUDGE, _NUDGE_LEVELS = 0.05, 256


@dataclass(frozen=True)
class Space:
    """`tune` holds names or patterns such as `agent.*`.

    `rule` raises `BadValue` for values that are fine alone but not together, for code with the
    wrong interface, and for a grid that cannot be solved.

    An inactive knob is held at its value in `baseline`, so it never sets two candidates apart.
    """

    knobs: tuple[Knob, ...]
    tune: tuple[str, ...] = ("*",)
    rule: Callable[[Candidate], None] | None = None
    limits: PatchLimits = NO_LIMITS
    baseline: Mapping[str, Value] = field(default_factory=dict, compare=False)

    def knobs_of(self, candidate: Candidate) -> dict[str, Knob]:
        """The study's knobs, and those that this candidate's code declares."""
        declared = self._declared(candidate.values).values()
        return {knob.name: knob for knob in (*self.knobs, *(knob for knob, _ in declared))}

    def tunable(self, candidate: Candidate) -> dict[str, Knob]:
        """The knobs that a patch to this candidate may change."""
        return {name: knob for name, knob in self.knobs_of(candidate).items() if self._open(name)}

    def reachable(self, candidate: Candidate) -> dict[str, Knob]:
        """Those that the limits let one patch move, each with the range that it can reach."""
        return self.limits.reachable(self.tunable(candidate), candidate)

    def candidate(self, values: Mapping[str, object]) -> Candidate:
        """Check a whole set of values. Knobs declared by code may be left out."""
        checked = {knob.name: knob.check(values[knob.name]) for knob in self.knobs}
        for name, (knob, default) in self._declared(checked).items():
            checked[name] = knob.check(values.get(name, default))
        checked |= {n: self.baseline[n] for n in self.inactive(checked) if n in self.baseline}
        for knob in self._broken(checked):
            raise self._refusal(knob, checked)
        candidate = Candidate(checked)
        if self.rule:
            self.rule(candidate)
        return candidate

    def inactive(self, values: Mapping[str, object]) -> list[str]:
        """The knobs that do not matter under these values."""
        when = {knob.name: knob.when for knob in self.knobs if knob.when}
        active = active_values(when, values) if when else {}
        return [name for name in when if name not in active]

    def nudged(self, values: Mapping[str, Value], reach: float = _NUDGE) -> dict[str, Value]:
        """A sampler's draw, with numbers moved a little where that meets a constraint.

        Few draws of a batch size divide the rollout, but most have a neighbour that does.
        """
        values = dict(values)
        while broken := self._broken(values):
            moves = sorted(self._moves(broken[0], values, reach), key=lambda move: move[0])
            if not moves:
                break
            values[moves[0][1]] = moves[0][2]
        return values

    def patch(
        self,
        parent: Candidate,
        changes: Mapping[str, object],
        *,
        explanation: str,
        author: str,
        advice: str = "",
    ) -> Patch:
        """Apply changes. Raises `BadValue` if they are not allowed or change nothing."""
        values: dict[str, object] = dict(parent.values)
        for knob in self.knobs:
            if knob.kind == "code" and knob.name in changes and self._open(knob.name):
                source = str(knob.check(changes[knob.name]))
                check_regions(str(parent.values[knob.name]), source, knob.name)
                if knob.name.endswith(".py"):
                    check_names(str(parent.values[knob.name]), source, knob.name)
                values[knob.name] = source
        # A tuned value outlives a rewrite only if the rewrite leaves its declaration alone.
        before, after = self._declared(parent.values), self._declared(values)
        for name in before:
            if before[name] != after.get(name) and self._open(name):
                del values[name]
        known = {knob.name for knob in self.knobs} | set(after)
        allowed = sorted(filter(self._open, known))
        for name in changes:
            if name not in allowed:
                what = "may not be changed in this study" if name in known else "is not a knob"
                raise BadValue(f"{shorten(name, 60)} {what}. {suggest(name, allowed)}")
        candidate = self.candidate({**values, **changes})
        changed = candidate.changes_from(parent)
        if not changed:
            raise BadValue("It changes nothing: every value equals the current one.")
        patch = Patch(parent.id, candidate, changed, explanation, author, advice)
        self.limits.enforce(parent, patch)
        return patch

    def users_patch(self, parent: Candidate, changes: Mapping[str, object]) -> Patch:
        """The `limits` are rules for a proposer, and do not bind the user."""
        return replace(self, limits=NO_LIMITS).patch(parent, changes, explanation="", author=USER)

    def _broken(self, values: Mapping[str, object]) -> list[Knob]:
        """The active knobs whose constraints are false."""
        if not (constrained := [knob for knob in self.knobs if knob.constraint]):
            return []
        inactive = self.inactive(values)
        active = {name: value for name, value in values.items() if name not in inactive}
        return [k for k in constrained if k.name in active and holds(k.constraint, active) is False]

    def _moves(
        self, broken: Knob, values: Mapping[str, Value], reach: float
    ) -> Iterator[tuple[float, str, Value]]:
        """The least changes of one knob that meet this constraint and break no other."""
        others = set(self._broken(values)) - {broken}
        for knob in self.knobs:
            if not (knob.name in names_in(broken.constraint) and self._open(knob.name)):
                continue
            now, levels = values[knob.name], knob.levels
            if not (levels and isinstance(now, int | float)):
                continue
            here, start = knob.to_unit(now), round(knob.index(now))
            for way in (-1, 1):
                for index in range(start + way, start + way * (_NUDGE_LEVELS + 1), way):
                    if index not in levels:
                        break
                    value = knob.level(index)
                    if (distance := abs(knob.to_unit(value) - here)) > reach:
                        break
                    if others.issuperset(self._broken({**values, knob.name: value})):
                        yield distance, knob.name, value
                        break

    def _refusal(self, knob: Knob, values: Mapping[str, Value]) -> BadValue:
        given = ", ".join(f"{name}={show(values[name])}" for name in names_in(knob.constraint))
        moves = sorted(self._moves(knob, values, 1.0), key=lambda move: move[0])
        near = " or ".join(f"{name}={show(value)}" for _, name, value in moves[:2])
        group, _, key = knob.name.partition(".")
        return BadValue(
            f"{knob.constraint} must hold, and does not{f' with {given}' if given else ''}."
            + (f" It would with {near}." if near else ""),
            f"Change the values, or lift the constraint with {group}.knobs.{key}.constraint=null.",
        )

    def _open(self, name: str) -> bool:
        """agent.edit opens its files and their constants, whatever `tune` says."""
        files = [knob.name for knob in self.knobs if knob.kind == "code" and is_path(knob.name)]
        edited = name in files or name.rpartition(":")[0] in files
        return edited or any(fnmatchcase(name, pattern) for pattern in self.tune)

    def _declared(self, values: Mapping[str, object]) -> dict[str, tuple[Knob, Value]]:
        return {
            declared.name: (declared, default)
            for knob in self.knobs
            if knob.kind == "code"
            for declared, default in declared_knobs(str(values[knob.name]), knob.name)
        }
