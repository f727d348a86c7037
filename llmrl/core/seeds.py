"""Every seed of a study, derived so that no two stages or cycles can share one."""

import hashlib
from dataclasses import dataclass
from typing import Literal, get_args

from llmrl.core.text import digest

Stage = Literal["screen", "confirm", "test", "ablation", "smoke", "propose", "teach"]

MAX_REPLICATES = 2**12
MAX_CYCLES = 2**16 - 1
_SLOTS = 2**28
_STAGE_CODES = 8  # with the slots, this keeps seeds below 2**31, which every library takes


@dataclass(frozen=True)
class Seeds:
    """`lineage` sets apart a study that starts from another's winner, whose seeds are used up."""

    master: int
    lineage: str = ""

    def draw(self, stage: Stage, cycle: int, count: int) -> list[int]:
        """The first `count` seeds of a stage in a cycle."""
        if not (0 <= cycle <= MAX_CYCLES and 0 <= count <= MAX_REPLICATES):
            raise ValueError(f"no room for {count} seeds in cycle {cycle}")
        first = int(digest([self.master, self.lineage, stage]), 16) + cycle * MAX_REPLICATES
        code = get_args(Stage).index(stage)
        return [(first + replicate) % _SLOTS * _STAGE_CODES + code for replicate in range(count)]

    def for_evaluation(self, seed: int) -> int:
        """One that cannot be told from the trial's `seed` without knowing the master."""
        return int(digest([self.master, self.lineage, "evaluation", seed]), 16) % 2**31


def stream_seed(*name: object) -> int:
    """A seed below 2**31, which every library takes."""
    return int.from_bytes(hashlib.blake2s(repr(name).encode(), digest_size=4).digest()) // 2
