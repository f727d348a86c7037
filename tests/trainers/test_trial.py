from dataclasses import dataclass, replace
from statistics import mean

import pytest

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.errors import TrialError
from llmrl.core.trials import Trial
from llmrl.trainers.trial import run_trial
from tests.support.setups import make, train

ENGINES = ["compiled", "generic"]
CORRIDOR = {"env.layout": "S..G", "env.slip": 0.0, "env.step_limit": 10, "training.episodes": 40}
CLOSED = []


@dataclass(frozen=True)
class Fixed:
    """An agent that always takes one action."""

    action: object

    def make(self, observation_space, action_space, seed):
        return self

    def act(self, observation):
        return self.action

    def observe(self, *step):
        pass

    def policy(self):
        return self

    def reset(self):
        pass

    def close(self):
        CLOSED.append("agent")


@dataclass(frozen=True)
class Prize:
    """A reward with one term on most steps and two at the goal."""

    prize: float

    def make(self):
        return self

    def __call__(self, step):
        assert (type(step.action), type(step.reward), type(step.terminated)) == (int, float, bool)
        return {"time": -0.1, "prize": self.prize} if step.signals["goal"] else {"time": -0.1}

    def close(self):
        CLOSED.append("reward")


def custom(changes, *, action=None, prize=None, engine="auto"):
    setup, baseline = make("gridworld", changes, engine=engine)
    values = dict(baseline.values)
    for group, kind, field, value in [
        ("agent", Fixed, "action", action),
        ("rewards", Prize, "prize", prize),
    ]:
        if value is not None:
            setup = replace(setup, **{group: {"type": f"{__name__}:{kind.__name__}", field: value}})
            values = {name: v for name, v in values.items() if not name.startswith(group)}
    CLOSED.clear()
    return run_trial(setup, Trial(Candidate(values), 100))


def average(metric, env, changes, seeds=16):
    return mean(train(env, changes, seed=100 + seed).metrics[metric] for seed in range(seeds))


def test_the_metrics_of_a_known_policy():
    outcome = custom(CORRIDOR | {"rewards.goal": 10.0}, action=1)
    assert outcome.metrics == pytest.approx(
        {
            "score": 2.9, "success_rate": 1, "trap_rate": 0, "timeout_rate": 0, "length": 3,
            "trend": 0, "curve_area": 2.9, "steps_to_threshold": 60, "optimum_gap": 0,
        }
    )  # fmt: skip
    assert outcome.env_steps == 3 * 140
    assert outcome.training_reward == pytest.approx(9.9)
    assert outcome.terms["goal"] == (10.0,) * 4
    assert outcome.terms["move"] == pytest.approx((-0.1,) * 4)


def test_dying_early_is_not_a_fast_way_to_the_threshold():
    metrics = custom(CORRIDOR | {"env.layout": "GSX"}, action=1).metrics
    assert (metrics["trap_rate"], metrics["steps_to_threshold"]) == (1, 400)


def test_reaching_the_goal_on_the_last_step_is_no_timeout():
    rates = [
        custom(CORRIDOR | {"env.step_limit": limit}, action=1).metrics["timeout_rate"]
        for limit in (2, 3)
    ]
    assert rates == [1, 0]


def test_rewards_times_100_cannot_move_a_fixed_policys_score():
    changes = {"env.slip": 0.5, "training.episodes": 5}
    weights = {"goal": 300.0, "trap": -200.0, "move": -5.0, "sense": -1.0}
    usual = custom(changes, action=0)
    inflated = custom(changes | {f"rewards.{k}": v for k, v in weights.items()}, action=0)
    assert (inflated.metrics, inflated.curve) == (usual.metrics, usual.curve)
    assert inflated.training_reward == pytest.approx(100 * usual.metrics["score"])


@pytest.mark.parametrize("engine", ENGINES)
def test_an_easy_training_grid_cannot_move_the_score(engine):
    changes = CORRIDOR | {"env.layout": "SX./..G", "env.train_layout": "SG./..."}
    outcome = train("gridworld", changes, engine=engine)
    assert outcome.curve[-1] > 2.5
    assert (outcome.metrics["score"], outcome.metrics["trap_rate"]) == (-2, 1)


def test_the_salt_reseeds_training_and_not_evaluation():
    setup, baseline = make("gridworld", {"env.slip": 0.3, "training.episodes": 20})
    fixed = replace(setup, agent={"type": f"{__name__}:Fixed", "action": 0})
    values = {name: v for name, v in baseline.values.items() if not name.startswith("agent.")}
    plain, salted, again = (
        run_trial(fixed, Trial(Candidate(values | salt), 100))
        for salt in ({}, {SALT: 1}, {SALT: 1})
    )
    assert salted == again
    assert salted.curve != plain.curve
    assert salted.metrics["score"] == plain.metrics["score"]


