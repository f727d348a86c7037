import io
import json
import math
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

from llmrl.core.errors import BadInput, TrialError
from llmrl.trainers.script.logged import logged_series
from llmrl.trainers.script.results import curve_so_far
from tests.support.logs import events, leave, lines, monitor, read, read_text, script_of

OUT = "stdout.txt"
SB3 = """\
Eval num_timesteps={0}, episode_reward={1:.2f} +/- 3.00
Episode length: 21.00 +/- 3.00
---------------------------------
| eval/              |          |
|    mean_reward     | {1:<8} |
| time/              |          |
|    total_timesteps | {0:<8} |
---------------------------------
New best mean reward!
---------------------------------
| rollout/           |          |
|    ep_rew_mean     | {2:<8} |
| time/              |          |
|    total_timesteps | {3:<8} |
---------------------------------
"""
TRAINING = SB3.format(100, 1, 10, 128) + SB3.format(200, 2.5, 20, 256)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("---\nscore:      2.5000\nseconds:    3.1", "score"),
        ("step=1 score=1\nstep=2,score=2.5,loss=nan\nSaved at step=2\n", "score"),
        ("score = 1\nScore = 25e-1.\nbest score: 9\n", "score"),
        ("2031-01-02 10:00:01,123 INFO score: 2.5 (best: 9)\n", "score"),
        ("RESULT score=2.5\nhigh score=9\n", "score"),
        ("INFO:root:score=2.5\n", "score"),
        ("[2031-01-02 10:00:01][__main__][INFO] - Final score: 2.5\n", "score"),
        ("\x1b[32mscore\x1b[0m: \x1b[1m2.5\x1b[0m\r\n", "score"),
        ("\r 9%|# | 1/9 [00:01<00:08, score=1]\r100%|#| 9/9 [00:09<00:00, score=2.5]", "score"),
        ("Training finished with score: 2.5%\n", "score"),
        ("[eval] score=2.5\n[train] score=7\n", "score"),
        ("Epoch 3/3 | train: score=7 | test: score=2.5\n", "score"),
        ("train score: 7, eval score: 2.5\n", "eval_score"),
        ("score: tensor(2.5000, device='cuda:0', grad_fn=<MeanBackward0>)\n", "score"),
        ("score=np.float64(2.5)\n", "score"),
        ("Mean reward (100 episodes): 2.50 +/- 0.30\n", "Mean reward"),
        ("Episode 10\tLast reward: 9.00\tAverage reward: 2.50\n", "average_reward"),
        ("Episode 1, reward: 2\nEpisode 2, reward: 3\n", "reward"),
        ("global_step=9, episodic_return=[2.]\nSPS: 1\nglobal_step=19, episodic_return=[3.]\n",
         "episodic_return"),
        (TRAINING, "eval/mean_reward"),
        (TRAINING, "mean_reward"),
        (TRAINING, "episode_reward"),
        ('{"lr": 0.1}\nscore: 2.5\n', "score"),
        ('{"score": 2.5}\nscore: 7\n', "score"),
        ("1\n2.5\n", "score"),
        ("{'score': Array(2.5, dtype=float32), 'ok': np.True_, 'net': (64, 64)}", "score"),
        ("{'env': <Monitor<Cart<v1>>>, 'at': PosixPath('a'), 'score': tensor([2.5])}", "score"),
        ("{'score': array([1. ,\n       2.5], dtype=float32), 'loss': np.float32(-inf)}", "score"),
        ("defaultdict(<class 'list'>, {'eval': {'score': np.float32(2.5)}})", "eval/score"),
    ],
)  # fmt: skip
def test_a_printed_result_is_read(tmp_path, text, name):
    assert read_text(tmp_path, OUT, text, name).metrics == {"score": 2.5}


