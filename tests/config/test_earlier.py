"""Earlier runs: reading them, and what a study makes of them. Also `start` from a plain file."""

import json
import shutil
from dataclasses import replace
from statistics import fmean

import optuna
import pytest

from llmrl.config.earlier.runs import with_earlier
from llmrl.config.earlier.sources import sources_of
from llmrl.config.knobs import read_knob
from llmrl.config.start import read_start
from llmrl.core.candidates import Candidate
from llmrl.core.earlier import EarlierRun, EarlierRuns
from llmrl.core.errors import BadInput
from llmrl.core.space import Space
from llmrl.driver.building import space_of
from llmrl.driver.planning.plan import plan_rows
from llmrl.proposers.prior import GUESSED, Prior
from llmrl.search.folder import read_spec, write_spec
from tests.support.own import script, write
from tests.support.races import Simulated, race
from tests.support.studies import spec_of
from tests.support.toy_study import option, search, start

KNOBS = {
    "lr": ({"low": 1e-5, "high": 0.01, "scale": "log"}, 0.001),
    "steps": ({"low": 16, "high": 512, "scale": "pow2"}, 64),
    "net": ({"choices": [[64, 64], [128]]}, (64, 64)),
    "kl": ({"choices": [None, "1e-2"]}, None),
    "sde": ({"choices": ["", "--use-sde"]}, ""),
}


@pytest.fixture(scope="module")
def racing(tmp_path_factory):
    """A race over x, with a start and earlier runs whose files are gone."""
    folder = tmp_path_factory.mktemp("earlier")
    rows = "".join(f"{x / 10},{1000 - 50 * abs(x - 7)}\n" for x in range(-10, 11))
    files = write(folder / "old" / "runs.csv", f"x,eval\n{rows}"), folder / "old" / "start.yaml"
    spec = spec_of(
        *script(folder),
        "proposer=sampler",
        "budget.trainings=16",
        "tracking.uri=null",
        f"start='{write(files[1], 'x: -0.5')}'",
        f"earlier=[{{path:'{files[0]}',score:eval,goal:maximize}}]",
    )
    shutil.rmtree(folder / "old")
    write_spec(folder, spec)
    return read_spec(folder)


@pytest.fixture(scope="module")
def spec(racing):
    knobs = tuple(read_knob("agent", k, {"meaning": "", **e}) for k, (e, _) in KNOBS.items())
    agent = {**racing.setup.agent, "command": ["train", "--n-steps", "{steps}"]}
    baseline = Candidate({f"agent.{key}": value for key, (_, value) in KNOBS.items()})
    return replace(racing, knobs=knobs, baseline=baseline, setup=replace(racing.setup, agent=agent))


def read(spec, path, **settings):
    sources = sources_of({"path": str(path), **settings})
    (found,) = with_earlier(spec, sources, Space(spec.knobs)).earlier
    return found


def plain(found):
    return [(*run.values.values(), run.score) for run in found.runs]


def peak_at(x):
    return Simulated(lambda t: [-abs(t.candidate.values["agent.x"] - x) + t.seed % 997 / 1e5])


def test_a_race_begins_with_the_earlier_best_and_pays_only_for_its_own(racing, tmp_path):
    assert racing.baseline.values == {"agent.x": -0.5}
    assert "21 configurations from" in dict(plan_rows(racing, racing.budget))["earlier"]
    record = race(tmp_path, racing, executor := peak_at(0.7))
    first = record.cycles[0].proposal.patches[0]
    assert (first.changes, first.explanation) == ({"agent.x": 0.7}, GUESSED)
    assert record.spent.trainings == len(executor.finished) == 16
    assert record.test.gain.mean == pytest.approx(1.2, abs=0.1)

    # As an earlier study in its turn, it gives its search's results, and other seeds.
    write_spec(tmp_path, racing)
    later = with_earlier(racing, sources_of(str(tmp_path)), space_of(racing))
    best = later.earlier[0].runs[0]
    own = record.race.outcomes(Candidate(best.values))
    assert (best.score, best.seeds) == (
        pytest.approx(fmean(o.metrics["score"] for o in own)),
        len(own),
    )
    assert best.values["agent.x"] == pytest.approx(0.7, abs=0.1)
    assert later.lineage not in (racing.lineage, "")


