import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.knobs import Knob
from llmrl.core.verdicts import Screened, Verdict
from llmrl.llm.tape import read_calls
from llmrl.report.mlflow.runs import DESCRIPTION_TAG
from llmrl.report.mlflow.saved_views import LANDING_TAG
from llmrl.report.mlflow.store import Writer
from llmrl.report.mlflow.sweep_view import final_view, group_of
from llmrl.report.mlflow.view import build_view
from llmrl.search.folder import write_spec, write_sweep
from llmrl.search.journal import Journal
from tests.support.old_mlflow import old_server
from tests.support.records import (
    ending_events,
    finished,
    fold,
    make_spec,
    measured,
    patch,
    search_events,
)

STUDY = build_view(finished(), Path(), []).parent.name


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
    study, winner = runs[STUDY], runs["cycle 1.2 accepted"]
    assert study["params"]["model"] == "scripted replies"
    assert study["metrics"]["incumbent.score"] == [(0, -2.0), (1, 1.0)]
    assert study["metrics"]["test.gain_low"] == [(2, 2.8)]
    assert study["files"]["stop/reply.txt"] == "reply 3.1"
    assert study["files"]["summary.json"] == "{}"
    assert winner["nested"]
    assert (winner["params"]["agent.discount"], winner["tags"]["verdict"]) == ("0.99", "accepted")
    assert winner["metrics"]["score"] == [(0, 1.2)]
    assert len(winner["metrics"]["curve"]) == 8
    baseline = runs["baseline"]
    assert (baseline["params"]["agent.discount"], len(baseline["metrics"]["curve"])) == ("0.9", 8)
    assert "prompt 1.1" in winner["files"]["prompt.txt"]
    assert "-0.9\n+0.99" in winner["files"]["patch.diff.txt"]
    assert "12 fresh seeds" in winner["files"]["verdict.txt"]
    assert "Q became NaN" in runs["cycle 1.3 invalid"]["files"]["failure.txt"]
    assert runs["cycle 2 invalid"]["files"]["attempts/1-reply.txt"] == "reply 2.1"
    assert replies == ["reply 1.1", "reply 2.1", "reply 2.2", "reply 3.1"]
    assert (len(runs), len(list((tmp_path / "mlruns/artifacts/llmrl").iterdir()))) == (8, 5)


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
    assert run.info.end_time - run.info.start_time == 1000 * fold(history).seconds


def test_a_new_result_replaces_the_old_and_keeps_the_users_notes(folder, uri):
    client, writer = MlflowClient(uri), Writer(uri)
    run_id = writer.write(view_of(finished(), folder))
    first = client.get_run(run_id).data.tags[DESCRIPTION_TAG]
    client.set_tag(run_id, DESCRIPTION_TAG, f"{first}\nShow this to Ada.")
    history = [*search_events(), *ending_events(), events.BudgetRaised(Budget(9))]
    history += [events.Proposed(3, Proposal(), Spent()), events.Judged(3, Verdict("invalid", ""))]
    writer.write(view_of(fold(history), folder))
    tags = client.get_run(run_id).data.tags
    assert "no result yet" in tags[DESCRIPTION_TAG] and "helped" not in tags[DESCRIPTION_TAG]
    assert tags[DESCRIPTION_TAG].endswith("Show this to Ada.")
    assert tags["budget"] == "9 cycles" and "best.agent.discount" not in tags


def test_a_run_in_the_first_layout_is_brought_up_to_date(folder, uri):
    client, record = MlflowClient(uri), finished()
    experiment = client.create_experiment("llmrl", str(folder / "artifacts"))
    tags = {"llmrl.study": record.spec.study_id, "llmrl.key": "study", "folder": str(folder)}
    old = client.create_run(experiment, tags=tags | {DESCRIPTION_TAG: "Mine."}, run_name="old")
    assert write(record, folder, uri) == old.info.run_id
    run = client.get_run(old.info.run_id)
    assert (run.info.run_name, run.data.params["baseline.agent.discount"]) == ("old", "0.9")
    assert "helped" in (text := run.data.tags[DESCRIPTION_TAG]) and text.endswith("Mine.")
    assert LANDING_TAG in client.get_experiment(experiment).tags