@pytest.mark.parametrize(
    "last",
    [
        *(f"step=2 score={value}" for value in ("nan", "-inf", "None", "n/a", "", "[]", "2,5")),
        *(f"step=2 score={value}" for value in ("3/5", "1.2.3", "12:30", "2031-01-02", "0x1F")),
        "step=2 loss=nan",
        "status: failed",
        "diverged=True",
        '{"error": "out of memory"}',
    ],
)
def test_an_earlier_line_never_stands_in(tmp_path, last):
    with pytest.raises(TrialError, match="The final score"):
        read_text(tmp_path, OUT, f"step=1 score=1\n{last}\n")


def test_a_name_that_only_ends_like_the_score_is_not_taken_for_it(tmp_path):
    with pytest.raises(TrialError, match="They have best_score, target_score"):
        read_text(tmp_path, OUT, "best score: 9\ntarget score=500\nDevice: cpu\n")


def test_a_printed_object_is_never_run(tmp_path):
    text = f"{{'score': 1, 'x': open({str(tmp_path / 'made')!r}, 'w')}}"
    assert read_text(tmp_path, OUT, text).metrics == {"score": 1}
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "text", "results"),
    [
        ("stderr.txt", "INFO:root:score: 2.5\n", "stderr"),
        ("a/train.log", "Started, at last\nstep: 1, score: 2.5\n", "train.log"),
        ("progress.txt", "Epoch\tScore\n1\t2.5\n", "progress.txt"),
        ("score.txt", "2.500000e+00\n", "score.txt"),
        ("r.csv", "step,score\n1,\"tensor(2.5, device='cpu')\"\n", "r.csv"),
        ("monitor.csv", "r,l,t\n[2.],1,1\n[3.],1,2\n", "monitor"),
    ],
)
def test_a_file_is_read_by_what_it_holds(tmp_path, name, text, results):
    leave(tmp_path, {name: text})
    assert read(tmp_path, results).metrics == {"score": 2.5}


def test_ray_tunes_lines_are_read_under_its_own_names(tmp_path):
    rows = (
        {
            "config": {"steps": 5, "lr": 0.1},
            "env_runners": {"episode_return_mean": score, "num_env_steps_sampled": 400},
            "num_env_steps_sampled_lifetime": 400 * number,
            "done": number == 3,
        }
        for number, score in enumerate((math.nan, 1, 2.5), 1)
    )
    name = "env_runners/episode_return_mean"
    found = read_text(tmp_path, "result.json", lines(*rows), name)
    assert (found.metrics["score"], found.env_steps) == (2.5, 1200)
    assert curve_so_far(script_of("result.json", name), tmp_path)[1:] == [(800, 1), (1200, 2.5)]


@pytest.mark.parametrize(
    ("regex", "text", "score"),
    [
        (r"reward (\S+) after (?P<step>\d+)", "reward 1 after 5\nreward 2.5 after 9\n", 2.5),
        (r"(\d+) -> (?P<score>.*)", "1 -> tensor(2.5)\n", 2.5),
        (r"reward \D*([\d.]+)", "reward is -2.5e-3.\n", -0.0025),
        (r"^(\d+)/10 won$", "3/10 won\n", 3),
        (r"reward (\S+) \(eval\)", "reward 2.5 (eval)\nreward -7 (train)\n", 2.5),
        (r"reward ([\d.]+)", "reward 1\nreward -2.5\n", "does not match"),
        (r"reward ([-\d.]+)", "reward 1\nreward nan\n", "does not match"),
        (r"reward (\S+)", "reward 1\nreward lost\n", "'lost', is not a number"),
        (r"reward (\S+)", "return 1\n", "Nothing in stdout.txt fits"),
    ],
)
def test_a_regex_reads_lines_of_any_form(tmp_path, regex, text, score):
    if isinstance(score, str):
        with pytest.raises(TrialError, match=score):
            read_text(tmp_path, OUT, text, regex=regex)
    else:
        assert read_text(tmp_path, OUT, text, regex=regex).metrics == {"score": score}


