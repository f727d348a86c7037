"""A trial in segments: from a checkpoint, through a schedule of candidates, to an evaluation.

A fork is an ordinary trial that begins at a checkpoint, so the gate, the caps and resuming know
nothing of segments. Every segment restores a checkpoint, even within one trial, so that one long
trial equals many short ones.
"""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from llmrl.core.errors import BadInput, TrialError
from llmrl.core.seeds import stream_seed
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.presets.online_shaping.demonstrations import demonstrate
from llmrl.presets.online_shaping.preset import Segments, Span
from llmrl.runtime.components import build
from llmrl.trainers import gym
from llmrl.trainers.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from llmrl.trainers.learners import DeepLearner, Learner, learner_for
from llmrl.trainers.metrics import outcome
from llmrl.trainers.plan import Plan, closed
from llmrl.trainers.report import Report
from llmrl.trainers.results import NO_TRAINING, EngineResult, TrainResult
from llmrl.trainers.trial import Trainer, plan_trial


class SegmentTrainer(Trainer):
    def run(self, setup: Setup, trial: Trial, report: Report) -> Outcome:
        return run_segments(setup, trial)


def run_segments(setup: Setup, trial: Trial) -> Outcome:
    """Every segment begins from a checkpoint, so one long trial equals many short ones."""
    segments = Segments.of(setup)
    span = trial.span if isinstance(trial.span, Span) else Span((trial.candidate,))
    checkpoint = _origin(span.origin) if span.origin else None
    trainings: list[TrainResult] = []
    for number, candidate in enumerate(span.schedule[:-1], span.done):
        with learner_for(_plan(setup, replace(trial, candidate=candidate), number)) as learner:
            trainings.append(_train(learner, checkpoint, span, number))
            checkpoint = learner.checkpoint()

    number, warm_steps = span.done + len(trainings), 0
    with learner_for(_plan(setup, trial, number)) as learner:
        if span.schedule:
            trainings.append(_train(learner, checkpoint, span, number))
        elif span.makes_warm_start:
            _warm_start(learner, segments)
            warm_steps = segments.setup_steps
        else:
            learner.resume(checkpoint)
        evaluation, drawing = gym.evaluate_policy(learner.plan, learner.policy())
        run = EngineResult(_joined(trainings), evaluation, drawing)
        world = learner.plan.parts.scoring
        found = outcome(run, world, setup.training.threshold, setup.needed_metrics)
        if trial.model_file:
            learner.save(trial.model_file)
        if span.checkpoint:
            write_checkpoint(span.checkpoint, learner.checkpoint())
        episodes = tuple(learner.env.episodes) if span.checkpoint and trainings else ()
    return replace(found, env_steps=found.env_steps + warm_steps, episodes=episodes)


def _origin(path: Path) -> Checkpoint | None:
    try:
        return read_checkpoint(path)
    except BadInput as error:  # a fault of the machine, which must not count against a candidate
        raise OSError(errno.EIO, str(error)) from None


def _plan(setup: Setup, trial: Trial, number: int) -> Plan:
    """Each segment has its own streams, which the two sides of a pair share."""
    plan = plan_trial(setup, trial)
    return replace(
        plan,
        env_seed=stream_seed("segment", plan.env_seed, number),
        agent_seed=stream_seed("segment", plan.agent_seed, number),
    )


def _train(learner: Learner, checkpoint: Checkpoint | None, span: Span, number: int) -> TrainResult:
    try:
        if checkpoint and span.checks_loading:
            own = number > span.done and number == span.done + span.length - 1
            _resume_checked(learner, checkpoint, own)
        else:
            learner.resume(checkpoint)
    except ValueError as error:
        raise TrialError("exception", f"The last segment's agent does not fit: {error}") from None
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow ends as `not_finite`
        learner.train(span.total - number)
    return learner.env.result()


def _resume_checked(learner: Learner, checkpoint: Checkpoint, own: bool) -> None:
    """Fail an agent that would begin again unnoticed. The failure says whose state it was given."""
    untrained = learner.state.snapshot()
    try:
        learner.resume(checkpoint)
        if _equal(untrained, learner.state.snapshot()) and not _equal(untrained, checkpoint.agent):
            raise TrialError(
                "exception",
                "Agent.load_state_dict took nothing over: afterwards, state_dict returns the same "
                "as for an untrained agent.",
            )
    except TrialError as error:
        whose = "its own state_dict" if own else "the state_dict of the code that it replaces"
        raise TrialError(error.kind, f"It could not go on from {whose}.\n{error}") from None


def _equal(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return all(np.array_equal(array, other.get(name, ())) for name, array in one.items())


def _warm_start(learner: Learner, segments: Segments) -> None:
    if segments.checkpoint:
        return learner.load(Path(segments.checkpoint))
    shown, plan = segments.demonstrations, learner.plan
    assert shown is not None and isinstance(learner, DeepLearner)
    learner.resume(None)
    spaces = learner.env.observation_space, learner.env.action_space
    with (
        closed(plan.parts.training.make()) as plain,
        closed(build(shown.planner).make(*spaces, plan.agent_seed)) as planner,
    ):
        demonstrate(
            learner.model, planner.policy(), plain, learner.env, plan.env_seed, **shown.sizes
        )


def _joined(parts: Sequence[TrainResult]) -> TrainResult:
    if not parts:
        return NO_TRAINING
    names = dict.fromkeys(name for part in parts for name in part.terms)
    return TrainResult(
        score=np.concatenate([part.score for part in parts]),
        length=np.concatenate([part.length for part in parts]),
        terms={
            name: np.concatenate([p.terms.get(name, np.zeros(len(p.score))) for p in parts])
            for name in names
        },
        steps=sum(part.steps for part in parts),
    )
