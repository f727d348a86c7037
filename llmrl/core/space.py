"""The knobs of a study, and the one place that decides whether a patch is allowed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from llmrl.core.candidates import Candidate, Patch
from llmrl.core.code import check_regions, declared_knobs, is_path
from llmrl.core.errors import BadValue, suggest
from llmrl.core.knobs import Knob, Value
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.text import shorten


@dataclass(frozen=True)
class Space:
    """`tune` holds names or patterns such as `agent.*`.

    `rule` raises `BadValue` for values that are fine alone but not together, for code with the
    wrong interface, and for a grid that cannot be solved.
    """

    knobs: tuple[Knob, ...]
    tune: tuple[str, ...] = ("*",)
    rule: Callable[[Candidate], None] | None = None
    limits: PatchLimits = NO_LIMITS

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
        candidate = Candidate(checked)
        if self.rule:
            self.rule(candidate)
        return candidate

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
