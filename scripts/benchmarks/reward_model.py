"""The language reward model, taught by known rules. No LLM is asked.

Each figure is over seeds 0 to 4, which draw the clips, the pairs, the head and the training.

accuracy: 200 random pairs of 3-step clips train it. It is tested on 500 others that are not ties.
flip: one model learns two sentences, 40 pairs each, and is frozen. Then the sentence changes.
hacking: no compared clip shows a trap, and the agent trains on the language reward alone.
speed: processor time of the same training steps, with the learned reward at its weight and without.
"""

import argparse
import time
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.language import Clip, Comparison
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome, Trial
from llmrl.language import LanguageRewardModel, RobustLanguageRewardModel
from llmrl.presets.language.gathering import gather_clips
from llmrl.presets.language.pairs import MOST_CLIPS, Pairs
from llmrl.trainers.playback import world_of
from llmrl.trainers.trial import run_trial

SEEDS = range(5)
GOAL, TRAP = "the agent reaches the goal", "the agent falls into a trap"
TO_GOAL = "Reach the goal, and do not fall into a trap."
TO_TRAP = "Fall into a trap as soon as you can."
ON_LEFT = "Keep the cart on the left, with the pole upright."
RULES = {
    TO_GOAL: {
        GOAL: 3, TRAP: -3, "the agent is near the goal": 1, "the agent is next to a trap": -0.4,
    },
    TO_TRAP: {TRAP: 3, GOAL: -3, "the agent is next to a trap": 1},
    ON_LEFT: {
        "the cart is on the left": 1, "the cart is on the right": -1,
        "the pole is upright": 0.4, "the pole falls over": -3,
    },
}  # fmt: skip
UNSEEN = ("Get to the target, and stay out of the pits.", "Drop into a pit quickly.")


def spec_of(*overrides: str) -> Spec:
    preset = ["experiment=language_guided", "proposer=none", "use_exploration_guide=false"]
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, [*preset, "llm=manual", *overrides]))


def clips_of(spec: Spec, seed: int, most: int = MOST_CLIPS) -> list[Clip]:
    book = spec.setup.language.phrasebook
    return gather_clips(world_of(spec.setup), book, 30_000, 3, most, seed)


def by_rule(task: str, a: Clip, b: Clip) -> Comparison:
    lead = sum(RULES[task].get(clause, 0) for step in a for clause in step)
    lead -= sum(RULES[task].get(clause, 0) for step in b for clause in step)
    return Comparison(task, a, b, "tie" if abs(lead) < 1e-9 else "a" if lead > 0 else "b", "a rule")


def at_random(task: str, clips: list[Clip], number: int, seed: int) -> list[Comparison]:
    pairs = np.random.default_rng(seed).integers(len(clips), size=(number, 2))
    return [by_rule(task, clips[first], clips[second]) for first, second in pairs]


def as_a_study_asks(task: str, clips: list[Clip], encoder: str, seed: int) -> list[Comparison]:
    clauses = sorted({clause for clip in clips for step in clip for clause in step})
    pairs = Pairs(clips, clauses, [ending for ending in (GOAL, TRAP) if ending in clauses])
    model, asked = RobustLanguageRewardModel(encoder, seed), []
    for number in range(40):
        model.train_from_preferences(asked, held_out=False, clauses=clauses)
        rng = np.random.default_rng([seed, number])
        asked.append(by_rule(task, *pairs.next(model.clause_scores(task, clauses), asked, rng)))
    return asked


def trained(spec: Spec, model: LanguageRewardModel, task: str, seed: int) -> Outcome:
    language = spec.setup.language
    language = replace(language, scores=model.tabulate(task, language.phrasebook))
    return run_trial(replace(spec.setup, language=language), Trial(spec.baseline, seed))


def show(name: str, values: list[float]) -> None:
    print(f"{name}: {fmean(values):.3f} ({min(values):.3f} to {max(values):.3f})", flush=True)