def test_misleading_runs_cost_a_training_and_cannot_win(racing, tmp_path):
    record = race(tmp_path, racing, peak_at(-0.8))
    patches = [patch for cycle in record.cycles for patch in cycle.proposal.patches]
    assert [patch.explanation for patch in patches].count(GUESSED) == 1
    assert record.incumbent.values["agent.x"] <= -0.5


def cube(best, sign=1):
    knobs = [read_knob("agent", key, {"low": 0, "high": 1, "meaning": ""}) for key in "abc"]
    grid = [(a / 3, b / 3, c / 3) for a in range(4) for b in range(4) for c in range(4)]
    settings = [dict(zip((knob.name for knob in knobs), each, strict=True)) for each in grid]
    runs = tuple(EarlierRun(values, 500 * sign * bowl(values, best)) for values in settings)
    earlier = EarlierRuns("old", "score", "maximize" if sign > 0 else "minimize", runs)
    return replace(start(knobs, dict.fromkeys(settings[0], 0.2)), earlier=(earlier,), guardrails=())


def bowl(values, best=0.9):
    return -sum((value - best) ** 2 for value in values.values())


@pytest.mark.parametrize("name", ["tpe", "cmaes"])
def test_they_guide_the_other_samplers(name):
    def variants(evidence):
        cycles = search(option("proposer", name), evidence, bowl, 3).history
        return [bowl(p.candidate.values) for cycle in cycles for p in cycle.proposal.patches]

    guided, alone = variants(cube(0.9, sign=-1)), variants(replace(cube(0.9), earlier=()))
    assert guided[0] > -0.1
    assert fmean(guided[3:]) > fmean(alone[3:]) / 2


def test_only_the_source_that_agrees_with_the_study_is_heeded():
    good, bad = cube(0.9), cube(0.1)
    seen = [(run.values, bowl(run.values)) for run in good.earlier[0].runs[::7]]
    guesses = list(Prior(good.space, bad.earlier + good.earlier, seen).guesses(good.baseline, []))
    assert guesses and all(bowl(guess) > -0.2 for guess in guesses)
    draws = iter(range(9))
    assert (Prior(good.space, bad.earlier, seen).best_of(draws.__next__, dict), next(draws)) == (
        0,
        1,
    )


@pytest.mark.parametrize("form", ["full", "short"])
def test_the_model_reads_them(racing, form):
    evidence = replace(start(racing.knobs, racing.baseline.values), earlier=racing.earlier)
    question = option("proposer", "llm", prompt=form).sample_question(evidence, 1)
    prompt = question.render(0)[-1].content
    assert "21 earlier configurations, where a higher result is better" in prompt
    assert "- agent.x 0.7: 1000\n" in prompt
    assert ("- agent.x -1: 150\n" in prompt) == (form == "full")


def objective(trial):
    lr = trial.suggest_float("learning_rate", 1e-6, 1, log=True)
    trial.set_user_attr("n_steps", 2 ** trial.suggest_int("n_steps_pow", 5, 5))
    if lr == 0.5:
        raise optuna.TrialPruned
    return float("nan") if lr == 0.2 else lr * 10


def optuna_study(storage, name="ppo", direction="minimize"):
    study = optuna.create_study(storage=storage, study_name=name, direction=direction)
    for lr in (0.1, 0.5, 0.001, 0.2):
        study.enqueue_trial({"learning_rate": lr})
    study.optimize(objective, 4)
    study.ask()
    return study


def test_optunas_three_files_give_the_same_runs_and_stay_as_they_were(spec, tmp_path):
    database, journal, table = (tmp_path / name for name in ("a b.db", "a.log", "a.csv"))
    optuna_study(f"sqlite:///{database}").trials_dataframe().to_csv(table)
    storage = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend(str(journal))
    )
    optuna_study(storage)
    optuna_study(storage, "other", "maximize")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    expected = [(0.001, 32, 0.01), (0.1, 32, 1.0), (0.5, 32, None)]
    assert plain(read(spec, f"sqlite:///{database}")) == expected
    assert plain(read(spec, journal, study="ppo")) == expected
    assert plain(read(spec, table, goal="minimize")) == expected
    assert plain(read(spec, journal, study="other"))[0] == (0.1, 32, 1.0)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    with pytest.raises(BadInput, match="holds 2 studies: ppo, other"):
        read(spec, journal)
    with pytest.raises(BadInput, match="whether a higher value is better"):
        read(spec, table)


