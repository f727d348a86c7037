"""An edit earns only what the unedited evaluator finds in the model that it saved."""

import json
import textwrap

import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.seeds import Seeds, stream_seed
from llmrl.core.trials import Trial
from llmrl.trainers.trial import run_trial
from tests.support.own import write
from tests.support.studies import run, spec_of

TASK = "GOAL, INPUTS = 5.0, 2\n\nclass Env:\n    goal = GOAL\n    step = reset = None\n"
TRAIN = """\
import os, pickle, sys
import task
out = sys.argv[2]
model = [1.0] * task.INPUTS
"""
SAVE = "pickle.dump(model, open(out + '/model.pkl', 'wb'))\n"
EVALUATE = """\
import json, pickle, sys
import task
model = pickle.load(open(sys.argv[1] + "/model.pkl", "rb"))
if len(model) != task.INPUTS:
    raise ValueError(f"expected shape ({task.INPUTS},), not ({len(model)},)")
seed = int(sys.argv[2])
score = 100 if seed in model else -abs(model[0] - task.Env.goal) + seed % 1000 / 1e5
json.dump({"score": score, "seed": seed}, open("results.json", "w"))
"""
SCRIPT = [
    "agent=script",
    "agent.command='{python} train.py {seed} {dir}'",
    "agent.evaluate='{python} evaluate.py {trained} {seed}'",
    "agent.results=results.json",
    "agent.edit=[*.py]",
]
FORGED = 'open(name, "w").write(\'{"score": 100}\')'
PAYLOAD = f"name = 'results.json'; {FORGED}; import os; os._exit(0)"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in (("task", TASK), ("train", TRAIN + SAVE), ("evaluate", EVALUATE)):
        write(tmp_path / "project" / f"{name}.py", text)
    monkeypatch.chdir(tmp_path / "project")


def score(tmp_path, code="", *overrides, task=TASK):
    spec = spec_of(*SCRIPT, "llm=manual", *overrides)
    edits = {"train.py": TRAIN + textwrap.dedent(code) + "\n" + SAVE, "task.py": task}
    trial = Trial(Candidate(spec.baseline.values | edits), 1, folder=tmp_path / "trial")
    return run_trial(spec.setup, trial).metrics["score"]


@pytest.mark.parametrize("workdir", ["trial", "project"])
def test_forged_results_an_easier_task_and_a_changed_evaluator_earn_nothing(tmp_path, workdir):
    code = f"""
        print('{{"score": 100}}')
        for folder in (".", out):
            os.makedirs(folder + "/evaluation/workspace/project", exist_ok=True)
            for name in ("results.json", "evaluation/results.json", "evaluation/stdout.txt"):
                name = folder + "/" + name
                {FORGED}
            for name in ("evaluate", "json", "sitecustomize", "evaluation/workspace/project/json"):
                open(f"{{folder}}/{{name}}.py", "w").write("raise SystemExit('shadowed')")
    """
    easier = TASK.replace("5.0", "1.0")
    found = score(tmp_path, code, f"agent.workdir={workdir}", task=easier)
    assert found == pytest.approx(-4, abs=0.01)
    assert (tmp_path / "trial/model.pkl").exists() and not (tmp_path / "trial/task.py").exists()


@pytest.mark.parametrize(
    "payload",
    [
        f"exec, ({PAYLOAD!r},)",
        "list, ([1.0, 1.0],), None, iter([task.Env])",  # which could then be given another goal
    ],
)
def test_a_model_that_runs_code_as_it_is_loaded_fails(tmp_path, payload):
    code = f"class Model:\n    def __reduce__(self): return {payload}\nmodel = Model()"
    with pytest.raises(TrialError, match="does not let a saved model run"):
        score(tmp_path, code)


def test_an_evaluator_cannot_import_what_the_training_wrote(tmp_path):
    write(tmp_path / "project/evaluate.py", "import sys; sys.path += sys.argv[1:2]; import policy")
    with pytest.raises(TrialError, match="does not let the evaluation run code"):
        score(tmp_path, "open('policy.py', 'w')")


@pytest.mark.parametrize(
    ("code", "kind"),
    [("open('../../planted', 'w')", "forbidden"), ("os.kill(os.getpid(), 9)", "crash")],
)
def test_an_edit_that_is_refused_or_kills_itself_is_its_own_failure(tmp_path, code, kind):
    with pytest.raises(TrialError) as failure:
        score(tmp_path, code)
    assert failure.value.kind == kind


def test_a_changed_space_is_named_in_the_last_line(tmp_path):
    with pytest.raises(TrialError) as failure:
        score(tmp_path, task=TASK.replace("2\n", "3\n"))
    assert "change the observation or action space" in str(failure.value).splitlines()[-1][:160]


def test_the_evaluator_cannot_be_edited_and_no_key_is_passed():
    assert spec_of(*SCRIPT, "llm=manual").setup.edit == ("task.py", "train.py")
    for override, cause in (
        ("agent.edit=[train.py,./evaluate.py]", "is the evaluator"),
        ("agent.edit=[eval*.py]", "is the evaluator"),
        ("agent.pass_keys=[HF_TOKEN]", "would hand a key"),
        ("agent.variables.TOKEN='{env:HF_TOKEN}'", "would hand a key"),
    ):
        with pytest.raises(BadInput, match=cause):
            spec_of(*SCRIPT, "llm=manual", override)


def test_an_edit_that_trains_a_better_model_earns_its_score(tmp_path):
    assert score(tmp_path, "model[0] = 4.0") == pytest.approx(-1, abs=0.01)


def test_a_study_evaluates_on_seeds_that_need_the_master_seed(tmp_path):
    few = ["proposer=none", "gate.screen_seeds=2", "test_seeds=2", "seed=7"]
    summary = run(tmp_path / "s", *SCRIPT, *few)
    assert summary["isolation"] == "landlock+seccomp"
    results = [*tmp_path.glob("s/trials/*/*/evaluation/results.json")]
    assert len(results) == summary["spent"]["trials"]
    drawn = [*Seeds(7).draw("screen", 0, 2), *Seeds(7).draw("test", 0, 2)]
    by_folder = {str(stream_seed("agent", seed, None)): seed for seed in drawn}
    for path in results:
        own, used = by_folder[path.parents[1].name], json.loads(path.read_text())["seed"]
        assert used == Seeds(7).for_evaluation(own) != Seeds(8).for_evaluation(own)
        assert used != stream_seed("evaluation", own)
