import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import ViewType

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.knobs import Knob
from llmrl.core.verdicts import Screened, Verdict
from llmrl.llm.tape import read_calls
from llmrl.report.mlflow.store import Writer
from llmrl.report.mlflow.view import build_view
from llmrl.search.folder import write_spec
from tests.support.records import (
    ending_events,
    finished,
    fold,
    make_spec,
    measured,
    patch,
    search_events,
)


def view_of(record, folder):
    return build_view(record, folder, list(read_calls(folder)))


def write(record, folder, uri):
    return Writer(uri).write(view_of(record, folder))


def shown(uri, experiment="llmrl"):
    """All that a user sees, without ids and times."""
    client = MlflowClient(uri)
    place = client.get_experiment_by_name(experiment).experiment_id
    runs = {}
    for run in client.search_runs([place]):
        assert run.info.run_name not in runs
        root = Path(run.info.artifact_uri.removeprefix("file://"))
        runs[run.info.run_name] = {
            "status": run.info.status,
            "params": run.data.params,
            "tags": {k: v for k, v in run.data.tags.items() if not k.startswith("mlflow.")},
            "nested": "mlflow.parentRunId" in run.data.tags,
            "metrics": {
                name: [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, name)]
                for name in run.data.metrics
            },
            "files": {str(p.relative_to(root)): p.read_text() for p in root.rglob("*.*")},
        }
    traces = client.search_traces(locations=[place])
    return runs, sorted(span.outputs["reply"]["text"] for t in traces for span in t.data.spans)


def test_a_study_is_a_parent_run_with_a_child_for_each_variant(folder, uri, tmp_path):
    (folder / "summary.json").write_text("{}")
    write(finished(), folder, uri)
    runs, replies = shown(uri)
    study, winner = runs["llm seed=100 gridworld"], runs["cycle 1.2 accepted"]
    assert study["params"]["model"] == "scripted replies"
    assert study["metrics"]["incumbent.score"] == [(0, -2.0), (1, 1.0)]
    assert study["metrics"]["test.gain_low"] == [(2, 2.8)]
    assert study["files"]["stop/reply.txt"] == "reply 3.1"
    assert study["files"]["summary.json"] == "{}"
    assert winner["nested"]
    assert (winner["params"]["agent.discount"], winner["tags"]["verdict"]) == ("0.99", "accepted")
    assert winner["metrics"]["score"] == [(0, 1.2)]
    assert len(winner["metrics"]["curve"]) == 8
    assert "prompt 1.1" in winner["files"]["prompt.txt"]
    assert "-0.9\n+0.99" in winner["files"]["patch.diff.txt"]
    assert "12 fresh seeds" in winner["files"]["verdict.txt"]
    assert "Q became NaN" in runs["cycle 1.3 invalid"]["files"]["failure.txt"]
    assert runs["cycle 2 invalid"]["files"]["attempts/1-reply.txt"] == "reply 2.1"
    assert replies == ["reply 1.1", "reply 2.1", "reply 2.2", "reply 3.1"]
    assert len(list((tmp_path / "mlruns/artifacts/llmrl").iterdir())) == len(runs) == 5


def test_writes_cut_off_at_any_step_add_up_to_one_whole_study(folder, uri):
    view = view_of(finished(), folder)
    Writer(uri).write(replace(view, experiment="unbroken"))

    class Killed(Exception):
        pass

    def kill_after(steps):
        beats = iter(range(steps))

        def beat():
            if next(beats, None) is None:
                raise Killed

        return beat

    run_id, steps = None, 0
    while run_id is None:
        with suppress(Killed):
            run_id = Writer(uri, kill_after(steps)).write(view)
        steps += 1
    assert steps > 5
    assert Writer(uri).write(view) == run_id
    assert shown(uri) == shown(uri, "unbroken")


def test_a_resumed_and_extended_study_continues_its_run(folder, uri):
    run_id = write(fold(search_events()[:4]), folder, uri)
    assert MlflowClient(uri).get_run(run_id).info.status == "KILLED"
    history = search_events() + ending_events()
    assert write(fold(history), folder, uri) == run_id
    history += [
        events.BudgetRaised(Budget(9)),
        events.Proposed(3, Proposal(), Spent()),
        events.Judged(3, Verdict("invalid", "No reply could be used.")),
        *ending_events(3, score=0.5),
    ]
    assert write(fold(history), folder, uri) == run_id
    run = MlflowClient(uri).get_run(run_id)
    assert (run.info.status, run.data.metrics["test.score"]) == ("FINISHED", 0.5)


