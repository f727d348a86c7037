"""What an environment, an agent, rewards and a proposer must do. Each check lists its findings."""

import math
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import check_env, data_equivalence

from llmrl.core import events
from llmrl.core.candidates import SALT, Proposal
from llmrl.core.codec import decode, encode
from llmrl.core.errors import BadValue, Halt
from llmrl.core.evidence import gather_evidence, searches
from llmrl.core.learning import Transition
from llmrl.core.options import FollowsEnv
from llmrl.core.overrides import split
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import shorten
from llmrl.core.trials import Failure, Outcome, Setup, Trial, summarize
from llmrl.core.verdicts import Screened, Verdict
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_llm, space_of
from llmrl.envs.custom import Custom
from llmrl.envs.interface import Env
from llmrl.execution.faults import MachineFault
from llmrl.execution.jobs import worker_for
from llmrl.execution.supervisor import close_workers
from llmrl.llm.conversation import Conversation
from llmrl.runtime.components import build, component_class
from llmrl.runtime.loading import where_it_failed
from llmrl.trainers.gym import play
from llmrl.trainers.plan import Parts, closed, followed

NOT_REPEATABLE = "Verdicts stay sound, but need more seeds, and a study cannot be repeated exactly."

_OWN_REWARD = (
    "The default objective is the environment's own reward, which may be the thing that is broken. "
    "It also reports success: to judge by that, add objective.metric=success_rate."
)
_STEPS, _EPISODES, _CYCLES = 200, 5, 2
# Gymnasium says these of many sound environments.
_ADVICE = (
    "different from the unwrapped",
    "infinity",
    "recommend using a symmetric",
    "alternative render modes",
)


def contract_rows(spec: Spec) -> list[tuple[str, str]]:
    """For `llmrl check`: the findings on whatever llmrl did not ship."""
    setup, rows = spec.setup, []
    sections = {
        "env": setup.env,
        "agent": setup.agent,
        "rewards": setup.rewards,
        "proposer": spec.proposer,
    }
    for group, section in sections.items():
        own = not section["type"].startswith("llmrl.") or spec.choices[group] == "gym"
        if own or component_class(section) is Custom:
            if group == "proposer" and spec.llm:
                rows.append(("proposer", "not checked, as it would ask the model"))
            else:
                found = [("warning", text) for text in findings(group, spec)]
                rows += found or [(group, "passes its checks")]
    if _scores_by_own_reward(spec):
        rows.append(("objective", _OWN_REWARD))
    return rows


def _scores_by_own_reward(spec: Spec) -> bool:
    """Whether the user's environment reports success, and the objective was left at its return."""
    env = spec.setup.env
    foreign = "info" in env or not env["type"].startswith("llmrl.")
    chosen = any(split(override)[0] == "objective.metric" for override in spec.overrides)
    by_default = spec.objective.metric == "score" and not chosen
    return foreign and by_default and "success_rate" in spec.problem.metrics


def findings(group: str, spec: Spec) -> list[str]:
    found: list[str] = []
    try:
        found.extend(_CHECKS[group](spec))
    except Halt as error:
        found.append(str(error))
    except Exception as error:
        found.append(f"The {group} failed. {where_it_failed(error)}")
        if group == "rewards" and isinstance(error, KeyError | AttributeError):
            signals = ", ".join(spec.problem.signals) or "none"
            found.append(f"A step has {', '.join(Transition._fields)}. The signals are {signals}.")
    return list(dict.fromkeys(found))


def try_baseline(setup: Setup, trials: Sequence[Trial]) -> Iterator[tuple[Outcome, float]]:
    """Each trial's outcome and seconds, outside any study."""
    try:
        with worker_for(setup) as worker:
            for result, seconds in worker.run(setup, trials):
                if isinstance(result, Failure):
                    raise Halt(f"The baseline cannot run ({result.kind}).\n{result.message}")
                yield result, seconds
    except MachineFault as error:
        raise Halt(f"The baseline could not be tried: {error}") from None
    finally:
        close_workers()


def _env(spec: Spec) -> Iterator[str]:
    world = Parts.of(spec.setup, spec.baseline).scoring
    with closing(world.bare() if isinstance(world, Custom) else world.make()) as env:
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                check_env(env, skip_render_check=True, skip_close_check=True)
                said = []
            except Exception as error:
                said = [str(error) or type(error).__name__]
        said += [re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught or ()]
    for text in said:
        if not any(advice in text for advice in _ADVICE):
            yield f"Gymnasium's checker: {shorten(text, 300)}"
    with closing(world.make()) as env, closing(world.make()) as other:
        plays = [[step[:4] for step in _random_steps(each)] for each in (env, env, other)]
        if not all(data_equivalence(plays[0], again, exact=True) for again in plays[1:]):
            yield (
                "The same seed and actions gave different steps. In reset, call "
                f"super().reset(seed=seed) and clear all state; draw only from self.np_random. "
                f"{NOT_REPEATABLE}"
            )
        if outside := [step[2] for step in plays[0] if not env.observation_space.contains(step[2])]:
            yield f"The observation {shorten(repr(outside[0]), 80)} is not in its space."