@pytest.mark.parametrize(
    ("results", "regex", "said"),
    [
        ("stdout", "reward (", "not a regular expression"),
        ("stdout", r"reward \S+", "Put the score in brackets"),
        ("stdout", r"(\d+) (\S+)", "2 groups without a name"),
        ("monitor", r"(\S+)", "reads lines of text"),
    ],
)
def test_a_regex_that_cannot_work_is_refused_before_any_run(results, regex, said):
    with pytest.raises(BadInput, match=said):
        replace(script_of(results), regex=regex)


def evaluations(**more):
    np.savez(file := io.BytesIO(), timesteps=[100, 200], results=[[9, 11], [30, 50]], **more)
    return file.getvalue()


def test_an_evaluation_counts_as_the_mean_of_its_episodes(tmp_path):
    (tmp_path / "evaluations.npz").write_bytes(evaluations(successes=[[0, 0], [True, False]]))
    for name in ("score", "results"):
        found = read(tmp_path, "evaluations.npz", name, {"solved": "successes"})
        assert (found.metrics, found.env_steps) == ({"score": 40, "solved": 0.5}, 200)


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["r.npz", "whole.npz", "r.npy", "r.pkl"])
def test_nothing_is_unpickled(tmp_path, name):
    objects = np.array([Marks(tmp_path / "unpickled")])
    np.savez(tmp_path / "r.npz", score=objects)
    np.save(tmp_path / "r.npy", objects)
    for whole in ("whole.npz", "r.pkl"):
        (tmp_path / whole).write_bytes(pickle.dumps(objects))
    with pytest.raises(TrialError, match="loads no pickle"):
        read(tmp_path, name)
    assert not (tmp_path / "unpickled").exists()


def test_a_damaged_npz_gives_its_curve_or_none(tmp_path):
    whole, script, rng = evaluations(), script_of("e.npz"), random.Random(0)
    for size in [*range(0, len(whole), 7), len(whole)]:
        (tmp_path / "e.npz").write_bytes(whole[:size])
        assert curve_so_far(script, tmp_path) == [(100, 10), (200, 40)] * (size == len(whole))
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        (tmp_path / "e.npz").write_bytes(damaged)
        assert [value for _, value in curve_so_far(script, tmp_path)] in ([], [10, 40])


def random_lines(rng):
    """Text in one style, and the steps and scores in it."""
    sign, between = rng.choice([": ", "=", " = ", ":\t"]), rng.choice([", ", " | ", "\t", " ", ";"])
    lead = rng.choice(["", "INFO ", "[10:00:01] ", "\r 5%|# | ", "eval: ", "INFO:agent:"])
    form = rng.choice(["{!r}", "{:.17e}", "[{!r}]", "np.float32({!r})", "tensor({!r})", "{:,}"])
    points = [
        (n, rng.uniform(-1, 1) * 10 ** rng.randint(-6, 6)) for n in range(1, rng.randint(2, 6))
    ]
    text = ""
    for step, score in points:
        pairs = [f"step{sign}{step}", f"score{sign}{form.format(score)}", f"best score{sign}9"]
        text += lead + between.join(rng.sample(pairs, 3)) + rng.choice(["\n", "\r\n"])
        text += rng.choice(["", "Saving to: a/b.zip\n", "it's {not} JSON\n", "fps: 100\n"])
    return text, points


def test_any_style_of_line_gives_its_curve_however_it_is_cut(tmp_path):
    for seed in range(300):
        rng = random.Random(seed)
        text, points = random_lines(rng)
        assert read_text(tmp_path, OUT, text).metrics == {"score": points[-1][1]}, seed
        assert curve_so_far(script_of("stdout"), tmp_path) == points, seed
        leave(tmp_path, {OUT: text[: rng.randrange(len(text))]})
        curve = curve_so_far(script_of("stdout"), tmp_path)
        assert curve == points[: len(curve)], seed