def test_deleted_runs_come_back(folder, uri):
    write(finished(), folder, uri)
    before, client = shown(uri), MlflowClient(uri)
    for run in client.search_runs(["1"]):
        client.delete_run(run.info.run_id)
    write(finished(), folder, uri)
    assert shown(uri) == before


def test_a_deleted_experiment_is_replaced_and_its_runs_stay_deleted(folder, uri):
    write(finished(), folder, uri)
    before, client = shown(uri), MlflowClient(uri)
    client.delete_experiment("1")
    write(finished(), folder, uri)
    assert shown(uri) == before
    assert client.search_runs(["1"], run_view_type=ViewType.ACTIVE_ONLY) == []


def test_awkward_text_stays_text_and_keys_stay_out(folder, uri, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    baseline = Candidate({"rewards.a[0]+b": 1.0, "agent.source": "x = 1\n"})
    knobs = (Knob("agent.source", "", "code"),)
    spec = make_spec(study_id="it's' OR 1", baseline=baseline, knobs=knobs)
    reason = "=cmd() \ud800 sk-0123456789 " + "long " * 5000
    proposal = Proposal((patch(baseline, {"agent.source": "x = 2\n"}, reason),))
    verdict = Verdict("rejected", reason, (Screened("rejected", reason, measured(0.0)),))
    record = fold([events.Proposed(1, proposal, Spent()), events.Judged(1, verdict)], spec)
    assert write(record, folder, uri) == write(record, folder, uri)
    runs, _ = shown(uri)
    assert "sk-0123456789" not in str(runs)
    assert ",'=cmd()" in runs["llm seed=100 gridworld"]["files"]["cycles.csv"]
    files = runs["cycle 1.1 rejected"]["files"]
    assert files["agent.source.py"] == "x = 2\n"
    assert "-x = 1\n+x = 2" in files["patch.diff.txt"]


def test_a_long_study_has_a_table_and_runs_for_nominees_only(folder):
    view = view_of(finished(make_spec(budget=Budget(400))), folder)
    assert [run.name for run in view.children] == ["cycle 1.2 accepted"]
    assert len(view.parent.texts["cycles.csv"].splitlines()) == 5


def test_a_copy_gets_a_run_of_its_own_and_a_moved_folder_keeps_its_run(folder, uri, tmp_path):
    write_spec(folder, finished().spec)
    client, stale = MlflowClient(uri), fold(search_events()[:4])
    original = write(finished(), folder, uri)
    before = client.get_run(original).to_dictionary()

    copy = shutil.copytree(folder, tmp_path / "copy")
    of_copy = write(stale, copy, uri)
    assert of_copy != original and write(finished(), copy, uri) == of_copy
    assert client.get_run(original).to_dictionary() == before
    assert len(client.search_runs(["1"])) == 2 * 5
    assert len(client.search_traces(locations=["1"])) == 2 * 4

    (tmp_path / "link").symlink_to(folder)
    assert write(finished(), tmp_path / "link", uri) == original
    moved = folder.rename(tmp_path / "moved")
    assert write(finished(), moved, uri) == original
    assert write(finished(), copy.rename(tmp_path / "moved copy"), uri) == of_copy
    assert client.get_run(original).data.tags["folder"] == str(moved)
    assert len(client.search_runs(["1"])) == 2 * 5


def test_an_older_copy_leaves_the_run_of_an_original_that_is_out_of_reach(folder, uri, tmp_path):
    original = write(finished(), folder, uri)
    assert write(fold(search_events()[:4]), folder.rename(tmp_path / "copy"), uri) != original
    assert MlflowClient(uri).get_run(original).info.status == "FINISHED"


def test_a_server_too_old_for_traces_gets_all_else(folder, uri, monkeypatch):
    def log_spans(*_):
        raise NotImplementedError("log_spans is not supported")  # as MLflow's REST store says

    monkeypatch.setattr("mlflow.tracing.client.TracingClient.log_spans", log_spans)
    (folder / "summary.json").write_text("{}")
    write(finished(), folder, uri)
    runs, replies = shown(uri)
    study = runs["llm seed=100 gridworld"]
    assert (study["status"], study["files"]["summary.json"], replies) == ("FINISHED", "{}", [])
    assert "3.4 or later" in study["tags"]["traces"]
