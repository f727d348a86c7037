"""Checking a proposer's own settings."""

from llmrl.core.errors import BadValue


def at_least(proposer: object, **least: float) -> None:
    """Refuse the first of these fields that is below its bound."""
    for name, bound in least.items():
        if (value := getattr(proposer, name)) < bound:
            raise BadValue(f"proposer.{name}={value} is too low.", f"Use {bound} or more.")
