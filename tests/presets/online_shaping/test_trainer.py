import numpy as np
import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.trials import Trial
from llmrl.presets.online_shaping.preset import Span
from llmrl.trainers.checkpoints import read_checkpoint
from llmrl.trainers.learners import learner_for
from llmrl.trainers.trial import plan_trial, run_trial
from tests.support.segments import GRID, ROBOT, spec_of

torch = pytest.importorskip("torch")

SCRATCH = [*ROBOT, "warm_start.planner=null"]
POLE = [*ROBOT, "env=cartpole", "rewards=native", "tune=agent.learning_rate", "patch=null"]
AGENTS = {
    "q_learning": [*GRID, "agent.ucb=0.1"],
    "td3_bc": SCRATCH,
    "sac": [*ROBOT, "agent=sac", "agent.train_freq=16"],
    "dqn": [*POLE, "agent=dqn", "agent.exploration_fraction=1"],
    "ppo": [*POLE, "agent=ppo", "agent.n_steps=64", "agent.n_epochs=1"],
}
DERIVED = """
specs: [ensure "hit" <= 0, achieve exp "gap" <= "reach", encourage abs "speed" <= "calm"]
constants:
  - {name: margin, value: 0.5}
  - {name: reach, value: 2 * margin + 3}
  - {name: calm, value: 0.3}
  - {name: collision_penalty, value: 1}
variables:
  - {name: hit, fn: "state['collision']", min: 0, max: 1}
  - {name: collision, fn: hit, min: 0, max: 1}
  - {name: far, fn: "state['dist_to_goal']", min: 0, max: 15}
  - {name: gap, fn: "max(far - margin, 0)", min: 0, max: 900}
  - {name: speed, fn: "state['robot_v']", min: -1, max: 1}
"""


@pytest.fixture(autouse=True)
def threads_restored():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def train(spec, file, schedule, done=0, total=1, origin=None, seed=3):
    span = Span(tuple(schedule), done, total, origin, file)
    return run_trial(spec.setup, Trial(schedule[-1], seed, span=span))


def patched(spec, **values):
    changes = {name.replace("__", "."): value for name, value in values.items()}
    return Candidate({**spec.baseline.values, **changes})


def resumed(spec, candidate, file):
    with learner_for(plan_trial(spec.setup, Trial(candidate, 0))) as learner:
        learner.load(file)
        return learner.checkpoint()


def stored_rewards(checkpoint):
    return checkpoint.agent.get("past_rewards", checkpoint.agent.get("buffer.rewards."))


@pytest.mark.parametrize("agent", AGENTS)
def test_two_segments_through_a_file_equal_two_in_one_trial(agent, tmp_path):
    spec, files = spec_of(*AGENTS[agent]), [tmp_path / f"{name}.npz" for name in "abcd"]
    once = [spec.baseline]
    whole = train(spec, files[0], once * 2, total=2)
    train(spec, files[1], once, total=2)
    second = train(spec, files[2], once, done=1, total=2, origin=files[1])
    train(spec, files[3], once, done=1, total=2)
    joined, _, split, unrestored = map(read_checkpoint, files)
    assert joined.agent.keys() == split.agent.keys()
    assert all(np.array_equal(joined.agent[name], split.agent[name]) for name in split.agent)
    assert not all(np.array_equal(joined.agent[n], unrestored.agent[n]) for n in split.agent)
    assert whole.metrics["score"] == second.metrics["score"]


@pytest.mark.parametrize("agent", ["td3_bc", "sac", "dqn"])
def test_a_checkpoint_holds_the_buffer_and_the_optimisers(agent, tmp_path):
    spec = spec_of(*AGENTS[agent])
    train(spec, tmp_path / "a.npz", [spec.baseline] * 2, total=4)
    with learner_for(plan_trial(spec.setup, Trial(spec.baseline, 0))) as learner:
        learner.load(tmp_path / "a.npz")
    model = learner.model
    assert model.replay_buffer.size() == model.num_timesteps == 320
    optimisers = [part for name, part in model.get_parameters().items() if "optimizer" in name]
    assert optimisers and all(part["state"] for part in optimisers)
    if agent == "sac":
        assert model.log_ent_coef.item() != 0
    if agent == "dqn":  # half of the way through all four segments
        assert model.exploration_rate == pytest.approx(0.525)