def _random_steps(env: Env) -> Iterator[Transition]:
    env.action_space.seed(0)
    episodes = (
        play(env, lambda _: env.action_space.sample(), None if n else 0) for n in range(_EPISODES)
    )
    for episode in episodes:
        for step, _ in islice(episode, _STEPS):
            yield step._replace(signals=dict(step.signals))  # the dict may be handed out again


def _agent(spec: Spec) -> Iterator[str]:
    trial = Trial(spec.baseline, 0, min(spec.setup.training.episodes, 4 * _EPISODES), _EPISODES)
    (first, _), (second, _) = try_baseline(spec.setup, [trial, trial])
    if first != second:
        yield (
            "One seed gave two different trials. The agent must draw only from the seed that "
            f"`make` is given, and keep nothing between trials. {NOT_REPEATABLE}"
        )


def _rewards(spec: Spec) -> Iterator[str]:
    parts = Parts.of(spec.setup, spec.baseline)
    with closed(parts.scoring.make()) as env, closed(parts.rewards.make()) as reward:
        paid = [
            (step, reward(step)) for step in _random_steps(followed(env, reward, parts.scoring))
        ]
        for _, terms in paid:
            if not (isinstance(terms, Mapping) and all(map(math.isfinite, terms.values()))):
                yield (
                    f"A reward gives finite terms by name, as {{'goal': 1.0}}, not "
                    f"{shorten(repr(terms), 80)}."
                )
                return
        if not isinstance(reward, FollowsEnv) and any(
            reward(step) != terms for step, terms in reversed(paid)
        ):
            yield (
                "One step was paid two different rewards. A reward may keep no state, "
                "as it can be worked out ahead."
            )


def _proposer(spec: Spec) -> Iterator[str]:
    """Every variant is made out to score as the baseline did, so that only one trial is needed."""
    trial = Trial(spec.baseline, 0, min(spec.setup.training.episodes, _EPISODES), _EPISODES)
    measured = summarize([outcome for outcome, _ in try_baseline(spec.setup, [trial])])
    record, space = replace(Record.start(spec), baseline_measurement=measured), space_of(spec)
    with tempfile.TemporaryDirectory() as name:

        def made() -> Any:
            """A second proposer reads the first one's replies from the tape."""
            llm = spec.llm and make_llm(spec.llm, Path(name))
            asked = (
                Conversation(llm, Path(name), spec.budget, Watcher(), lambda: None) if llm else None
            )
            return build(spec.proposer, llm=asked)

        proposer = made()
        for cycle in range(1, _CYCLES + 1) if searches(proposer) else ():
            evidence = gather_evidence(record, space)
            proposal = proposer.propose(evidence, spec.variants, np.random.default_rng(cycle))
            if not isinstance(proposal, Proposal):
                yield (
                    "`propose` must give a llmrl.core.candidates.Proposal, which holds the patches."
                )
                return
            if proposal != made().propose(evidence, spec.variants, np.random.default_rng(cycle)):
                yield (
                    "A new proposer gave other variants for the same evidence and "
                    "rng, so a study could not resume. Keep no state."
                )
            if proposal.stop:
                return
            yield from _proposal(proposal, spec)
            entries = tuple(
                Screened("rejected", "no better", measured, 0.0) for _ in proposal.patches
            )
            record.apply(
                events.Proposed(cycle, decode(Proposal, encode(proposal)), record.spent), 0
            )
            record.apply(
                events.Judged(cycle, Verdict("rejected", "no better", entries, measured)), 0
            )


def _proposal(proposal: Proposal, spec: Spec) -> Iterator[str]:
    patches, space = proposal.patches, space_of(spec)
    if not 1 <= len({patch.candidate.id for patch in patches}) == len(patches) <= spec.variants:
        yield f"It must give 1 to n={spec.variants} distinct patches, or stop."
    for patch in patches:
        changes = {name: value for name, value in patch.changes.items() if name != SALT}
        try:
            if SALT in patch.changes or patch == space.patch(
                spec.baseline,
                changes,
                explanation=patch.explanation,
                author=patch.author,
                advice=patch.advice,
            ):
                continue
            problem = "Its parent, changes and candidate do not agree."
        except BadValue as error:
            problem = error.problem
        yield f"A patch is not allowed. {problem} Make it with evidence.space.patch."


_CHECKS: dict[str, Callable[[Spec], Iterator[str]]] = {
    "env": _env,
    "agent": _agent,
    "rewards": _rewards,
    "proposer": _proposer,
}
