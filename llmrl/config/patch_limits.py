"""Reading the settings under `patch`, and refusing limits that no patch could meet."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, suggest
from llmrl.core.overrides import split
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.space import Space
from llmrl.core.text import shorten

_LIKELY_PERCENT = 5


def read_patch_limits(
    data: Mapping[str, Any] | None, space: Space, baseline: Candidate, overrides: Sequence[str]
) -> PatchLimits:
    """Hydra merges maps. So a typed map of groups drops the others here, and null drops one."""
    if data is None:
        return NO_LIMITS
    if (share := data["max_change"] or 0) >= _LIKELY_PERCENT:
        raise BadInput(
            f"patch.max_change={share:g} is a share, not a percentage.\n"
            f"For {share:g}% use {share / 100:g}, and for no limit, null."
        )
    typed = _typed_groups(overrides)
    groups = {
        group: (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        for group, names in (data["groups"] or {}).items()
        if names is not None and (typed is None or group in typed)
    }
    limits = PatchLimits(**{**data, "groups": groups})
    tunable = space.tunable(baseline)
    movable = limits.reachable(tunable, baseline)
    grouped: set[str] = set()
    for group, names in groups.items():
        key = f"patch.groups.{shorten(group, 40)}"
        if not re.fullmatch(r"\w{1,40}", group) or group in ("agent", "rewards", "env"):
            raise BadInput(f"{key} cannot name a group.\nUse another word.")
        for name in names:
            if name not in baseline.values:
                raise BadInput(
                    f"{key} has {shorten(name, 60)}, which is not a setting here. "
                    f"{suggest(name, tunable)}\nList your own as 'patch.groups={{NAME:[KEY,...],"
                    "...}', or drop the groups with patch.groups=null."
                )
            if name in grouped:
                raise BadInput(f"{name} is in two of patch.groups.\nKeep it in one.")
        grouped.update(names)
        if not movable.keys() & names:
            raise BadInput(
                f"No setting of {key} can move: each is outside tune, or is 0, of which a share is "
                f"nothing.\nChange one of those, or drop the group with {key}=null."
            )
    least, most = max(len(groups), 1), len(groups) + len(movable.keys() - grouped)
    if limits.restricts_values and not most:
        raise BadInput(
            f"tune=[{','.join(space.tune)}] opens nothing that the limits under patch let move.\n"
            "Name one in tune, or use proposer=none."
        )
    if limits.changes and not least <= limits.changes <= most:
        each = ", one from each of patch.groups" if groups else ""
        allowed = f"{least} to {most}" if least < most else most
        raise BadInput(
            f"patch.changes={limits.changes} cannot be met: a patch can change at least {least}"
            f"{each}, and at most {most}.\nUse {allowed}, or lift limits with "
            f"{'patch.groups=null or ' if groups else ''}patch=null."
        )
    return limits


def _typed_groups(overrides: Sequence[str]) -> set[str] | None:
    """The groups that were typed, if they were typed as a whole map."""
    pairs = [split(override) for override in overrides]
    maps = [value for key, value in pairs if key == "patch.groups"]
    singles = {key.removeprefix("patch.groups.") for key, _ in pairs}
    return singles.union(re.findall(r"([^{,\s]+)\s*:", maps[-1])) if maps else None
