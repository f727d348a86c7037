"""`language.library` is a file of skills that outlives a study.

Before a study, the model is shown the eight that are nearest to its sentence, with their success
rates. With no model, none is used unless `agent.skills` names its subgoal. A skill with the same
subgoal follows the stored policy where that reaches, if the environment's settings are the same.
The study's gain then includes what earlier studies learned.

Afterwards the best variant's skills are added, with how often each was begun and succeeded. A
policy that succeeded less than half the time is not kept. Only a table stores or follows a policy.

To add your own, call `SkillLibrary(path).add(Skill(name, subgoal))`, or write `{"skills": [{"name":
"unlock", "subgoal": "the door is open"}]}`. An optional `policy` maps a discrete observation to an
action, both counted from 0. `library.skills` lists them, and `library.find(text)` gives the nearest
in meaning.
"""

import fcntl
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from llmrl.core.codec import decode, encode
from llmrl.core.errors import BadInput
from llmrl.presets.language.encoder import DEFAULT_ENCODER, encoder
from llmrl.presets.language.preset import Skill
from llmrl.storage.files import check_format, read_json, write_json

LIBRARY_FORMAT = 1
MAX_BYTES = 50_000_000


class SkillLibrary:
    """A skill is known by its subgoal and its environment. The file is made when one is added."""

    def __init__(self, path: Path | str, model_name: str = DEFAULT_ENCODER) -> None:
        self.path, self.model_name = Path(path).expanduser().absolute(), model_name

    @property
    def skills(self) -> list[Skill]:
        return self._read()[0]

    def add(self, *skills: Skill, study: str = "") -> None:
        """Counts add up, and a new policy takes over the states that it covers.

        A `study` that has been recorded is not counted twice.
        """
        with self._locked():
            old, studies = self._read()
            if study and study in studies:
                return
            kept = {(skill.subgoal, skill.env): skill for skill in old}
            for skill in skills:
                before = kept.get((skill.subgoal, skill.env), Skill(skill.name, skill.subgoal))
                kept[skill.subgoal, skill.env] = replace(
                    skill,
                    name=before.name,
                    policy={**before.policy, **skill.policy},
                    uses=before.uses + skill.uses,
                    successes=before.successes + skill.successes,
                )
            data = {"format": LIBRARY_FORMAT, "skills": [encode(s) for s in kept.values()]}
            write_json(self.path, data | {"studies": [*studies, study] if study else studies})

    def find(self, query: str, most: int = 5, among: Iterable[Skill] | None = None) -> list[Skill]:
        """The skills nearest in meaning, nearest first."""
        skills = self.skills if among is None else list(among)
        if not skills:
            return []
        read = encoder(self.model_name).embed
        nearness = read([f"{skill.name}: {skill.subgoal}" for skill in skills]) @ read([query])[0]
        return [skills[place] for place in (-nearness).argsort(kind="stable")[:most]]

    def usable(self, subgoals: Collection[str], env: str) -> list[Skill]:
        """Those that can be checked here. A policy for another environment is left behind."""
        return [
            skill if skill.env in ("", env) else replace(skill, policy={})
            for skill in self.skills
            if skill.subgoal in subgoals
        ]

    def _read(self) -> tuple[list[Skill], list[str]]:
        if not self.path.exists():
            return [], []
        data = read_json(self.path, "language.library", MAX_BYTES)
        data = {"format": LIBRARY_FORMAT, **data} if isinstance(data, dict) else data  # by hand
        check_format(data, LIBRARY_FORMAT, self.path)
        try:
            return [decode(Skill, entry) for entry in data["skills"]], list(data.get("studies", []))
        except (KeyError, TypeError, ValueError):
            raise BadInput(
                f"language.library: {self.path} is not a list of skills.\n"
                'Write {"format": 1, "skills": [{"name": "...", "subgoal": "..."}]}.'
            ) from None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The studies of a sweep may share a library."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.with_name(f".{self.path.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
