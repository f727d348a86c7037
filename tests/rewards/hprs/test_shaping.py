import gymnasium
import numpy as np
import pytest

from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.core.learning import Transition
from llmrl.rewards.hprs import HPRS
from llmrl.runtime.components import build
from llmrl.trainers.gym import play
from tests.support.setups import load
from tests.support.studies import ROOT, run, scripted, tune

LAKE = ROOT / "examples/frozenlake.hprs.yaml"
POLE = """\
specs:
  - ensure abs "cart" <= "track"
  - ensure abs "tilt" <= 0.2095
  - conquer abs "cart" <= "centre"
  - encourage abs "tilt" <= "upright"
constants:
  - {name: track, value: 2.4}
  - {name: centre, value: 25e-2}  # metres
  - {name: upright, value: 0.1}
variables:
  - {name: cart, fn: "state[0]", min: -2.4, max: 2.4}
  - {name: tilt, fn: "state[2]", min: -0.2, max: 0.2}
"""
ROBOT = """\
specs: ['ensure "collision" <= 0', 'achieve "dist_to_goal" <= 2', 'achieve "room" >= 2']
constants: [{name: delta_dist_weight, value: 3}, {name: collision_penalty, value: 5}]
variables:
  - {name: dist_to_goal, fn: "state['distance']", min: 0, max: 10}
  - {name: room, fn: "state['room']", min: 0, max: 4}
  - {name: collision, fn: "state['room'] == 0", min: 0, max: 1}
  - {name: success, fn: "dist_to_goal < 0.2", min: 0, max: 1}
"""


@pytest.fixture
def option(tmp_path):
    def make(text, **settings):
        path = tmp_path / "spec.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        data = HPRS.expanded({**load("rewards", "hprs"), "spec": path, **settings})
        return build({key: value for key, value in data.items() if key != "knobs"})

    return make


def paid(reward, before, after, terminated=False):
    return sum(reward(Transition(before, 0, after, 0.0, {}, terminated)).values())


@pytest.mark.parametrize(
    ("terminal", "terminated", "expected"),
    [("original", False, 2.023256), ("original", True, 1), ("invariant", True, 1 - 2.976744)],
)
def test_the_worked_example(option, terminal, terminated, expected):
    reward = option(POLE, terminal=terminal).make()
    earned = paid(reward, [1.0, 0, 0.15, 0], [0.2, 0, 0.05, 0], terminated)
    assert earned == pytest.approx(expected, abs=1e-6)


def test_targets_are_averaged_and_progress_and_contact_count(option):
    reward, far = option(ROBOT).make(), {"distance": 6, "room": 1}
    # The potential goes from 1 + (0.5 + 0.5) / 2 to 1 + (0.75 + 1) / 2, or to nothing.
    assert paid(reward, far, {"distance": 4, "room": 3}) == pytest.approx(0.375 + 3 * 2)
    assert paid(reward, far, {"distance": 6, "room": 0}) == pytest.approx(-1.5 - 5)
    assert reward(Transition(far, 0, {"distance": 1, "room": 3}, 0, {}, False))["base"] == 0
    assert reward(Transition(far, 0, {"distance": 0, "room": 1}, 0, {}, True))["base"] == 1


def advantages(reward):
    """Exact values on the slippery lake: how far each action falls short of the best one."""
    outcomes = gymnasium.make("FrozenLake-v1").unwrapped.P
    earned, onward = np.zeros((16, 4)), np.zeros((16, 4, 16))
    for state, action in np.ndindex(16, 4):
        for chance, reached, native, ends in outcomes[state][action]:
            step = Transition(state, action, reached, native, {}, ends)
            earned[state, action] += chance * sum(reward(step).values())
            onward[state, action, reached] += chance * (not ends)
    q = np.zeros((16, 4))
    for _ in range(400):
        q = earned + 0.9 * onward @ q.max(axis=1)
    return q - q.max(axis=1, keepdims=True)


def test_shaping_keeps_the_best_policy_and_the_original_rule_does_not(option):
    true = advantages(lambda step: {"native": step.reward})
    invariant, original = (
        advantages(option(LAKE.read_text(), discount=0.9, terminal=terminal).make())
        for terminal in ("invariant", "original")
    )
    assert invariant == pytest.approx(true, abs=1e-9)
    assert true[np.arange(16), original.argmax(axis=1)].min() < -0.01


