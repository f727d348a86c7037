"""Reading the settings under `patch`, and refusing limits that no patch could meet."""

import re
from collections.abc import Mapping
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, suggest
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.core.space import Space
from llmrl.core.text import count, shorten


def read_patch_limits(
    data: Mapping[str, Any] | None, space: Space, baseline: Candidate
) -> PatchLimits:
    """A group of null is dropped, as Hydra merges maps and cannot otherwise remove one."""
    if data is None:
        return NO_LIMITS
    groups = {
        group: (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        for group, names in (data["groups"] or {}).items()
        if names is not None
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
                    f"{key} has {shorten(name, 60)}, which is not a knob here. "
                    f"{suggest(name, tunable)}\nList your own as {key}=[KNOB,...], or drop the "
                    "groups with patch.groups=null."
                )
            if name in grouped:
                raise BadInput(f"{name} is in two of patch.groups.\nKeep it in one.")
        grouped.update(names)
        if not movable.keys() & names:
            raise BadInput(
                f"No knob of {key} can move: each is outside tune, or is 0, of which a share is "
                f"nothing.\nChange one of those, or drop the group with {key}=null."
            )
    least, most = max(len(groups), 1), len(groups) + len(movable.keys() - grouped)
    if limits.restricts_values and not most:
        raise BadInput(
            f"tune=[{','.join(space.tune)}] opens no knob that the limits under patch let move.\n"
            "Name one in tune, or use proposer=none."
        )
    if limits.changes and not least <= limits.changes <= most:
        raise BadInput(
            f"No patch can have patch.changes={limits.changes}, with {count(len(groups), 'group')} "
            f"and {count(len(movable), 'knob')} free to move.\nUse {least} to {most}, or null."
        )
    return limits
