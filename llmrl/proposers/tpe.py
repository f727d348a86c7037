"""Optuna's tree-structured Parzen estimator, rebuilt from the evidence each cycle."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.random import Generator

from llmrl.core.candidates import Proposal
from llmrl.core.errors import BadValue
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.proposers.batch import Batch
from llmrl.proposers.sampler import (
    Observation,
    Sampler,
    add_guesses,
    at_least,
    fill_at_random,
    observations,
    prior_of,
    scalar_knobs,
)

# A stretch of a knob's scale, within 0 to 1.
Span = tuple[float, float]

# A suggestion costs milliseconds, and one that keeps repeating itself will go on doing so.
TRIES = 12
# The estimator is rebuilt for each proposal, whose cost would otherwise grow with the study.
_BEST, _LATEST = 50, 350


@dataclass(frozen=True)
class TPE(Sampler):
    """The first `startup` variants are random."""

    startup: int

    def __post_init__(self) -> None:
        at_least(self, startup=0)

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        batch = Batch(evidence, n)
        knobs = scalar_knobs(evidence.space, evidence.incumbent)
        estimator = Estimator(evidence, knobs, self.startup, rng)
        estimator.fill(batch)
        fill_at_random(batch, evidence, rng, author="tpe")
        return batch.proposal("A search by TPE.")


class Estimator:
    """TPE over some knobs, each on its own scale. Earlier suggestions push later ones away."""

    def __init__(
        self, evidence: Evidence, knobs: Mapping[str, Knob], startup: int, rng: Generator
    ) -> None:
        import optuna

        self._knobs, self._evidence = knobs, evidence
        space = {name: _distribution(knob, (0.0, 1.0)) for name, knob in knobs.items()}
        state = optuna.trial.TrialState
        trials = [
            optuna.trial.create_trial(
                params=params,
                distributions={name: space[name] for name in params},
                value=seen.merit,
                # A pruned trial has no value, and ranks below every finished one.
                state=state.PRUNED if seen.merit is None else state.COMPLETE,
            )
            for seen in _remembered(evidence)
            if (params := _params(knobs, seen.candidate.values, evidence.space)) is not None
        ]
        self._starting = len(trials) <= startup
        with _quiet():
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=startup + 1,  # the baseline is a trial too
                multivariate=True,
                group=any(knob.when for knob in knobs.values()),
                constant_liar=True,
                seed=int(rng.integers(2**31)),
            )
            self._study = optuna.create_study(direction="maximize", sampler=sampler)
            self._study.add_trials(trials)

    def fill(self, batch: Batch) -> None:
        """Fill the batch with suggestions, as far as they are new."""
        explanation = (
            "Drawn at random, to start TPE off."
            if self._starting
            else "Drawn by TPE, near the best results so far."
        )
        add_guesses(batch, self._evidence, prior := prior_of(self._evidence), author="tpe")
        draw = partial(prior.best_of, self.suggest, dict)
        while not batch.full and batch.draw(
            draw, explanation=explanation, author="tpe", tries=TRIES
        ):
            pass

    def best_guess(self) -> dict[str, Value]:
        """A suggestion, or nothing while it would only be random."""
        return {} if self._starting else self.suggest()

    def suggest(self, spans: Mapping[str, Span] | None = None) -> dict[str, Value]:
        """A value for each knob. A number that has a span stays within it."""
        space = {
            name: _distribution(knob, (spans or {}).get(name, (0.0, 1.0)))
            for name, knob in self._knobs.items()
        }
        with _quiet():
            params = self._study.ask(space).params
        return {
            name: knob.choices[params[name]]
            if knob.kind == "choice"
            else knob.from_unit(params[name])
            for name, knob in self._knobs.items()
        }


def _remembered(evidence: Evidence) -> list[Observation]:
    """The latest observations, and the best of those before them, oldest first."""
    seen = list(observations(evidence).values())
    earlier = seen[:-_LATEST]
    ranked = sorted(earlier, key=lambda each: math.inf if each.merit is None else -each.merit)
    kept = {each.candidate.id for each in ranked[:_BEST]}
    return [each for each in earlier if each.candidate.id in kept] + seen[-_LATEST:]


def _distribution(knob: Knob, span: Span) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    if knob.kind == "choice":
        return CategoricalDistribution(range(len(knob.choices)))
    return FloatDistribution(*span)


def _params(
    knobs: Mapping[str, Knob], values: Mapping[str, Value], space: Space
) -> dict[str, float] | None:
    """Those of the active knobs. None for a candidate whose code did not declare the knobs."""
    params: dict[str, float] = {}
    inactive = space.inactive(values)
    for name, knob in knobs.items():
        if name in inactive:
            continue
        try:
            value = knob.check(values.get(name))
        except BadValue:
            return None
        unit = min(max(knob.to_unit(value), 0.0), 1.0)
        params[name] = int(unit * len(knob.choices)) if knob.kind == "choice" else unit
    return params


@contextmanager
def _quiet() -> Iterator[None]:
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(level)