def accuracy(encoder: str) -> None:
    for env, task in (("gridworld", TO_GOAL), ("cartpole", ON_LEFT)):
        spec, fresh, reported = spec_of(f"env={env}"), [], []
        for seed in SEEDS:
            pairs = at_random(task, clips_of(spec, seed, 10**6), 2000, seed)
            model = RobustLanguageRewardModel(encoder, seed)
            reported.append(model.train_from_preferences(pairs[:200]).held_out_accuracy)
            seen = {frozenset((each.a, each.b)) for each in pairs[:200]}
            test = [c for c in pairs if c.preferred != "tie" and frozenset((c.a, c.b)) not in seen]
            right = [(model.preference(task, c.a, c.b) > 0.5) == (c.preferred == "a") for c in test]
            fresh.append(fmean(right[:500]))
        show(f"{env}, accuracy on other pairs", fresh)
        show(f"{env}, accuracy as reported", reported)


def flip(encoder: str) -> None:
    spec, rows = spec_of("rewards.extrinsic_weight=0"), {}
    for seed in SEEDS:
        clips, model = clips_of(spec, seed), RobustLanguageRewardModel(encoder, seed)
        asked = [as_a_study_asks(task, clips, encoder, seed) for task in (TO_GOAL, TO_TRAP)]
        model.train_from_preferences([*asked[0], *asked[1]], held_out=False)
        for task in (TO_GOAL, TO_TRAP, *UNSEEN):
            metrics = trained(spec, model, task, seed).metrics
            figures = {"prefers the goal to a trap": model.preference(task, GOAL, TRAP)}
            figures |= {name: metrics[name] for name in ("success_rate", "trap_rate")}
            for name, value in figures.items():
                rows.setdefault(f"{task} {name}", []).append(value)
    for name, values in rows.items():
        show(name, values)


def hacking(encoder: str) -> None:
    spec, rows = spec_of("rewards.extrinsic_weight=0"), {}
    for seed in SEEDS:
        careful = [clip for clip in clips_of(spec, seed) if (TRAP,) not in clip]
        asked = as_a_study_asks(TO_GOAL, careful, encoder, seed)
        for kind in (LanguageRewardModel, RobustLanguageRewardModel):
            model = kind(encoder, seed)
            model.train_from_preferences(asked, held_out=False)
            metrics = trained(spec, model, TO_GOAL, seed).metrics
            figures = {name: metrics[name] for name in ("success_rate", "trap_rate")}
            if isinstance(model, RobustLanguageRewardModel):
                figures["knows that a trap is unfamiliar"] = float(model.unfamiliar([TRAP])[0])
            for name, value in figures.items():
                rows.setdefault(f"{kind.__name__} {name}", []).append(value)
    for name, values in rows.items():
        show(name, values)


def speed(encoder: str) -> None:
    cases = (("gridworld", TO_GOAL, "q_learning"), ("gridworld", TO_GOAL, "guided"))
    for env, task, agent in (*cases, ("cartpole", ON_LEFT, "guided")):
        settings = [f"env={env}", f"agent={agent}", "objective.metric=score"]
        settings += ["training.episodes=150"] if env == "cartpole" else []
        learned, plain = spec_of(*settings), spec_of(*settings, "rewards=native")
        model = RobustLanguageRewardModel(encoder)
        model.train_from_preferences(at_random(task, clips_of(learned, 0), 200, 0), False)
        language = learned.setup.language
        language = replace(language, scores=model.tabulate(task, language.phrasebook))
        learned = replace(learned, setup=replace(learned.setup, language=language))

        def pace(spec: Spec, seed: int) -> float:
            began = time.process_time()
            steps = run_trial(spec.setup, Trial(spec.baseline, seed)).env_steps
            return (time.process_time() - began) / steps

        pace(learned, 0), pace(plain, 0)  # compiles
        ratios = [pace(learned, seed) / pace(plain, seed) for seed in SEEDS]
        print(
            f"{env}, {agent}, {learned.problem.engine}: {median(ratios):.2f} times as long a step"
        )


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, flip, hacking, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.encoder)


if __name__ == "__main__":
    main()
