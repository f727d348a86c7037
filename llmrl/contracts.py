"""`llmrl.contracts` checks an environment, an agent, rewards or a proposer in your own tests.

| Check | Passes if |
|---|---|
| `check_env` | Gymnasium's checker passes, observations fit, and a seed repeats an episode |
| `check_agent` | a short trial runs with legal actions, and a seed repeats it |
| `check_rewards` | the terms are named and finite, and depend on the step alone |
| `check_proposer` | variants are distinct and allowed, and follow from the evidence and `rng` |

Each takes what `llmrl.run` takes. It raises `BrokenContract` with everything that it found, or
`BadInput` if the part cannot be built. A proposer that asks a model does ask it, so `llmrl check`
skips that one. Give it `llm=scripted` to spend nothing.
"""

from collections.abc import Sequence

__all__ = ["BrokenContract", "check_agent", "check_env", "check_proposer", "check_rewards"]


class BrokenContract(AssertionError):
    pass


def check_env(overrides: Sequence[str] = (), config_dir: str | None = None) -> None:
    """Gymnasium's checker passes, observations fit their space, and a seed repeats an episode."""
    _check("env", [*overrides, "proposer=none"], config_dir)


def check_agent(overrides: Sequence[str] = (), config_dir: str | None = None) -> None:
    """A short trial runs, with legal actions, and a seed repeats it."""
    _check("agent", [*overrides, "proposer=none"], config_dir)


def check_rewards(overrides: Sequence[str] = (), config_dir: str | None = None) -> None:
    """Terms are named and finite, and depend on the step alone."""
    _check("rewards", [*overrides, "proposer=none"], config_dir)


def check_proposer(overrides: Sequence[str] = (), config_dir: str | None = None) -> None:
    """Two cycles' patches are distinct, allowed and storable, and follow from the evidence alone.

    One that asks a model does ask it. Give it `llm=scripted` to spend nothing.
    """
    _check("proposer", overrides, config_dir)


def _check(group: str, overrides: Sequence[str], config_dir: str | None) -> None:
    from llmrl.config.composing import compose, hydra_app
    from llmrl.config.overrides import keys_for_one_study, prepare
    from llmrl.config.resolving import resolve
    from llmrl.driver.planning.contracts import findings
    from llmrl.prompts import replaced_by

    with keys_for_one_study():
        with hydra_app() as hydra:
            spec = resolve(*compose(hydra.config_loader, prepare(overrides, config_dir)))
        with replaced_by(spec.prompts):
            if found := findings(group, spec):
                raise BrokenContract("\n".join(found))
