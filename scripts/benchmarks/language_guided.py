"""Whole studies of experiment=language_guided, with the default models.

sentences: one study for each, with no search. The figures are true metrics, which no reward reads.
ablation: on key_door, the whole preset, and then each piece of its guidance alone, beside controls
that have no model.
"""

import argparse
import json
from pathlib import Path

from resumable import finish, spread

from llmrl.core.overrides import quote
from llmrl.search.folder import read_study

OUT = Path("outputs/benchmarks/language_guided")
PRESET = ["experiment=language_guided"]
FIXED = ["proposer=none", "gate.screen_seeds=2", "gate.first_seeds=null"]
PIECES = ("reward_model", "skill_decomposition", "curriculum", "exploration_guide")
SENTENCES = {
    "goal": ("gridworld", "Reach the goal, and stay out of the traps."),
    "trap": ("gridworld", "Fall into a trap as fast as you can."),
    "goal-reworded": ("gridworld", "Find your way to the goal and steer clear of every trap."),
    "left": ("cartpole", "Keep the cart on the left side while balancing the pole."),
    "right": ("cartpole", "Keep the cart on the right side while balancing the pole."),
}
METRICS = ("success_rate", "trap_rate", "cart_position", "length", "curve_area")


def only(*pieces: str) -> list[str]:
    return [f"use_{piece}={piece in pieces}" for piece in PIECES]


# Each takes the answer that `all` was given for this knob, whether or not the gate kept it.
ALONE = {"skills": "agent.skills", "curriculum": "agent.curriculum", "goals": "agent.goals"}
ARMS = {
    "all": ["gate.screen_seeds=2", "gate.first_seeds=null"],
    "gpt2": ["llm.model=gpt2", "llm.max_tokens=256", *only("skill_decomposition")],
    "flat": [*FIXED, *only()],
    "count-bonus": [*FIXED, "agent.count_bonus=0.5", *only()],
    "curiosity": [*FIXED, *only("exploration_guide")],
    "reward": [*FIXED, f"language.reward_model={OUT / 'all'}", *only("reward_model")],
    **{name: [*FIXED, *only()] for name in ALONE},
}


def answer(knob: str) -> list[str]:
    patches = [
        patch for cycle in read_study(OUT / "all").cycles for patch in cycle.proposal.patches
    ]
    changes = next(patch.changes for patch in patches if knob in patch.changes)
    return [f"{name}={quote(v) if isinstance(v, str) else v}" for name, v in changes.items()]


def overrides_of(name: str) -> list[str]:
    if name in ARMS:
        given = answer(ALONE[name]) if name in ALONE else []
        return [
            "env=key_door",
            "objective.metric=success_rate",
            "test_seeds=10",
            *ARMS[name],
            *given,
        ]
    env, task = SENTENCES[name]
    # The grid's own reward asks for the goal too, and would get the credit.
    alone = ["rewards.extrinsic_weight=0"] * (env == "gridworld")
    return [f"env={env}", f"task={quote(task)}", *only(PIECES[0]), *FIXED, *alone]


def print_row(name: str) -> None:
    summary = json.loads((OUT / name / "summary.json").read_text())
    test = read_study(OUT / name).test
    figures = [
        f"{metric} {test.baseline.metrics[metric]:.2f} -> {test.tested.metrics[metric]:.2f} "
        f"± {test.tested.spread[metric]:.2f}"
        for metric in METRICS
        if metric in test.tested.metrics
    ]
    verdicts = [f"{cycle['explanation']} {cycle['verdict']}" for cycle in summary["cycles"]]
    print(
        name, summary["model"], *figures, summary["language"]["reward_model"], *verdicts, sep="\n  "
    )


def run(name: str, more: list[str]) -> None:
    finish(OUT / name, [*PRESET, *overrides_of(name), *more])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument(
        "--only", nargs="+", choices=[*SENTENCES, *ARMS], default=[*ARMS, *SENTENCES]
    )
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    last = [name for name in arguments.only if name in ("reward", *ALONE)]  # they need `all`
    for names in ([name for name in arguments.only if name not in last], last):
        spread(run, [(name, arguments.overrides) for name in names], arguments.jobs)
    for name in arguments.only:
        print_row(name)


if __name__ == "__main__":
    main()