def test_variables_see_the_environment_the_action_and_the_signals(option):
    text = POLE.replace("state[0]", "env.unwrapped.state[0]") + (
        '  - {name: push, fn: "np.linalg.norm(action)", min: 0, max: 1}\n'
        "  - {name: won, fn: \"state['goal']\", min: 0, max: 1}\n"
    )
    reward, plain = option(text).make(), option(POLE).make()
    env = reward.follow(gymnasium.make("CartPole-v1"), ["goal"])
    for _ in range(2):
        for number, (step, _) in enumerate(play(env, lambda _: 1, 0)):
            assert reward(step) == pytest.approx(plain(step), abs=1e-6)
            assert [side.values["push"] for side in reward.latest] == [min(number, 1), 1]


@pytest.mark.parametrize(
    "saved",
    [
        POLE.replace("\n", "\r\n").encode("utf-8-sig"),
        POLE.encode("utf-8-sig"),
        "---\n" + POLE.replace("name:", "Name:").replace("ensure", "Ensure"),
        POLE.replace('abs "cart" <=', "abs \u201ccart\u201d \u2264").replace("2.4}", "'2.4'}"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(option, saved):
    step = [1.0, 0, 0.15, 0], [0.2, 0, 0.05, 0]
    assert paid(option(saved).make(), *step) == paid(option(POLE).make(), *step)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"track"', '"trak"', "line 2: trak is not a constant.\nDid you mean track?"),
        ('"tilt" <= 0', '"tlt" <= 0', "line 3: tlt is not a variable"),
        ("conquer", "conqer", "line 4: conqer is not an operator"),
        ("conquer", "ensure", "line 2: there is no target"),
        ('<= "upright"', "== 1", "line 5: .* is not a requirement"),
        ("name: upright", "name: track", "line 9: track is defined twice"),
        ("name: track", "name: discount", "line 7: the name discount is taken"),
        ("value: 2.4", "value: 2.4, value: 3", "line 7: value is given twice"),
        ("value: 2.4", "value: '2,4'", "line 7: 2,4 is not a number"),
        ("state[2]", "open(1)", "line 12: open.1. calls open"),
        ("min: -0.2", "min: 0.2", "line 12: tilt has no range"),
        (", min: -0.2", "", "line 12: min is missing"),
        ("constants:", "constant:", "line 6: constant is not a key here.\nDid you mean constants"),
        ("  - {name: cart", "\t- {name: cart", "line 11: this is not valid YAML"),
        ("0.1}", "[" * 5000, "line 9: it is nested over 20 deep"),
        ("min: -0.2, max: 0.2", "min: &a -0.2, max: *a", "line 12: aliases are not read"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_gives_the_file_and_line(option, old, new, message):
    with pytest.raises(BadInput, match=f"spec.yaml, {message}"):
        option(POLE.replace(old, new))


def test_a_spec_for_another_environment_is_refused_before_anything_runs(tmp_path, capsys):
    (tmp_path / "robot.yaml").write_text(ROBOT)
    folder = f"hydra.run.dir={tmp_path}/study"
    assert main(["rewards=hprs", f"rewards.spec={tmp_path}/robot.yaml", folder]) == 2
    assert "robot.yaml, line 4: state['distance'] asks for 'distance'" in capsys.readouterr().err
    assert not (tmp_path / "study").exists()


def test_constants_are_knobs_and_the_winner_is_written_back(tmp_path):
    shared = ["env=frozenlake", "rewards=hprs", "training.episodes=30", "training.eval_episodes=5"]
    replies = scripted(tmp_path, tune({"rewards.safe_column": 0.75}))
    summary = run(
        tmp_path / "study", *shared, f"rewards.spec={LAKE}", "rewards.goal_radius=1e-5",
        "rewards.knobs.goal_radius.low=1e-6", *replies, "budget.cycles=1", "gate.looks=[2]",
    )  # fmt: skip
    assert summary["cycles"][0]["variants"][0]["changed"] == ["rewards.safe_column"]
    written = (tmp_path / "study/best_rewards.yaml").read_text()
    assert written.splitlines()[:8] == LAKE.read_text().replace("0.5", "1.0e-05").splitlines()[:8]


def test_both_engines_agree_and_the_potential_is_discounted_as_the_agent_does(tmp_path):
    def tested(name, *more):
        shared = ["env=frozenlake", "rewards=hprs", f"rewards.spec={LAKE}", "proposer=none"]
        short = ["training.episodes=60", "training.eval_episodes=5", "agent.discount=0.8"]
        return run(tmp_path / name, *shared, *short, *more)["best"]["test"]

    compiled = tested("compiled", "engine=compiled")
    assert tested("generic", "engine=generic", "rewards.discount=0.8") == compiled
    assert tested("undiscounted", "rewards.discount=1") != compiled
