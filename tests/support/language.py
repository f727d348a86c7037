"""Tasks in words, with a rule in the place of whoever compares clips."""

import json
import re
from dataclasses import replace

from llmrl.config.composing import compose, hydra_app
from llmrl.config.overrides import prepare
from llmrl.config.resolving import resolve
from llmrl.core.trials import Trial
from llmrl.presets.language.preset import Comparison, Language, Scores
from llmrl.trainers.trial import run_trial

GOAL, TRAP = "the agent reaches the goal", "the agent falls into a trap"
NEAR, FAR = "the agent is near the goal", "the agent is far from the goal"
KEY, DOOR = "the agent has picked up the key", "the door is open"
SKILLS = f"fetch: {KEY}; unlock: {DOOR}; leave: {GOAL}"
TO_GOAL, TO_TRAP = "Reach the goal, and do not fall into a trap.", "Fall into a trap."
RULES = {TO_GOAL: {GOAL: 3, TRAP: -3, NEAR: 1}, TO_TRAP: {TRAP: 3, GOAL: -3}}

PRESET = ["experiment=language_guided"]
NO_JUDGE = ["use_reward_model=false", "objective.metric=success_rate"]
SMALL = ["env=gridworld_small", "training.episodes=150", "training.eval_episodes=20"]


def spec_of(*overrides):
    """A plain guided agent, with no encoder behind it."""
    plain = [*PRESET, *NO_JUDGE, "proposer=none", "use_exploration_guide=false"]
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, prepare([*plain, *overrides])))


def trial(spec, worth=None, seed=0, values=None, **options):
    """`worth` stands for a reward model's scores."""
    setup, candidate = spec.setup, spec.baseline
    if worth:
        row = tuple(worth.get(clause, 0.0) for clause in Language.of(setup).phrasebook.clauses)
        setup = setup.with_preset(replace(Language.of(setup), scores=Scores((row,)), judged=True))
        values = {"rewards.language_weight": 1.0, "rewards.extrinsic_weight": 0.0, **(values or {})}
    candidate = replace(candidate, values={**candidate.values, **(values or {})})
    return run_trial(setup, Trial(candidate, seed, **options))


def by_rule(task, a, b):
    lead = sum(RULES[task].get(c, 0) for step in a for c in step)
    lead -= sum(RULES[task].get(c, 0) for step in b for c in step)
    return Comparison(task, a, b, "a" if lead > 0 else "b" if lead < 0 else "tie", "a rule")


def rule_server(asked):
    """A `ChatServer`'s answer to a comparison."""
    task, *sides = re.findall(r"^(?:Task|A|B): (.*)", asked.messages[-1][1], re.M)
    a, b = (sum(worth for c, worth in RULES[task].items() if c in side) for side in sides)
    return json.dumps({"better": "A" if a > b else "B" if b > a else "tie"})


def skills_reply(*subgoals):
    skills = [{"name": f"step {n}", "subgoal": subgoal} for n, subgoal in enumerate(subgoals, 1)]
    return json.dumps({"skills": skills})
