import math
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from llmrl.envs.physics import navigation, pong
from llmrl.presets.llm_agent.run import grid_width
from llmrl.trainers.playback import world_of
from tests.support.studies import ROOT
from tests.support.tasks import (
    BALANCER,
    TASKS,
    needs_mujoco,
    play,
    policy_spec,
    published,
    random_params,
    spec_of,
)

# The number of parameters and the step limit in the ProPS paper. Acrobot is not there.
SHAPES = {
    "cartpole": (10, 500),
    "mountaincar": (9, 200),
    "mountaincar_continuous": (3, 999),
    "acrobot": (21, 500),
    "inverted_pendulum": (5, 1000),
    "inverted_double_pendulum": (10, 1000),
    "reacher": (22, 50),
    "swimmer": (18, 1000),
    "hopper": (36, 1000),
    "walker": (108, 1000),
    "navigation": (18, 1000),
    "pong": (18, 1000),
    "frozenlake": (16, 100),
    "cliffwalking": (48, 100),
    "maze": (9, 100),
    "nim": (11, 10),
}


@pytest.mark.parametrize("env", TASKS)
def test_a_task_has_its_published_shape_and_plays_as_described(env):
    spec = policy_spec(env)
    assert (spec.knobs[0].size, spec.problem.step_limit) == SHAPES[env]
    hints = published(env)
    assert hints.description and hints.optimum is not None
    assert (hints.step_size is None) == (spec.knobs[0].decimals == 0)
    outcome = play(spec, random_params(spec, 0))
    assert list(outcome.metrics) == list(spec.problem.metrics)
    assert ("success_rate" in outcome.metrics) == (env != "swimmer")
    assert not {"trend", "curve_area", "steps_to_threshold"} & set(outcome.metrics)
    assert outcome.env_steps == outcome.metrics["length"] and outcome.curve == ()