@pytest.mark.parametrize(
    ("overrides", "changes"),
    [
        ([], {"delta_dist_weight": 1.4, "laser_safe": 0.9, "approach_dist": 2.8}),
        (["rewards.terminal=original", "agent.kwargs.buffer_size=70"], {"delta_dist_weight": 3.0}),
        (["rewards.spec={file}", "patch=null"], {"margin": 1.9, "calm": 0.1}),
    ],
    ids=["warehouse", "wrapped-buffer", "derived-variables"],
)
def test_stored_steps_earn_what_they_would_have_under_the_patch(overrides, changes, tmp_path):
    (tmp_path / "spec.yaml").write_text(DERIVED)
    overrides = [o.format(file=tmp_path / "spec.yaml") for o in overrides]
    # It acts at random throughout, so both rewards see the same steps.
    spec = spec_of(
        *SCRATCH,
        "agent.learning_starts=5000",
        "env.step_limit=200",
        "training.steps=800",
        *overrides,
    )
    new = patched(spec, **{f"rewards__{name}": value for name, value in changes.items()})
    train(spec, tmp_path / "old.npz", [spec.baseline])
    train(spec, tmp_path / "new.npz", [new])
    before, lived = (stored_rewards(read_checkpoint(tmp_path / f"{n}.npz")) for n in ("old", "new"))
    relabeled = stored_rewards(resumed(spec, new, tmp_path / "old.npz"))
    np.testing.assert_allclose(relabeled, lived, atol=1e-6)
    assert not np.allclose(before, lived, atol=1e-4)


def test_stored_numbers_follow_their_definition_and_not_their_name(tmp_path):
    def spec_with(old="", new=""):
        (tmp_path / "spec.yaml").write_text(DERIVED.replace(old, new))
        return spec_of(*SCRATCH, f"rewards.spec={tmp_path}/spec.yaml", "patch=null")

    spec, file = spec_with(), tmp_path / "a.npz"
    train(spec, file, [spec.baseline])
    renamed, redefined = spec_with("speed", "pace"), spec_with("robot_v", "robot_omega")
    relabeled = stored_rewards(resumed(renamed, renamed.baseline, file))
    np.testing.assert_allclose(relabeled, stored_rewards(read_checkpoint(file)), atol=1e-6)
    with pytest.raises(BadInput, match="lack speed, as the spec now defines it"):
        resumed(redefined, redefined.baseline, file)


def test_a_table_s_replay_is_paid_again_after_it_has_wrapped(tmp_path):
    spec = spec_of(*GRID, "agent.replay=1", "training.steps=5500", "rewards.sense=0")
    train(spec, tmp_path / "old.npz", [spec.baseline] * 2)
    doubled = {
        f"rewards__{n}": 2 * spec.baseline.values[f"rewards.{n}"] for n in ("goal", "trap", "move")
    }
    before = stored_rewards(read_checkpoint(tmp_path / "old.npz"))
    after = stored_rewards(resumed(spec, patched(spec, **doubled), tmp_path / "old.npz"))
    assert len(set(before)) > 2
    np.testing.assert_allclose(after, 2 * before)


def test_techniques_can_be_switched_between_segments(tmp_path):
    spec = spec_of(*GRID)
    schedule = [spec.baseline, patched(spec, agent__replay=0, agent__double_q=True), spec.baseline]
    train(spec, tmp_path / "a.npz", schedule)
    checkpoint = read_checkpoint(tmp_path / "a.npz")
    assert checkpoint.agent["stored"][0] == len(checkpoint.ledger["reward"]) == 600


def test_monitor_rows_add_up_to_the_stored_steps(tmp_path):
    spec = spec_of(*GRID)
    episodes = train(spec, tmp_path / "a.npz", [spec.baseline]).episodes
    checkpoint, steps = read_checkpoint(tmp_path / "a.npz"), sum(e.length for e in episodes)
    assert sum(e.reward for e in episodes) == pytest.approx(
        stored_rewards(checkpoint)[:steps].sum()
    )
    assert sum(e.success for e in episodes) == checkpoint.ledger["signal.goal"].sum() > 0


def test_a_newer_or_damaged_checkpoint_is_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", format=99, kind="QLearning")
    np.savez(tmp_path / "pickled.npz", format=1, kind="QLearning", **{"agent/x": np.array([{}])})
    (tmp_path / "cut.npz").write_bytes((tmp_path / "newer.npz").read_bytes()[:-30])
    for name, message in (
        ("newer", "Upgrade"),
        ("pickled", "cannot be read"),
        ("cut", "cannot be read"),
    ):
        with pytest.raises(BadInput, match=message):
            read_checkpoint(tmp_path / f"{name}.npz")
