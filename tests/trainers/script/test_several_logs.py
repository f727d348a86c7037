import csv
import math
import random
from statistics import fmean

import pytest

from llmrl.core.errors import TrialError
from llmrl.trainers.script.results import curve_so_far
from tests.support.logs import events, leave, lines, monitor, read, script_of

MEAN = "rollout/ep_rew_mean"


def test_parallel_monitors_are_merged_as_their_episodes_ended(tmp_path):
    head = "#{}\nr,l,t,is_success\n"
    leave(tmp_path, {"0.monitor.csv": head + "1,10,0,False\n4,50,0,True\n"})
    leave(tmp_path, {"1.monitor.csv": head + "2,20,0,False\n3,20,0,True\n"})
    found = read(tmp_path, "monitor", metrics={"won": "success"}, last=3)
    assert (found.metrics, found.env_steps) == ({"score": 3, "won": 2 / 3}, 100)


@pytest.mark.parametrize("first", range(4))
def test_copies_with_no_episode_yet_have_taken_their_steps_too(tmp_path, first):
    files = {f"{n}.monitor.csv": monitor(n / 100, [1, 2] * (n == first)) for n in range(4)}
    leave(tmp_path, files)
    assert curve_so_far(script_of("monitor"), tmp_path) == [(40, 1), (80, 2)]


@pytest.mark.parametrize(
    "names", [("b/monitor.csv", "a/monitor.csv"), ("9.monitor.csv", "10.monitor.csv")]
)
def test_monitors_of_phases_go_in_time_order(tmp_path, names):
    leave(tmp_path, {names[0]: monitor(0, [1] * 300), names[1]: monitor(400, [5] * 100)})
    found = read(tmp_path, "monitor", steps=1000)
    assert (found.metrics["score"], found.env_steps) == (5, 4000)


@pytest.mark.parametrize(
    ("first", "second", "start"),
    [
        ("train/monitor.csv", "eval/monitor.csv", 0.5),
        ("train.monitor.csv", "test.monitor.csv", 50),
        ("red.monitor.csv", "blue.monitor.csv", 0.5),
    ],
)
def test_monitors_that_are_not_copies_or_phases_are_named(tmp_path, first, second, start):
    leave(tmp_path, {first: monitor(0, [1, 1, 1]), second: monitor(start, [5, 5, 5])})
    with pytest.raises(TrialError, match=f"{second}, {first}"):
        read(tmp_path, "monitor")
    assert read(tmp_path, second).metrics["score"] == 5


def test_an_evaluation_below_the_trainings_monitor_is_left(tmp_path):
    leave(tmp_path, {"monitor.csv": monitor(0, [1, 1]), "eval/monitor.csv": monitor(0, [5, 5])})
    assert read(tmp_path, "monitor").source == "score in monitor.csv: the mean of all 2 episodes"


def test_runs_that_restart_their_steps_go_in_time_order(tmp_path):
    for call in range(1, 12):
        steps = (50, 100, 150) if call == 1 else (50, 100)
        events(tmp_path / f"tb/PPO_{call}", 10 * call, [(MEAN, step, call) for step in steps])
    for results in ("tensorboard", "tb"):
        found = read(tmp_path, results, MEAN)
        assert (found.metrics["score"], found.env_steps) == (11, 1150)
    curve = curve_so_far(script_of("tb", MEAN), tmp_path)
    assert [step for step, _ in curve] == [*range(50, 1151, 50)]


def test_steps_that_restart_within_a_file_go_on_counting(tmp_path):
    events(tmp_path, 0, [(MEAN, 10, 1), (MEAN, 20, 2), (MEAN, 10, 3)])
    assert read(tmp_path, "tensorboard", MEAN).metrics["score"] == 3
    assert curve_so_far(script_of("tensorboard", f"-{MEAN}"), tmp_path) == [
        (10, -1),
        (20, -2),
        (30, -3),
    ]


@pytest.mark.parametrize(("other", "start"), [("eval", 50), ("again", 1)])
def test_events_with_one_tag_from_two_sources_are_named(tmp_path, other, start):
    events(tmp_path / "train", 0, [("reward", step, 1) for step in range(5)])
    events(tmp_path / other, start, [("reward", step, 2) for step in range(5)])
    with pytest.raises(TrialError, match=f"{other}.*, train"):
        read(tmp_path, "tensorboard", "reward")
    assert read(tmp_path, other, "reward").metrics["score"] == 2


def test_episodic_returns_are_averaged(tmp_path):
    events(tmp_path, 0, [("charts/episodic_return", 10 * n, n) for n in range(150)])
    assert read(tmp_path, "tensorboard", "charts/episodic_return").metrics["score"] == 99.5


