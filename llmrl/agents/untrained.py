"""What the agents that learn nothing have in common."""

from typing import Any, Self


class Untrained:
    """An agent that is its own policy. A subclass adds `act`."""

    def observe(self, *step: Any, **named: Any) -> None:
        """It learns nothing."""

    def policy(self) -> Self:
        return self

    def reset(self) -> None:
        """It remembers nothing of an episode."""
