"""A study of a known function, judged by the real gate, for testing proposers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from llmrl.core.budget import Budget, Spent
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.record import Cycle
from llmrl.core.space import Space
from llmrl.core.spec import Problem
from llmrl.core.trials import Failure, Outcome, Training, summarize
from llmrl.core.verdicts import Guardrail, Objective, Screened, Verdict
from llmrl.core.watcher import Watcher
from llmrl.llm.conversation import Conversation
from llmrl.runtime.components import build
from llmrl.search.contest import Contest

CONF = Path(__file__).parents[2] / "conf"

KNOBS = (
    Knob("agent.learning_rate", "How far an update goes.", low=0.001, high=1, scale="log"),
    Knob("agent.discount", "How much the future counts.", low=0, high=1, scale="near_high"),
    Knob("agent.replay", "Past steps learned again.", "integer", low=0, high=8),
    Knob("agent.double_q", "Two tables.", "choice", choices=(False, True)),
    Knob("rewards.trap", "The reward in a trap.", low=-20, high=1),
    Knob("env.slip", "How slippery training is.", low=0, high=1),
)
VALUES = {
    "agent.learning_rate": 0.1,
    "agent.discount": 0.9,
    "agent.replay": 0,
    "agent.double_q": False,
    "rewards.trap": -2.0,
    "env.slip": 0.1,
}
SOURCE = """\
KNOBS = {"bonus": {"value": 0.1, "low": 0, "high": 1, "meaning": "Paid on each step."}}


def reward(env_reward):
    bonus = KNOBS["bonus"]["value"]
    return {"task": env_reward, "bonus": bonus}
"""


def option(group, name, llm=None, **settings):
    """The object behind a shipped YAML file."""
    section = yaml.safe_load((CONF / group / f"{name}.yaml").read_text())
    return build(section | settings, llm=llm)


def scripted(folder, *replies):
    """A real conversation with a script, in which a dict stands for its JSON."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "replies.json"
    file.write_text(json.dumps([r if isinstance(r, str) else json.dumps(r) for r in replies]))
    model = option("llm", "scripted", replies=str(file))
    return Conversation(model, folder, Budget(cycles=100), Watcher(), lambda: None)


def tune(*variants, action="tune"):
    return {"action": action, "explanation": "Because.", "variants": list(variants)}


def outcome(score, **metrics):
    return Outcome({"score": score, "trap_rate": 0.0, **metrics}, env_steps=1)


def start(knobs=KNOBS, values=VALUES, tune=("agent.*", "rewards.*"), rule=None, score=0.0):
    """The evidence before the first cycle."""
    space = Space(tuple(knobs), tune, rule)
    baseline = space.candidate(values)
    measurement = summarize([outcome(score)] * 4)
    return Evidence(
        task="Cross the lake.",
        notes=(),
        problem=Problem(
            metrics={"score": "The mean return.", "trap_rate": "The share that hit a trap."},
            signals={"goal": "1 on reaching the goal."},
            observation_space="Discrete(16)",
            action_space="Discrete(4)",
            step_limit=100,
            engine="generic",
        ),
        training=Training(200, 100),
        objective=Objective("score", "maximize"),
        guardrails=(Guardrail("trap_rate", "minimize", 0.05, 0.05),),
        space=space,
        cycle=1,
        baseline=baseline,
        baseline_measurement=measurement,
        incumbent=baseline,
        measurement=measurement,
        history=(),
    )


def start_with_code(source=SOURCE, **settings):
    code = Knob("rewards.source", "It must define reward(env_reward).", "code")
    return start((*KNOBS, code), VALUES | {"rewards.source": source}, **settings)


def after(evidence, proposal, verdict):
    """The evidence for the next cycle."""
    cycle = Cycle(evidence.cycle, evidence.incumbent, proposal, verdict, Spent())
    evidence = replace(evidence, cycle=evidence.cycle + 1, history=(*evidence.history, cycle))
    if verdict.kind != "accepted":
        return evidence
    winner = proposal.patches[verdict.nominee].candidate
    return replace(evidence, incumbent=winner, measurement=verdict.confirmed)


def all_judged(evidence, proposal, kind, reason="score fell", **fields):
    """The next cycle's evidence, with one verdict on every variant."""
    fields = {"measurement": None if kind == "invalid" else evidence.measurement} | fields
    results = (Screened(kind, reason, **fields),) * len(proposal.patches)
    return after(evidence, proposal, Verdict(kind, reason, results))


def search(proposer, evidence, function, cycles, seed=0, n=3, noise=0.0):
    """The evidence after some cycles. `function(values)` gives a score, an outcome or a failure."""
    gate = option("gate", "sequential", screen_seeds=2, looks=[8])
    rng = np.random.default_rng(seed)

    def sample(candidate, seeds):
        result = function(candidate.values)
        if isinstance(result, Failure):
            return result
        if isinstance(result, Outcome):
            return [result] * seeds
        return [outcome(result + noise * rng.normal()) for _ in range(seeds)]

    def measure(stage, candidates, seeds, eval_episodes=None):
        return [sample(candidate, seeds) for candidate in candidates]

    first = summarize(sample(evidence.baseline, 2))
    evidence = replace(evidence, baseline_measurement=first, measurement=first)
    for cycle in range(cycles):
        proposal = proposer.propose(evidence, n, np.random.default_rng([seed, cycle]))
        if proposal.stop:
            break
        variants = tuple(patch.candidate for patch in proposal.patches)
        aims = evidence.objective, evidence.guardrails
        contest = Contest(evidence.baseline, evidence.incumbent, variants, *aims, measure)
        evidence = after(evidence, proposal, gate.judge(contest))
    return evidence
