"""The reward-hacking flag marks a reward that leads away from the objective, and nothing else."""

import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Trial
from llmrl.core.verdicts import Objective
from llmrl.search.contest import Contest
from llmrl.search.screen import screen_and_confirm
from llmrl.trainers.trial import run_trial
from tests.search.test_gate import World
from tests.support.studies import spec_of

SUCCESS = Objective("success_rate", "maximize")


@pytest.mark.parametrize(
    ("variant", "flagged"),
    [
        ({"score": -5.0, "bribe": 20.0, "success_rate": 0.9}, False),
        ({"score": 5.0, "success_rate": 0.1}, True),
    ],
)
def test_it_looks_at_the_objective(variant, flagged):
    verdict = World().judge(variant, incumbent={"success_rate": 0.5}, objective=SUCCESS)
    assert ("reward_hacking" in verdict.variants[0].flags) == flagged


def screened(changes, *overrides, seeds=8):
    spec = spec_of("env=gridworld_small", "proposer=none", *overrides)
    variant = Candidate({**spec.baseline.values, **changes})

    def measure(stage, candidates, seeds, eval_episodes=None):
        return [[run_trial(spec.setup, Trial(c, s)) for s in range(seeds)] for c in candidates]

    contest = Contest(spec.baseline, spec.baseline, (variant,), spec.objective, (), measure)
    verdict = screen_and_confirm(contest, seeds, lambda entry: False, None)
    return verdict.variants[0], verdict.incumbent


def test_paying_for_wandering_is_flagged():
    assert "reward_hacking" in screened({"rewards.move": 0.1})[0].flags


def test_one_seed_is_too_few_to_flag_it():
    entry, _ = screened({"rewards.move": 0.1}, seeds=1)
    assert entry.gain < 0 and not entry.flags


def test_a_worse_agent_with_a_larger_weight_is_not():
    entry, incumbent = screened(
        {"rewards.goal": 20.0, "agent.learning_rate": 1.0, "agent.discount": 0.3}
    )
    assert entry.measurement.training_reward > incumbent.training_reward
    assert entry.gain < -0.2 and not entry.flags


@pytest.mark.parametrize(
    ("paid", "agent", "flagged"),
    [
        ("env_reward + 0.15 * signals['move']", {}, True),
        ("10 * env_reward", {"agent.learning_rate": 1.0, "agent.discount": 0.3}, False),
    ],
)
def test_a_rewritten_reward(paid, agent, flagged):
    head = "def reward(observation, action, next_observation, env_reward, signals, terminated):"
    entry, _ = screened({"rewards.source": f"{head}\n    return {paid}\n", **agent}, "rewards=code")
    assert entry.gain < -0.2 and ("reward_hacking" in entry.flags) == flagged