def training(scored, tag=MEAN, first=False):
    """A loss at each of 100 steps, and the step itself as the score at those that are `scored`."""
    for step in range(1, 101):
        pair = [("train/loss", step, 1), *[(tag, step, step)] * (step in scored)]
        yield from reversed(pair) if first else pair


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("tag", "scored"),
    [
        (MEAN, range(1, 100)),
        (MEAN, [3, 7, 15, 21, 30]),
        (MEAN, [1]),
        ("eval/mean_reward", range(10, 100, 10)),
        ("charts/episodic_return", [3, 7, 15, 21, 30]),
    ],
)
def test_a_tag_that_stops_before_the_run_does_is_no_final_score(tmp_path, tag, scored, first):
    events(tmp_path, 0, training(scored, tag, first))
    with pytest.raises(TrialError, match=f"stops at step {scored[-1]}, while train/loss"):
        read(tmp_path, "tensorboard", tag)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("tag", "scored"),
    [
        (MEAN, range(1, 101)),
        (MEAN, [20, 42, 70]),
        (MEAN, [100]),
        ("eval/mean_reward", range(1, 101, 10)),
        ("eval/mean_reward", range(30, 101, 30)),
        ("charts/episodic_return", range(1, 70)),
    ],
)
def test_a_tag_that_was_not_due_again_is_final(tmp_path, tag, scored, first):
    closing = [("eval/episodic_return", episode, 0) for episode in range(500)]
    events(tmp_path, 0, [*training(scored, tag, first), *closing])
    assert read(tmp_path, "tensorboard", tag, last=1).metrics["score"] == scored[-1]


def test_an_evaluations_own_file_must_last_as_long_as_the_trainings(tmp_path):
    events(tmp_path / "train", 0, [("loss", step, 1) for step in range(50)])
    events(tmp_path / "eval", 0.5, [("score", step, step) for step in range(5)])
    with pytest.raises(TrialError, match="stops at step 4, while loss goes on to step 49"):
        read(tmp_path, "tensorboard")
    events(tmp_path / "eval", 0.5, [("score", step, step) for step in range(50)])
    assert read(tmp_path, "tensorboard").metrics["score"] == 49


def test_events_that_end_in_nan_or_are_cut_short_fail(tmp_path):
    path = events(tmp_path, 0, [(MEAN, 1, 1), (MEAN, 2, math.nan)])
    with pytest.raises(TrialError, match="NaN"):
        read(tmp_path, "tensorboard", MEAN)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(TrialError, match="cut short"):
        read(tmp_path, "tensorboard", MEAN)


def test_every_log_of_a_real_training_is_read(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import configure

    env = make_vec_env("CartPole-v1", 2, seed=0, monitor_dir=str(tmp_path / "train"))
    model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0)
    model.set_logger(configure(str(tmp_path), ["csv", "json", "tensorboard"]))
    evaluation = EvalCallback(make_vec_env("CartPole-v1", seed=1), eval_freq=100, verbose=0)
    model.learn(450, evaluation)
    model.logger.dump(model.num_timesteps)
    model.logger.close()
    episodes = fmean(episode["r"] for episode in model.ep_info_buffer)
    assert read(tmp_path, "monitor").metrics["score"] == pytest.approx(episodes)
    with (tmp_path / "progress.csv").open() as file:
        assert not [*csv.DictReader(file)][-1][MEAN]
    for results in ("progress.csv", "progress.json", "tensorboard"):
        for name, final in ((MEAN, episodes), ("eval/mean_reward", evaluation.last_mean_reward)):
            found = read(tmp_path, results, name, steps=450)
            assert (found.metrics["score"], found.env_steps) == (pytest.approx(final), 512)


@pytest.mark.parametrize("results", ["stdout", "r.jsonl", "r.csv", "monitor", "tensorboard"])
def test_a_log_cut_anywhere_gives_the_curve_so_far(tmp_path, results):
    rng, script = random.Random(0), script_of(results)
    assert curve_so_far(script, tmp_path) == []
    points = [(10 * n, rng.randint(-9999, 9999) / 4) for n in range(1, 6)]
    printed = lines(*({"step": step, "score": score} for step, score in points))
    files = {"stdout.txt": printed, "r.jsonl": printed}
    files["r.csv"] = "step,score\n" + "".join(f"{step},{score}\n" for step, score in points)
    files["monitor.csv"] = monitor(0, [score for _, score in points])
    leave(tmp_path, files)
    events(tmp_path, 0, [("score", *point) for point in points])
    (path,) = tmp_path.glob("events*" if results == "tensorboard" else f"{results}*")
    whole, lengths = path.read_bytes(), []
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        curve = curve_so_far(script, tmp_path)
        assert curve == points[: len(curve)], size
        lengths.append(len(curve))
    assert lengths == sorted(lengths) and set(lengths) == set(range(6))
