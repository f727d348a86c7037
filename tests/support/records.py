"""Studies folded from hand-made events, for testing the views."""

from dataclasses import replace

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import Candidate, Patch, Proposal
from llmrl.core.knobs import Knob
from llmrl.core.record import Record
from llmrl.core.spec import Problem, Spec, Tracking
from llmrl.core.trials import Failure, Limits, Measurement, Setup, Training
from llmrl.core.verdicts import (
    Contribution,
    Guardrail,
    Interval,
    Objective,
    Screened,
    SealedTest,
    Verdict,
)

BASELINE = Candidate({"agent.learning_rate": 0.1, "agent.discount": 0.9})
BEST = Candidate({"agent.learning_rate": 0.5, "agent.discount": 0.99})
DRAWINGS = {"baseline": "← ↑ X\n? # ↑\n↑ ← G", "best": "→ ↓ X\n↓ # ↓\n→ → G"}


def make_spec(proposer="llm", env="gridworld", seed=100, **changes):
    model = "scripted replies" if proposer in ("llm", "hybrid") else None
    spec = Spec(
        study_id=f"{env}-{proposer}-{seed}",
        overrides=(f"proposer={proposer}", f"seed={seed}"),
        choices={"env": env, "agent": "q_learning", "rewards": "native", "proposer": proposer},
        seed=seed,
        lineage="",
        task="Reach the goal.",
        notes=(),
        setup=Setup({"type": env}, {}, {}, Training(400, 100), Limits(60, 1024)),
        problem=Problem(
            {"score": "", "trap_rate": ""}, {}, "Discrete(9)", "Discrete(5)", 100, "compiled", 2.0
        ),
        knobs=tuple(Knob(name, "A knob.", low=0, high=1) for name in BASELINE.values),
        tune=("*",),
        baseline=BASELINE,
        variants=3,
        proposer={"type": proposer},
        llm={"type": "scripted"} if model else None,
        model=model,
        gate={},
        objective=Objective("score", "maximize"),
        guardrails=(Guardrail("trap_rate", "minimize", 0.05, 0.05),),
        test_seeds=50,
        ablation_seeds=16,
        budget=Budget(cycles=6),
        tracking=Tracking(None, "llmrl"),
    )
    return replace(spec, **changes)


def measured(score, seeds=4):
    metrics = {"score": score, "trap_rate": 0.25}
    curve = tuple(score - 3 / step for step in range(1, 9))
    return Measurement(seeds, metrics, dict.fromkeys(metrics, 0.3), curve, (0.3,) * len(curve))


def patch(parent, changes, explanation="", author="llm", advice=""):
    candidate = Candidate({**parent.values, **changes})
    return Patch(parent.id, candidate, changes, explanation, author, advice)


def search_events(explanation="Look further ahead."):
    """A baseline, a cycle that accepts one of three variants, and a cycle with no valid reply."""
    patches = (
        patch(BASELINE, {"agent.learning_rate": 0.11}, explanation),
        patch(BASELINE, BEST.values, explanation, "llm+tpe", "raise the discount"),
        patch(BASELINE, {"agent.discount": 1.0}, explanation),
    )
    reason = "score +3.00 (2.50 to 3.50, 12 fresh seeds)."
    variants = (
        Screened("rejected", "It changed nothing.", measured(-2.0), 0.0, flags=("no_effect",)),
        Screened("accepted", reason, measured(1.2), 3.2),
        Screened("invalid", "A seed failed.", failure=Failure("not_finite", "Q became NaN")),
    )
    gain = Interval(3.0, 2.5, 3.5)
    return [
        events.BaselineMeasured(measured(-2.0)),
        events.Proposed(1, Proposal(patches, explanation), Spent(llm_calls=1, tokens=500)),
        events.TrialsRun({}, {}, 40_000, 1.0),
        events.Judged(
            1, Verdict("accepted", reason, variants, measured(-2.0), 1, gain, measured(1.0, 12))
        ),
        events.Proposed(2, Proposal(), Spent(llm_calls=3, tokens=1500)),
        events.Judged(2, Verdict("invalid", "No reply could be used.")),
    ]


def ending_events(after_cycle=2, best=BEST, score=1.0, half_width=0.2):
    gain = Interval(score + 2, score + 2 - half_width, score + 2 + half_width)
    test = SealedTest(after_cycle, best.id, measured(-2.0, 50), measured(score, 50), gain, DRAWINGS)
    ablation = (
        Contribution("agent.discount", Interval(2.4, 2.0, 2.8), 0.8),
        Contribution("agent.learning_rate", Interval(0.1, -0.2, 0.4), 0.03),
    )
    return [
        events.Stopped("The model stopped: good enough.", False, Spent(llm_calls=4, tokens=2000)),
        events.Tested(test),
        events.Finished(ablation if best != BASELINE else ()),
    ]


def fold(history, spec=None, watcher=None):
    record = Record.start(spec or make_spec())
    for second, event in enumerate(history):
        record.apply(event, second)
        if watcher:
            watcher.event(event, record)
    return record


def finished(spec=None, **ending):
    return fold(search_events() + ending_events(**ending), spec)
