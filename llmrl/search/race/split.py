"""How a budget of trainings is shared out."""

import math
from dataclasses import dataclass

from llmrl.core.errors import BadValue

# The baseline, one variant, and two sealed seeds for each.
FEWEST_TRAININGS = 6


@dataclass(frozen=True)
class Split:
    """Trainings for each stage. `test_seeds` is for each of the test's two arms."""

    baseline: int
    explore: int
    race: int
    test_seeds: int

    @property
    def search(self) -> int:
        """All that comes before the sealed test."""
        return self.baseline + self.explore + self.race

    @property
    def test(self) -> int:
        return 2 * self.test_seeds


def split(trainings: int) -> Split:
    """The test grows with the square root of the budget, as its precision does with its seeds."""
    if trainings < FEWEST_TRAININGS:
        raise BadValue(
            f"budget.trainings={trainings} is too few to try a variant and test it.",
            f"Allow at least {FEWEST_TRAININGS}.",
        )
    test_seeds = max(2, round(0.63 * math.sqrt(trainings)))
    variants = trainings - 2 * test_seeds - 1
    # A small budget gains more from one more variant than from a leader's second seed.
    race = int(min(0.06 * math.log(trainings) - 0.07, 0.25) * variants)
    return Split(1, variants - race, race, test_seeds)
