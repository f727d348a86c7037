"""What to do about an id that Gymnasium cannot make."""

import difflib
import re
from importlib.util import find_spec

import gymnasium

# The ids that a package registers as it is imported: their form, its module and its name on PyPI.
_FAMILIES = (
    (r"ALE/|\w+(NoFrameskip|Deterministic)-v|(Pong|Breakout|SpaceInvaders)-v", "ale_py", "ale-py"),
    (r"MiniGrid-|BabyAI-", "minigrid", "minigrid"),
    (
        r"Fetch|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze_|FrankaKitchen",
        "gymnasium_robotics",
        "gymnasium-robotics",
    ),
    (r"(highway|merge|roundabout|parking|intersection|racetrack)-", "highway_env", "highway-env"),
    (r"Panda[A-Z]", "panda_gym", "panda-gym"),
    (r"dm_control/", "shimmy", "'shimmy[dm-control]'"),
)


def advice(env_id: str) -> str | None:
    """For an id that a newer one replaced, or that another package holds. Else None."""
    module, _, name = env_id.rpartition(":")
    for form, family, package in _FAMILIES:
        if re.match(form, name) and module in ("", family):
            steps = [] if find_spec(family) else [f"install it with pip install {package}"]
            steps += [] if module else [f"write env.id={family}:{name}"]
            if steps:
                return f"It comes from {family}: {', and '.join(steps)}."
    stem, _, version = name.rpartition("-v")
    versions = [s.version or 0 for s in gymnasium.registry.values() if s.id.startswith(f"{stem}-v")]
    if version.isdecimal() and int(version) < max(versions, default=0):
        newest = f"Did you mean {stem}-v{max(versions)}? Scores differ between versions."
        if "mujoco_py" not in str(getattr(gymnasium.registry.get(name), "entry_point", "")):
            return newest
        return f"{newest} The old one needs mujoco-py and env.id=gymnasium_robotics:{name}."
    return None


def nearest(env_id: str) -> str:
    known = {known.lower(): known for known in gymnasium.registry}
    module, colon, name = env_id.rpartition(":")
    close = difflib.get_close_matches(name[:100].lower(), known, n=1)
    guess = f"Did you mean {module}{colon}{known[close[0]]}?" if close else ""
    other = "" if module else "If a package registers it, write env.id=MODULE:ID."
    return f"{guess or 'gymnasium.pprint_registry() lists them all.'} {other}".strip()
