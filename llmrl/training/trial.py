"""Running one trial: train a candidate on one seed, then score it."""

import hashlib

from llmrl.core.candidates import SALT
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.training import generic
from llmrl.training.metrics import TERM_SLICES, outcome, slicing
from llmrl.training.plan import Parts, Plan


def run_trial(setup: Setup, trial: Trial) -> Outcome:
    """The same setup and trial always give the same outcome, on either engine.

    Raises `TrialError` for a failure of a known kind.
    """
    parts = Parts.of(setup, trial.candidate)
    salt = trial.candidate.values.get(SALT)
    plan = Plan(
        parts=parts,
        term_slice=slicing(trial.episodes or setup.training.episodes, TERM_SLICES)[0],
        eval_episodes=trial.eval_episodes or setup.training.eval_episodes,
        env_seed=_stream("env", int(trial.seed), salt),
        agent_seed=_stream("agent", int(trial.seed), salt),
        eval_seed=_stream("evaluation", int(trial.seed)),
        draw=trial.draw,
    )
    if parts.engine(setup.engine) == "compiled":
        from llmrl.training import compiled

        run = compiled.run(plan)
    else:
        run = generic.run(plan)
    return outcome(run, parts.scoring, setup.training.threshold)


def _stream(*name: object) -> int:
    """A seed below 2**31, which every library takes."""
    return int.from_bytes(hashlib.blake2s(repr(name).encode(), digest_size=4).digest()) // 2
