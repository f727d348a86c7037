import math
from itertools import combinations

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from llmrl.agents import steering
from llmrl.core.errors import BadInput
from llmrl.envs import warehouse
from llmrl.envs.warehouse import Warehouse, geometry, scene
from tests.support import studies

FORWARD, STILL = np.array([1, 0], np.float32), np.zeros(2, np.float32)


def make(render=False, **changes):
    settings = {"rays": 36, "control_step": 0.2, "step_limit": None, "boxes": 3, "movers": 4}
    return Warehouse(**settings | changes).make(render)


def staged(robot, goal, boxes=(), mover=None, **changes):
    """A floor that holds only what is given. The mover drives straight on at its top speed."""
    env = make(**changes)
    env.reset(seed=0)
    discs = [[*robot, scene.ROBOT_RADIUS], *([[*mover, scene.MOVER_RADIUS]] if mover else [])]
    commands = np.tile([0.2, 0.0], (len(env.scene.commands), len(discs) - 1, 1))
    arrays = discs, np.reshape(boxes, (-1, 2)), [*goal, 0], commands
    env.scene = scene.Scene(*(np.array(each, float) for each in arrays))
    return env


def drive(env, action):
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return steps


def solid(env, places, margin=0.0):
    """Whether each place is within the margin of something other than the robot."""
    found = (abs(places) > np.array([6.25, 3.75]) - margin).any(axis=-1)
    for centre in env.scene.boxes:
        found |= np.linalg.norm(np.maximum(abs(places - centre) - 0.5, 0), axis=-1) <= margin
    for x, y, _, radius in env.scene.discs[1:]:
        found |= np.linalg.norm(places - (x, y), axis=-1) < radius + margin
    return found


def test_it_passes_gymnasiums_checks_and_draws_itself():
    env = make(render=True, rays=360)
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    before = env.render()
    env.step(FORWARD)
    assert env.observation_space.shape == (365,)
    assert before.shape == (312, 512, 3) and (env.render() != before).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_laser_agrees_with_walking_along_each_ray(seed):
    env = make()
    observation, info = env.reset(seed=seed)
    yaw, ways = info["robot_yaw"], np.arange(0, 15, 0.002)
    sensor = np.array([info["robot_x"], info["robot_y"]])
    sensor += 0.29 * np.array([math.cos(yaw), math.sin(yaw)])
    angles = yaw + np.radians(np.arange(180, -180, -10))
    directions = np.column_stack((np.cos(angles), np.sin(angles)))
    walked = ways[solid(env, sensor + directions[:, None] * ways[:, None]).argmax(axis=1)]
    assert observation[5:] * 15 == pytest.approx(walked, abs=0.003)


def test_every_start_leaves_room_even_on_the_fullest_floor():
    env = make(boxes=scene.MOST_BOXES, movers=scene.MOST_MOVERS)
    for seed in range(40):
        env.reset(seed=seed)
        robot, *movers, loose = env.scene.discs[:, :2]
        goal = env.scene.goal[:2]
        assert min(math.dist(*pair) for pair in combinations((robot, goal, loose), 2)) >= 3
        assert min(math.dist(robot, mover) for mover in movers) >= 1.6
        assert not solid(env, robot, margin=0.79)
        assert (abs(env.scene.boxes - goal).max(axis=1) > 1).all()


def test_the_goal_ends_the_episode_after_the_time_that_the_way_takes():
    *way, (_, reward, terminated, truncated, info) = drive(staged((0, 0, 0), (3.3, 0)), FORWARD)
    assert len(way) == int(3.1 / 0.8 / 0.2) and not any(step[1] for step in way)
    assert (reward, terminated, truncated) == (1, True, False)
    assert info["success"] and not info["timeout"] and not info["collision"]


def test_a_collision_blocks_costs_once_and_is_remembered_to_the_end():
    env = staged((0, 0, 0), (-3, 0), boxes=[(2, 0)])
    pushed = [env.step(FORWARD) for _ in range(12)]
    assert sum(step[1] for step in pushed) == -1
    assert sum(step[4]["signals"]["collision"] for step in pushed) == 5
    assert pushed[-1][4]["robot_x"] == pytest.approx(1.2, abs=0.017)
    assert pushed[-1][4]["robot_v"] == 0
    info = drive(env, -FORWARD)[-1][4]
    assert info["success"] and info["collision"] and not info["signals"]["collision"]


def test_a_mover_that_runs_into_the_robot_counts_and_the_timeout_is_flagged():
    env = staged((0, 0, 0), (-3, 0), mover=(2, 0, math.pi))
    steps = drive(env, STILL)
    assert len(steps) == 200 and steps[-1][3] and steps[-1][4]["timeout"]
    assert [step[1] for step in steps].index(-1) in (34, 35)  # 1.4 m at 0.2 m/s
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(STILL)


def test_a_coarser_control_step_is_the_same_world():
    fine, coarse, action = make(control_step=0.02), make(), np.array([0.9, 0.4], np.float32)
    fine.reset(seed=3), coarse.reset(seed=3)
    start = coarse.scene.discs.copy()
    for _ in range(50):
        seen = [fine.step(action)[0] for _ in range(10)]
        assert (coarse.step(action)[0] == seen[-1]).all()
        assert not solid(coarse, coarse.scene.discs[0, :2], margin=0.299)
    assert (coarse.scene.discs[:5, :2] != start[:5, :2]).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"rays": 361}, "4 to 360"), ({"control_step": 0.25}, "Use 0.24"), ({"boxes": 9}, "0 to 4")],
)
def test_bad_settings_name_the_fix(changes, words):
    with pytest.raises(BadInput, match=words):
        make(**changes)


def test_the_planner_knows_the_robot_and_refuses_any_other(tmp_path):
    known = steering.RADIUS, steering.SENSOR_OFFSET, steering.FARTHEST
    assert known == (scene.ROBOT_RADIUS, geometry.SENSOR_OFFSET, warehouse.FARTHEST)
    with pytest.raises(BadInput, match="env=warehouse"):
        studies.run(tmp_path, "env=cartpole", "agent=steering", "proposer=none")


@pytest.mark.parametrize("planner", ["steering", "shuttle"])
def test_a_planner_arrives_where_random_driving_collides(planner, tmp_path):
    spec = studies.ROOT / "examples/warehouse.hprs.yaml"
    shared = ["env=warehouse", "proposer=none", "test_seeds=2", "gate.screen_seeds=2"]
    shared += ["training.episodes=1", "training.eval_episodes=10"]
    shaped = ["rewards=hprs", f"rewards.spec='{spec}'"]
    planned = studies.run(tmp_path / "a", *shared, f"agent={planner}", *shaped)["best"]["test"]
    drifted = studies.run(tmp_path / "b", *shared, "agent=random")["best"]["test"]
    assert planned["success_rate"] >= 0.8 > 0.2 >= drifted["success_rate"]
    assert planned["collision_rate"] < drifted["collision_rate"]
    assert drifted["score"] == pytest.approx(drifted["success_rate"] - drifted["collision_rate"])