EXPORT = """\
"Name","State","env_id","learning_rate","n_steps","net","kl","sde","charts/learning_rate","charts/episodic_return"
"a","finished","Pong","0.0003","100","[64,64]","-","true","0","20"
"b","finished","Pong","0.0003","100","[64,64]","-","true","0","10"
"c","crashed","Pong","0.001","64","[128]","0.01","false","0.0009","99"
"d","finished","Pong","0.1","64","[128]","0.01","false","0","NaN"
"e","finished","Breakout","0.001","64","[128]","0.01","false","0","400"
"f","finished","Pong","0.001","64","[32]","0.01","","0","-3"
"""


def test_an_export_of_wandb(spec, tmp_path):
    found = read(spec, write(tmp_path / "export.csv", EXPORT), where={"env_id": "Pong"})
    assert plain(found) == [
        (0.0003, 100, (64, 64), None, "--use-sde", 15),
        (0.001, 64, "1e-2", "", -3),
        (0.1, 64, (128,), "1e-2", "", None),
    ]
    assert found.runs[0].seeds == 2
    assert "left out: 1 failed or unfinished" in found.notes
    assert found.notes[-1] == "agent.net is unknown in 1 run, as it cannot be [32] (line 7)"
    assert (
        next(Prior(Space(spec.knobs), [found], []).guesses(spec.baseline, []))["agent.steps"] == 128
    )


def test_a_spreadsheet(spec, tmp_path):
    text = "Tuning, May\n\nAlpha;Net;Score\n1,00E-03;64 64;1.250,5\n;;\n0,0001;128;980\n"
    text += "Mean;64 64;1115\n"
    found = read(spec, write(tmp_path / "runs.csv", text), names={"lr": "Alpha"})
    assert plain(found) == [(0.001, (64, 64), 1250.5), (0.0001, (128,), 980)]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("lr,score\n0.1,good\n", "line 2: score=good is not a number"),
        ("alpha,score\n0.1,1\n", "no column for any of agent.lr"),
        ("lr,train_return,eval_return\n0.1,1,2\n", "which column is the score"),
        ("actor.lr,critic.lr,score\n0.1,0.2,1\n", "Both actor.lr and critic.lr may be agent.lr"),
        ("lr,score\n", "no finished run"),
        ("lr,score\n0.1,\n", "no finished run"),
        ("", "no header"),
        ('{"lr": 1}', "not a CSV file"),
    ],
)
def test_a_file_that_teaches_nothing_is_refused(spec, tmp_path, text, problem):
    with pytest.raises(BadInput, match=problem):
        read(spec, write(tmp_path / "runs.csv", text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "lr: 3e-4\nnet: [128]\nkl: null\nworkdir: trial"),
        ("a.yml", "agent:\n  lr: 0.0003\n  net: [128]\n  kl: ~"),
        ("a.json", json.dumps({"learning_rate": 0.0003, "agent.net": [128], "kl": None})),
        ("best_params.txt", "{'lr': 0.0003, 'net': [128], 'kl': None}"),
    ],
)
def test_start_takes_a_plain_file(spec, tmp_path, name, text):
    values = read_start(write(tmp_path / name, text), spec.baseline.values, spec.setup).values
    baseline = Space(spec.knobs).candidate({**spec.baseline.values, **values})
    assert baseline.changes_from(spec.baseline) == {"agent.lr": 0.0003, "agent.net": (128,)}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("nett: [128]", "Did you mean agent.net"),
        ("workdir: project", "not tunable"),
        ("- 1", "NAME:"),
    ],
)
def test_start_refuses_what_would_go_unheeded(spec, tmp_path, text, problem):
    with pytest.raises(BadInput, match=problem):
        read_start(write(tmp_path / "a.yaml", text), spec.baseline.values, spec.setup)