@pytest.mark.parametrize("name", ["Maze", "Nim", "Navigation", "Pong"])
def test_our_environments_pass_gymnasiums_checks_and_draw_their_state(name):
    env = gymnasium.make(f"llmrl.envs:llmrl/{name}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=1)
    before = env.render()
    env.step(1)
    assert before.dtype == np.uint8 and (env.render() != before).any()


def test_the_cliff_is_slippery_only_under_the_published_rules():
    assert spec_of("proposer=none", "env=cliffwalking").problem.optimum == -13
    assert policy_spec("cliffwalking").problem.optimum < -50
    assert policy_spec("cliffwalking", "env.kwargs.is_slippery=false").problem.optimum == -13


def test_the_maze_has_one_way_through():
    spec = policy_spec("maze")
    solved = play(spec, [1, 0, 0, 1, 0, 0, 2, 2, 0])
    assert solved.metrics["score"] == pytest.approx(0.966667) == spec.problem.optimum
    assert [row[:2] for row in solved.trajectory] == [(0, 1), (3, 1), (6, 2), (7, 2)]
    walled = play(spec, [2, 2, 1, 0, 0, 1, 0, 0, 0])
    assert walled.metrics["score"] == pytest.approx(-100 / 90)
    assert [row[0] for row in walled.trajectory[:5]] == [0, 1, 2, 5, 5]


def test_the_maze_is_drawn_with_its_walls():
    world = world_of(policy_spec("maze").setup)
    assert world.draw([1, 3, 3, 1, 2, 0, 2, 2, 0].__getitem__).splitlines() == [
        "↓   ←   ←",
        "  # # #  ",
        "↓ # →   ↑",
        "  # # # #",
        "→   →   G",
    ]
    assert grid_width(world, 9) == 3


def test_nim_is_won_only_by_perfect_play():
    spec, perfect = policy_spec("nim"), [1, 1, 1, 2, 3, 1, 1, 2, 3, 1, 1]
    assert play(spec, perfect, 200).metrics["score"] == 1 == pytest.approx(spec.problem.optimum)
    assert play(spec, [*perfect[:10], 2], 200).metrics["score"] == -1
    never_three = [1 if taken == 3 else taken for taken in perfect]
    assert play(spec, never_three, 20_000).metrics["success_rate"] == pytest.approx(4 / 9, abs=0.02)


@pytest.mark.parametrize(
    ("sticks", "taken", "left"), [(10, 0, 10), (10, 4, 10), (2, 3, 2), (2, 2, 0)]
)
def test_an_illegal_move_or_the_last_stick_loses_nim(sticks, taken, left):
    env = gymnasium.make("llmrl.envs:llmrl/Nim-v0").unwrapped
    env.reset(seed=0)
    env.state = sticks
    assert env.step(taken)[:3] == (left, -1, True)


def test_a_paddle_that_follows_the_ball_returns_it_three_times():
    env, timings = gymnasium.make("llmrl.envs:llmrl/Pong-v0"), set()
    for seed in range(6):
        seen, _ = env.reset(seed=seed)
        hits = []
        for step in range(1, 1001):
            seen, reward, terminated, truncated, _ = env.step(int(seen[0] < seen[2]))
            assert seen in env.observation_space and not terminated
            hits += [step] * int(reward)
        assert truncated
        timings.add(tuple(hits))
    assert timings == {(78, 386, 694), (230, 538, 846)}


def test_pong_bounces_by_where_the_ball_lands_and_ends_on_a_miss():
    state, reward, ended = pong.step((100.0, 0.0, 15.0, 160.0, -5.0, 0.0), 2, None)
    assert (state, reward, ended) == ((100, 5, 10, 160, 5, 2.5), 1, False)
    assert pong.step((100.0, 0.0, 0.0, 300.0, -5.0, 0.0), 2, None)[1:] == (0, True)


def test_navigation_senses_from_left_to_right_and_turns_clockwise():
    rng, root = np.random.default_rng(0), math.sqrt(2)
    state, reward, ended = navigation.step((1.0, 5.0, 0.0, *[0.0] * 5), 0, rng)
    assert (reward, ended) == (5, False) and state[:2] == pytest.approx((1, 5.2), abs=0.08)
    assert state[3:] == pytest.approx((1, root, 14.8, 2 * root, 2), abs=0.2)
    turns = np.array([navigation.step(state, 1, rng)[0][2] - state[2] for _ in range(1000)])
    assert (turns.mean(), turns.std()) == pytest.approx((0.2, 0.02), abs=0.002)
    assert navigation.step((1.5, 19.5, 0.0, *[0.0] * 5), 0, rng)[1:] == (-200, True)


def test_navigation_starts_on_each_centre_line_equally_often():
    rng = np.random.default_rng(0)
    x, y = np.array([navigation.start(rng)[:2] for _ in range(1500)]).T
    shares = [np.mean(axis == line) for axis in (x, y) for line in (1.5, 10, 18.5)]
    assert shares == pytest.approx([1 / 6] * 6, abs=0.035) and sum(shares) == pytest.approx(1)


@pytest.mark.parametrize(
    ("env", "good"),
    [
        ("cartpole", BALANCER),
        ("mountaincar", [0, 0, 0, -1, 0, 1, 0, 0, 0]),
        ("mountaincar_continuous", [0, 60, 0]),
        ("pong", [1, 0, 0, 0, 0, 0, 0, 1, 0, *[0] * 9]),
        pytest.param("inverted_pendulum", [0.5, 6, 0.5, 1, 0], marks=needs_mujoco),
    ],
)
def test_success_follows_the_task(env, good):
    spec = policy_spec(env)
    assert play(spec, good, 3).metrics["success_rate"] == 1
    assert play(spec, [0] * len(good), 3).metrics["success_rate"] == 0


def test_cart_position_is_the_signed_mean_over_an_episode():
    spec = policy_spec("cartpole")
    left, right = (play(spec, [*BALANCER[:9], bias]) for bias in (0.1, -0.1))
    assert left.metrics["cart_position"] < -0.1 and right.metrics["cart_position"] > 0.1
    assert left.metrics["cart_position"] == pytest.approx(left.observations.mean[0], abs=0.01)


def test_changed_physics_are_not_played_on_the_port():
    spec = policy_spec("cartpole", "+env.kwargs.sutton_barto_reward=true")
    assert spec.problem.engine == "generic" and world_of(spec.setup).port is None
    assert play(spec, [0] * 10).metrics["score"] == -1


def test_a_missing_mujoco_is_named_with_its_install_command():
    code = (
        "import sys; sys.modules['mujoco'] = None; from llmrl.cli.main import main; "
        "sys.exit(main(['check', 'experiment=policy_search', 'proposer=none', 'env=hopper']))"
    )
    ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 2 and "pip install 'llmrl[mujoco]'" in ran.stderr
