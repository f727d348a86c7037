import csv
import io
import json
import math
import random

import pytest

from llmrl.core.errors import TrialError
from llmrl.trainers.script.results import score_rule
from tests.support.logs import leave, lines, read, read_text, script_of

OUT, FIRST = "stdout.txt", '{"epoch": 1, "score": 1}\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (OUT, FIRST + '{\n  "epoch": 2,\n  "score": 2.5\n}\n'),
        (OUT, FIRST + '\r100%|###| {"epoch": 2, "score": 2.5} in 3 s\r\nDone.'),
        (OUT, FIRST + "{'epoch': 2, 'score': np.float32(2.5), 'ok': True}\n"),
        (OUT, FIRST + '{"epoch": 2, "score": "2.5", "loss": nan}\n'),
        (OUT, '{"score": 9}\n50%\r{"score": [1, 2.5]}\r\n{oops\nDone.'),
        (OUT, FIRST + '{"epoch": 2, "score": 2.5}\n{"saved": "model.zip"}\n'),
        (OUT, FIRST + '{"epoch": 2, "score": 2.5}\n{"epoch": 3, "status": "done"}\n'),
        (OUT, '{"epoch": 1, "score": NaN}\n{"epoch": 2, "score": 2.5}'),
        ("r.json", '\ufeff{"score": [1, 2.5], "note": "x"}'),
        ("r.json", '[{"score": 1}, {"score": 2.5}]'),
        ("a/r.jsonl", '{"score": 1}\n\n{"loss": 3}\n{"score": 2.5}\n{"loss": 3}\n'),
        (
            "r.jsonl",
            lines({"step": 1, "loss": 1}, {"step": 1, "score": 2.5}, {"step": 2, "loss": None}),
        ),
        ("r.jsonl", lines({"split": "eval", "score": 2.5}, {"split": "train", "score": 7})),
        ("r.csv", "loss,score\nnan,1\n3,\n4\n5,25e-1\n\n"),
        ("r.csv", '\ufeffMy "run\r\nStep;Score\r\n\r\n1;1\r\n2;2,5\r\n;\r\n'),
        ("r.csv", 'epoch,note,score\n1,ok,1\n2,"lr cut\nrestarted",2.5\n'),
        ("r.csv", 'epoch,score,note\n1,1,"stray\n2,2.5,ok\n'),
        ("r.csv", "epoch,loss,score\n1,1,\n2,1,1\n3,1,\n4,1,2.5\n5,1,\n"),
    ],
)
def test_the_final_score_is_read(tmp_path, name, text):
    assert read_text(tmp_path, name, text).metrics == {"score": 2.5}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            (name, FIRST + last)
            for name in (OUT, "r.jsonl")
            for last in (
                '{"epoch": 2, "score": nan}',
                '{"epoch": 2, "score": -inf}',
                '{"epoch": 2, "score": 1e200}',
                '{"epoch": 2, "score": null}',
                "{'epoch': 2, 'score': None}",
                '{"epoch": 2, "score": "n/a"}',
                '{"epoch": 2, "score": []}',
                '{"epoch": 2, "score": {}}',
                '{"epoch": 2, "score": {"mean": 3}}',
                '{"epoch": 2, "score": [3, null]}',
                '{"epoch": 2, "score": }',
                '{"epoch": 2, "score": 1,5}',
                '{"epoch": 2, "sco',
                '{"epoch": 2}',
                '{"epoch": 2, "Score": 3}',
                '{"epoch": 2, "note": "skipped"}',
                '{"error": "out of memory"}',
                '{"score": 2, "score": 3}',
            )
        ),
        ("r.json", '{"score": [1, null]}'),
        ("r.csv", "epoch,score\n1,1\n2,\n"),
        ("r.csv", "epoch,score\n1,1\n2,None\n"),
        ("r.csv", "epoch,score\n1,1\n2,NaN\n"),
        ("r.csv", "epoch,score,loss\n1,1,1\n2,3"),
        ("r.csv", "score,loss,lr\n1,1,0.1\n,,0.1\n"),
        ("r.csv", "score,loss\n1,1\n,\n"),
        ("r.csv", 'score\n1\n""\n'),
        ("r.csv", "epoch,loss,score\n1,1,\n2,1,1\n3,1,\n4,1,2\n5,1,\n6,1,\n"),
        ("r.csv", "step,eval/length,score,loss\n1,9,1,\n2,,,3\n3,9,,\n4,,,3\n"),
    ],
)
def test_an_earlier_score_never_stands_in(tmp_path, name, text):
    with pytest.raises(TrialError, match="The final score"):
        read_text(tmp_path, name, text)


@pytest.mark.parametrize(
    ("files", "results", "said"),
    [
        ({OUT: "reward 3"}, "stdout", "no result such as.*agent.regex"),
        ({OUT: '{"reward": 3}'}, "stdout", "no score. They have reward"),
        ({"other.json": "{}"}, "r.json", "which holds other.json"),
        ({"a.json": "{}", "b.json": "{}"}, "*.json", "several files: a.json, b.json"),
        ({"r.json": "[" * 50 + "]" * 50}, "r.json", "nested over 20"),
        ({"r.csv": "a,b\n1,2\n"}, "r.csv", "It has a, b"),
        ({"r.csv": "score,score\n1,2\n"}, "r.csv", "two columns"),
    ],
)
def test_results_that_cannot_be_read_say_what_is_there(tmp_path, files, results, said):
    leave(tmp_path, files)
    with pytest.raises(TrialError, match=said):
        read(tmp_path, results)