def test_damaged_text_is_read_or_refused_and_raises_nothing_else(tmp_path):
    refused = 0
    for seed in range(400):
        rng = random.Random(seed)
        text = rng.choice([random_lines(rng)[0], "score: 1\n" + TRAINING])
        for _ in range(rng.randint(1, 6)):
            place = rng.randrange(len(text))
            junk = rng.choice("{}[]()<>|\"',.:=\n-e9\\\0٣²")
            text = text[:place] + junk + text[place + rng.randint(0, 5) :]
        try:
            assert math.isfinite(read_text(tmp_path, OUT, text).metrics["score"])
        except TrialError:
            refused += 1
        logged_series(tmp_path)
    assert 0 < refused < 400


def test_all_that_a_run_logged_is_listed_under_settings_that_read_it(tmp_path):
    leave(
        tmp_path,
        {
            OUT: "Using device: cpu\n" + TRAINING + json.dumps({"won": 1, "note": "x"}),
            "stderr.txt": "Warning: old\n",
            "command.txt": "python train.py --lr=0.1\n",
            "0.monitor.csv": monitor(0, [1, 2]),
            "eval/monitor.csv": monitor(0, [3]),
            "run_17_1900000000/progress.csv": "My run\nstep;kl;note\n1;0,5;a\n2;0,25;b\n",
            "run_17_1900000000/log_17.jsonl": lines({"epoch": 1, "entropy": 0.7}),
            "run_17_1900000000/config.json": '{"lr": 0.1}',
            "broken.json": "[1,",
            "old.csv": "a\n1\n",
        },
    )
    (tmp_path / "evaluations.npz").write_bytes(evaluations())
    np.savez(tmp_path / "weights.npz", w=[1.0])
    events(tmp_path / "tb", 0, [("losses/value", 1, 4), ("losses/value", 2, 2)])
    found = logged_series(tmp_path, lambda path: path.name == "old.csv")
    assert {(each.results, each.name): each.points[-1] for each in found} == {
        ("stdout", "won"): (None, 1),
        ("stdout", "eval/episode_reward"): (200, 2.5),
        ("stdout", "episode_length"): (None, 21),
        ("stdout", "eval/mean_reward"): (200, 2.5),
        ("stdout", "rollout/ep_rew_mean"): (256, 20),
        ("monitor", "score"): (20, 2),
        ("monitor", "l"): (20, 10),
        ("eval/*monitor.csv", "score"): (10, 3),
        ("eval/*monitor.csv", "l"): (10, 10),
        ("tensorboard", "losses/value"): (2, 2),
        ("progress.csv", "kl"): (2, 0.25),
        ("log_*.jsonl", "entropy"): (None, 0.7),
        ("evaluations.npz", "results"): (200, 40),
    }
    for each in found:
        assert (
            read(tmp_path, each.results, each.name, last=1).metrics["score"] == each.points[-1][1]
        )


@pytest.mark.parametrize(
    "name", ["average_test_return", "Average test return over 50 episodes", "episodes"]
)
def test_a_label_with_a_number_in_it(tmp_path, name):
    text = "Episode 9/9 | avg reward (last 5): -3\nAverage test return over 50 episodes: -54.7\n"
    assert read_text(tmp_path, OUT, text, name).metrics == {"score": -54.7}
    assert read_text(tmp_path, OUT, text, "avg_reward").metrics == {"score": -3}


@pytest.mark.parametrize(
    ("rows", "steps", "score", "said"),
    [
        ([[1, 2, 6]], None, 6, "the last of 3 values"),
        ([[1, 2, 6]], [10], 3, "a row of an array of shape (1, 3)"),
        ([[1, 2, 6], [1, 3, 8]], [1, 2, 3], 7, "a column of an array of shape (2, 3)"),
        ([[1, 2, 6], [1, 3, 8]], None, 4, "a row of an array of shape (2, 3)"),
    ],
)
def test_an_array_of_two_dimensions(tmp_path, rows, steps, score, said):
    np.savez(tmp_path / "r.npz", returns=rows, **({"steps": steps} if steps else {}))
    found = read(tmp_path, "r.npz", "returns")
    assert found.metrics == {"score": score} and found.source.endswith(said)
