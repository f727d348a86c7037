"""Running one trial: train a candidate on one seed, then score it."""

import time
from abc import ABC, abstractmethod
from dataclasses import replace

from llmrl.core.candidates import SALT
from llmrl.core.preset import Hook
from llmrl.core.seeds import stream_seed
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.runtime.components import build, with_values
from llmrl.trainers import gym
from llmrl.trainers.metrics import OF_TRAINING, TERM_SLICES, outcome, slicing
from llmrl.trainers.plan import Parts, Plan
from llmrl.trainers.report import NO_REPORT, Report


class Trainer(Hook, ABC):
    """A preset's own way to run a trial."""

    role = "trainer"

    @abstractmethod
    def run(self, setup: Setup, trial: Trial, report: Report) -> Outcome: ...


def run_trial(setup: Setup, trial: Trial, report: Report = NO_REPORT) -> Outcome:
    """The same setup and trial always give the same outcome.

    Raises `TrialError` for a failure of a known kind, and `Cancelled` if `report` says to stop.
    """
    if trial.tested:
        from llmrl.trainers.own_tests import run_tests

        began = time.monotonic()
        run_tests(setup, trial)
        seconds = round(time.monotonic() - began, 3)
        trained = run_trial(setup, replace(trial, tested=False), report)
        return replace(trained, test_seconds=seconds)
    for own in Trainer.all(setup):
        return own.run(setup, trial, report)
    if setup.is_script:
        from llmrl.trainers.script import trainer

        salt, seed = trial.candidate.values.get(SALT), int(trial.seed)
        seeds = stream_seed("agent", seed, salt), _evaluation_seed(trial)
        script = build(with_values(setup.agent, "agent", trial.candidate))
        return trainer.run(setup, script, trial, seeds, report)
    plan = plan_trial(setup, trial, report)
    parts = plan.parts
    if parts.engine(setup.engine) == "generic" or (trial.real and parts.fixed):
        run = gym.run(plan)
    elif parts.fixed:
        from llmrl.trainers.compiled import rollouts

        run = rollouts.run(plan)
    else:
        from llmrl.trainers.compiled import q_learning

        run = q_learning.run(plan)
    found = outcome(run, parts.scoring, setup.training.threshold, setup.needed_metrics)
    if setup.edit:  # an edited environment could make up the metrics of its training
        return replace(
            found, metrics={k: v for k, v in found.metrics.items() if k not in OF_TRAINING}
        )
    return found


def plan_trial(setup: Setup, trial: Trial, report: Report = NO_REPORT) -> Plan:
    """A trial's objects and seeds."""
    parts = Parts.of(setup, trial.candidate)
    if setup.edit:
        from llmrl.trainers.edited_env import edited_world

        parts = replace(parts, training=edited_world(parts.training, setup, trial.candidate))
    salt = trial.candidate.values.get(SALT)
    episodes = 0 if parts.fixed else trial.episodes or setup.training.episodes
    return Plan(
        parts=parts,
        term_slice=slicing(episodes, TERM_SLICES)[0],
        eval_episodes=trial.eval_episodes or setup.training.eval_episodes,
        env_seed=stream_seed("env", int(trial.seed), salt),
        agent_seed=stream_seed("agent", int(trial.seed), salt),
        eval_seed=_evaluation_seed(trial),
        draw=trial.draw,
        steps=min(setup.training.steps or 0, episodes * parts.training.horizon),
        model_file=trial.model_file,
        report=report,
    )


def _evaluation_seed(trial: Trial) -> int:
    given = trial.evaluation_seed
    return stream_seed("evaluation", int(trial.seed)) if given is None else given