def test_a_sweeps_studies_are_nested_under_one_run_that_compares_them(uri, tmp_path):
    specs = {"0": make_spec("tpe"), "1": make_spec("random")}
    write_sweep(tmp_path, [], specs)
    views = []
    for name, spec in specs.items():
        (study := tmp_path / name).mkdir()
        write_spec(study, spec)
        journal = Journal(study, spec)
        for event in [*search_events()[:1], *ending_events(0)]:
            journal.add(event)
        views.append(
            replace(build_view(journal.record, study, [], group=group_of(study)), children=())
        )
    with ThreadPoolExecutor() as pool:
        ids = list(pool.map(lambda view: Writer(uri).write(view), views))
    client, sweep_id = MlflowClient(uri), Writer(uri).write(final_view(tmp_path))
    assert {client.get_run(run).data.tags["mlflow.parentRunId"] for run in ids} == {sweep_id}
    assert len(client.search_runs(["1"])) == 3
    sweep = client.get_run(sweep_id)
    assert sweep.info.run_name.endswith("sweep over proposer: gridworld")
    assert sweep.info.status == "FINISHED" and "| tpe&emsp;" in sweep.data.tags[DESCRIPTION_TAG]
    assert sweep.data.params["agent"] == "q_learning" and "proposer" not in sweep.data.params

    (tmp_path / "1/journal.jsonl").unlink()  # as if its job had been killed at the start
    client.update_run(ids[1], "RUNNING")
    Writer(uri).write(final_view(tmp_path))
    states = [client.get_run(run).info.status for run in (sweep_id, *ids)]
    assert states == ["KILLED", "FINISHED", "KILLED"]

    write_sweep(tmp_path, [], {"0": specs["0"]})
    assert group_of(tmp_path / "0") is None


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
    (study,) = (run for run in runs.values() if not run["nested"])
    assert ",'=cmd()" in study["files"]["cycles.csv"]
    files = runs["cycle 1.1 rejected"]["files"]
    assert files["agent.source.py"] == "x = 2\n"
    assert "-x = 1\n+x = 2" in files["patch.diff.txt"]


def test_a_long_study_has_a_table_and_runs_for_nominees_only(folder):
    view = view_of(finished(make_spec(budget=Budget(400))), folder)
    assert [run.name for run in view.children if "cycle" in run.params] == ["cycle 1.2 accepted"]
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
    assert len(client.search_runs(["1"])) == 2 * 8
    assert len(client.search_traces(locations=["1"])) == 2 * 4

    (tmp_path / "link").symlink_to(folder)
    assert write(finished(), tmp_path / "link", uri) == original
    moved = folder.rename(tmp_path / "moved")
    assert write(finished(), moved, uri) == original
    assert write(finished(), copy.rename(tmp_path / "moved copy"), uri) == of_copy
    assert client.get_run(original).data.tags["folder"] == str(moved)
    assert len(client.search_runs(["1"])) == 2 * 8


def test_an_older_copy_leaves_the_run_of_an_original_that_is_out_of_reach(folder, uri, tmp_path):
    original = write(finished(), folder, uri)
    assert write(fold(search_events()[:4]), folder.rename(tmp_path / "copy"), uri) != original
    assert MlflowClient(uri).get_run(original).info.status == "FINISHED"


@pytest.mark.parametrize("version", ["2.22.1", "3.3.2"])
def test_a_server_too_old_for_traces_gets_all_else(folder, version, monkeypatch):
    (folder / "summary.json").write_text("{}")
    with old_server(version) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)  # as in the relay's process
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        study = server.runs[write(finished(), folder, server.uri)]
    tags = {tag["key"]: tag["value"] for tag in study["data"]["tags"]}
    assert study["info"]["status"] == "FINISHED" and "3.4 or later" in tags["traces"]
    assert len(server.runs) == 8 and {"summary.json", "reply.txt"} <= server.files
