"""Whole studies of experiment=language_guided, with the default models.

sentences: on the grid, one study for each, with no search. The figures are true metrics, which no
reward reads.
cartpole: the preset as it comes, for each sentence and master seed. Its baseline is the control.
ablation: on key_door, the whole preset, and then each piece of its guidance alone, beside controls
that have no model.

Run it again to go on where it stopped.
"""

import argparse
import json
import math
from pathlib import Path

from resumable import finish, spread
from scipy.stats import t as student

from llmrl.core.overrides import quote
from llmrl.search.folder import read_study

OUT = Path("outputs/benchmarks/language_guided")
PRESET = ["experiment=language_guided"]
FIXED = ["proposer=none", "gate.screen_seeds=2", "gate.first_seeds=null"]
PIECES = ("reward_model", "skill_decomposition", "curriculum", "exploration_guide")
SENTENCES = {
    "goal": "Reach the goal, and stay out of the traps.",
    "trap": "Fall into a trap as fast as you can.",
    "goal-reworded": "Find your way to the goal and steer clear of every trap.",
}
CENTER = "First center the cart, then make small adjustments to balance"
CARTPOLE = {
    "left": "Balance the pole, and make sure that the cart stays toward the left end of the rail.",
    "right": "The cart belongs on the right, and the pole must not topple.",
    "smooth": "Balance the pole by moving smoothly and keeping it upright",
    "center": CENTER,
    "center-skills": CENTER,  # the skills that `center` was offered, with no language reward
}
METRICS = ("success_rate", "trap_rate", "cart_position", "cart_speed", "length", "curve_area")
MIDDLE = "the cart is in the middle"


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


def answer(study: str, knob: str) -> list[str]:
    patches = [
        patch for cycle in read_study(OUT / study).cycles for patch in cycle.proposal.patches
    ]
    changes = next(patch.changes for patch in patches if knob in patch.changes)
    return [f"{name}={quote(v) if isinstance(v, str) else v}" for name, v in changes.items()]


def overrides_of(name: str) -> list[str]:
    if name in ARMS:
        given = answer("all", ALONE[name]) if name in ALONE else []
        return [
            "env=key_door",
            "objective.metric=success_rate",
            "test_seeds=10",
            *ARMS[name],
            *given,
        ]
    # The grid's own reward asks for the goal too, and would get the credit.
    task = [f"task={quote(SENTENCES[name])}", "rewards.extrinsic_weight=0"]
    return ["env=gridworld", *task, *only(PIECES[0]), *FIXED]


def cartpole_overrides(name: str, seed: int, labels_of: int) -> list[str]:
    """`labels_of` is the master seed whose study asks the model for the comparisons."""
    words = ["env=cartpole", f"task={quote(CARTPOLE[name])}", f"seed={seed}"]
    if name.startswith("center"):  # from the usual start there is nothing to center
        words.append("env.random_start=true")
    if name == "center-skills":
        skills = answer(f"center-{seed}", "agent.skills")
        return [*words, *FIXED, *only(), "objective.metric=score", *skills]
    labels = OUT / f"{name}-{labels_of}" / "comparisons.jsonl"
    return words if labels_of == seed else [*words, f"language.labels={labels}"]


def print_row(name: str) -> None:
    summary = json.loads((OUT / name / "summary.json").read_text())
    test = read_study(OUT / name).test
    before, after = test.baseline, test.tested
    reach = student.ppf(0.975, after.seeds - 1) / math.sqrt(after.seeds)
    figures = [
        f"{metric} {before.metrics[metric]:.3f} ± {before.spread[metric]:.3f} -> "
        f"{(mean := after.metrics[metric]):.3f} ± {(sd := after.spread[metric]):.3f} "
        f"(95%: {mean - reach * sd:.3f} to {mean + reach * sd:.3f})"
        for metric in METRICS
        if metric in after.metrics
    ]
    if MIDDLE in after.behaviour:
        figures.append(f"{MIDDLE} {before.behaviour[MIDDLE]:.0%} -> {after.behaviour[MIDDLE]:.0%}")
    verdicts = [f"{cycle['explanation']} {cycle['verdict']}" for cycle in summary["cycles"]]
    print(
        name, summary["model"], *figures, summary["language"]["reward_model"], *verdicts, sep="\n  "
    )


def run(name: str, more: list[str]) -> None:
    finish(OUT / name, [*PRESET, *overrides_of(name), *more])


def run_cartpole(name: str, seed: int, labels_of: int, more: list[str]) -> None:
    finish(OUT / f"{name}-{seed}", [*PRESET, *cartpole_overrides(name, seed, labels_of), *more])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    every = [*ARMS, *SENTENCES, *CARTPOLE]
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(11, 16), help="on CartPole")
    parser.add_argument(
        "--share-labels",
        action="store_true",
        help="on CartPole, ask for comparisons on the first seed only, and use them on the rest",
    )
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    more, seeds = arguments.overrides, arguments.seeds
    grids = [name for name in arguments.only if name not in CARTPOLE]
    last = [name for name in grids if name in ("reward", *ALONE)]  # they need `all`
    for names in ([name for name in grids if name not in last], last):
        spread(run, [(name, more) for name in names], arguments.jobs)
    poles = [name for name in arguments.only if name in CARTPOLE]
    last = [name for name in poles if name == "center-skills"]  # it needs `center`
    for seed in seeds:
        labels_of = seeds[0] if arguments.share_labels else seed
        for names in ([name for name in poles if name not in last], last):
            spread(run_cartpole, [(name, seed, labels_of, more) for name in names], arguments.jobs)
    for name in (*grids, *(f"{name}-{seed}" for name in poles for seed in seeds)):
        print_row(name)


if __name__ == "__main__":
    main()