def test_nested_names_are_joined_by_dots(tmp_path):
    text = json.dumps({"test": {"loss": 2, "won": True}})
    found = read_text(tmp_path, "r.json", text, "-test.loss", {"won": "test.won"})
    assert found.metrics == {"score": -2, "won": 1}


@pytest.mark.parametrize(
    ("name", "counter", "last", "score", "planned", "taken"),
    [
        ("episode_reward", "step", None, 99.5, "last 100 values", "last 100 of 150 episodes"),
        ("return", "episode", None, 99.5, "if each is one episode's", "last 100 of 150 episodes"),
        ("return", "epoch", None, 149, "its last value", "the last of 150 values"),
        ("mean_return", "episode", None, 149, "its last value", "the last of 150 values"),
        ("eval/episode_reward", "step", None, 149, "its last value", "the last of 150 values"),
        ("episode_reward", "step", 3, 148, "last 3 values", "last 3 of 150 episodes"),
    ],
)
def test_single_episodes_are_averaged(tmp_path, name, counter, last, score, planned, taken):
    text = lines(*({counter: n, name: n} for n in range(150)))
    found = read_text(tmp_path, "r.jsonl", text, name, last=last)
    assert found.metrics["score"] == score
    assert found.source.startswith(f"{name} in r.jsonl") and found.source.endswith(taken)
    assert planned in score_rule(script_of("r.jsonl", name, last=last))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (OUT, '{"score": 1, "kl": 1}\n{"score": 2, "kl": NaN}\n'),
        ("r.jsonl", '{"score": 2, "kl": null}\n'),
        ("r.csv", "score,kl\n1,1\n2,\n"),
        ("r.csv", "score,kl\n1,\n2,\n"),
    ],
)
def test_nan_fails_a_trial_only_in_a_metric_that_is_needed(tmp_path, name, text):
    assert read_text(tmp_path, name, text, metrics={"kl": "kl"}).metrics == {"score": 2}
    with pytest.raises(TrialError, match="The final kl"):
        read_text(tmp_path, name, text, metrics={"kl": "kl"}, needed=("kl",))
    with pytest.raises(TrialError, match=r"no lk\..*agent\.metrics"):
        read_text(tmp_path, name, text, metrics={"kl": "lk"})


def random_log(rng, final):
    """Evaluations among rows of training, in any form. The last evaluation's score is `final`."""
    rows, evaluations = [], rng.randint(2, 6)
    for number in range(1, evaluations + 1):
        score = final if number == evaluations else rng.uniform(-9, 9)
        note = "".join(rng.choices("a,;{}\"'\n\\ é", k=rng.randint(0, 6)))
        rows.append({"step": len(rows), "note": f"n{note}n", "score": score, "length": 7})
        for _ in range(rng.randint(0, 3)):
            rows.append({"step": len(rows), "loss": rng.choice([0.5, math.nan])})
    form = rng.choice([OUT, "r.jsonl", "r.json", "r.csv"])
    if form == "r.csv":
        names = rng.sample(["step", "note", "score", "length", "loss"], 5)
        writer = csv.DictWriter(file := io.StringIO(), names, delimiter=rng.choice(",;\t"))
        writer.writeheader()
        writer.writerows(rows)
        return form, rng.choice(["", "\ufeff", "A title\r\n"]) + file.getvalue()
    if form == OUT:
        styles = [json.dumps, repr, lambda row: json.dumps(row, indent=2)]
        noise = ["", "INFO ", "\r 50%|# | ", "it's {not} JSON\n"]
        return form, "".join(f"{rng.choice(noise)}{rng.choice(styles)(row)}\n" for row in rows)
    return form, lines(*rows) if form == "r.jsonl" else json.dumps(rows, indent=1)


def test_any_log_gives_its_final_score_or_fails(tmp_path):
    for seed in range(300):
        rng = random.Random(seed)
        final = rng.uniform(-1, 1) * 10 ** rng.randint(-8, 8)
        assert read_text(tmp_path, *random_log(rng, final)).metrics == {"score": final}, seed
        with pytest.raises(TrialError, match="The final score"):
            read_text(tmp_path, *random_log(rng, rng.choice([None, math.nan, math.inf, "", "?"])))


def test_a_damaged_log_is_read_or_refused_and_raises_nothing_else(tmp_path):
    refused = 0
    for seed in range(600):
        rng = random.Random(seed)
        name, text = random_log(rng, 1.0)
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(text))
            text = text[:place] + rng.choice("{}[]\"',:\n-e9\\") + text[place + rng.randint(0, 9) :]
        try:
            assert math.isfinite(read_text(tmp_path, name, text).metrics["score"])
        except TrialError:
            refused += 1
    assert 0 < refused < 600