@pytest.mark.parametrize(("episodes", "points", "slices"), [(1, 1, 1), (3, 3, 3), (47, 20, 4)])
def test_a_trial_can_be_of_any_length(episodes, points, slices):
    setup, baseline = make()
    outcome = run_trial(setup, Trial(baseline, 100, episodes=episodes, eval_episodes=1))
    assert (len(outcome.curve), len(outcome.terms["goal"])) == (points, slices)
    assert outcome.env_steps <= (episodes + 1) * 100


def test_a_reward_function_is_tabulated_once_and_closed():
    compiled = custom(CORRIDOR, prize=7.0, engine="compiled")
    assert CLOSED == ["reward"]
    assert custom(CORRIDOR, prize=7.0, engine="compiled") == compiled
    assert CLOSED == []
    assert custom(CORRIDOR, prize=7.0, engine="generic") == compiled
    assert compiled.terms["prize"][-1] == 7.0


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("prize", [float("nan"), float("inf"), 1.7e308])
def test_a_reward_that_is_not_finite_fails_the_trial(engine, prize):
    with pytest.raises(TrialError) as caught:
        custom(CORRIDOR, prize=prize, engine=engine)
    assert (caught.value.kind, CLOSED) == ("not_finite", ["reward"])


@pytest.mark.parametrize("action", [5, -1, 1.0, "up", [1], 10**30])
def test_an_illegal_action_fails_the_trial(action):
    with pytest.raises(TrialError) as caught:
        custom(CORRIDOR, action=action, prize=1.0)
    assert (caught.value.kind, CLOSED) == ("illegal_action", ["agent", "reward"])


def test_the_policy_is_drawn_on_the_map():
    changes = CORRIDOR | {"env.layout": "S.X/#.G", "training.episodes": 200}
    assert train("gridworld", changes, draw=True).drawing == "→ ↓ X\n# → G"
    assert train("gridworld", changes).drawing == ""
    cliff = train("cliffwalking", {"agent.learning_rate": 1.0}, draw=True).drawing.splitlines()
    assert cliff[2:] == ["→ " * 11 + "↓", "↑ " + "X " * 10 + "G"]
    lake = {"env.kwargs": {"desc": ["SFH", "HFG"], "is_slippery": False}}
    assert train("frozenlake", lake, draw=True).drawing == "→ ↓ X\nX → G"


def test_sensing_pays_when_traps_move():
    changes = {
        "env.size": 4, "env.traps": 5, "env.redraw_traps": True, "env.step_limit": 30,
        "training.episodes": 3000, "training.eval_episodes": 300, "agent.epsilon_decay": 0.999,
    }  # fmt: skip
    sensing = train("gridworld_small", changes)
    blind = train("gridworld_small", changes | {"rewards.sense": -100.0})
    assert sensing.metrics["score"] > blind.metrics["score"] + 1
    assert sensing.metrics["trap_rate"] < blind.metrics["trap_rate"] / 2


def test_the_default_grid_leaves_room_and_a_tuned_agent_is_good():
    tuned = {
        "agent.learning_rate": 0.2, "agent.discount": 0.95, "agent.replay": 8,
        "agent.epsilon_end": 0.5, "agent.count_bonus": 0.5,
        "rewards.goal": 10.0, "rewards.trap": -12.0,
    }  # fmt: skip
    assert 0.2 < average("success_rate", "gridworld", {}) < 0.4
    assert average("success_rate", "gridworld", tuned) > 0.9


def test_cheap_traps_teach_the_agent_to_jump_into_them():
    jumping = {"agent.discount": 0.999, "rewards.trap": 0.0, "rewards.sense": -0.05}
    assert average("trap_rate", "gridworld", jumping) > average("trap_rate", "gridworld", {}) + 0.2


@pytest.mark.parametrize(
    ("env", "changes"),
    [
        ("blackjack", {"training.eval_episodes": 1000}),
        ("gym", {"env.id": "CartPole-v1", "training.episodes": 300, "training.eval_episodes": 20}),
    ],
)
def test_q_learning_beats_chance_on_tuples_and_boxes(env, changes):
    chance = train(env, changes | {"training.episodes": 1}, agent="random").metrics["score"]
    assert train(env, changes).metrics["score"] > chance + abs(chance) / 3


def test_the_random_agent_repeats_itself_on_continuous_actions():
    changes = {"env.id": "Pendulum-v1", "training.episodes": 1, "training.eval_episodes": 1}
    first, again, other = (train("gym", changes, agent="random", seed=s) for s in (100, 100, 101))
    assert first == again != other
