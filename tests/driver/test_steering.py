"""Notes, queued variants and finishing early, on made-up trainings that start no process."""

import json
import shutil
from dataclasses import replace

import pytest

from llmrl.cli.main import main
from llmrl.core import events
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.llm.tape import read_calls
from llmrl.report import study_text
from llmrl.report.console.race import RaceTerminal
from llmrl.report.mlflow.race_view import race_runs
from llmrl.report.request_text import request_rows
from llmrl.report.status import Progress, status_of
from llmrl.report.status_text import status_rows
from llmrl.search.exports import summary
from llmrl.search.folder import locked, read_spec, read_study, write_spec, write_sweep
from llmrl.search.journal import Journal
from tests.support import policies
from tests.support.races import Killed, Simulated, race_spec
from tests.support.studies import ROOT, contents, scripted, stop, tune

RACE = ["budget.trainings=20"]
CYCLES = ["gate=short", "gate.screen_seeds=2", "gate.looks=[4]", "variants=1", "budget.cycles=4"]
CYCLES += ["test_seeds=3", "ablation_seeds=0", "trials_per_job=1"]
REPLIES = [tune({"agent.x": x}) for x in (0.2, 0.3, 0.4, 0.5, 0.6)]
NOTE = "Go higher. ${oc.env:HOME} {{ 7 * 7 }}"
both_gates = pytest.mark.parametrize("gate", [RACE, CYCLES], ids=["race", "cycles"])


class Steered(Simulated):
    """Calls each of `actions` at the poll of its number."""

    def __init__(self, actions=(), **options):
        super().__init__(**options)
        self.actions = dict(actions)

    def _wait(self, seconds):
        self.actions.pop(len(self.busy), lambda: None)()
        super()._wait(seconds)


def new_study(tmp_path, *overrides, name="study", replies=REPLIES):
    named = any(each.startswith(("llm=", "proposer=")) for each in overrides)
    model = [] if named else scripted(tmp_path, *replies)
    write_spec(tmp_path / name, race_spec(tmp_path, *model, *overrides))
    return tmp_path / name


def run(study, executor=None, watcher=None):
    journal = Journal(study, read_spec(study))
    journal.watchers += [watcher] if watcher else []
    make_study(study, journal, journal.record.budget, executor or Simulated(), Watcher()).run()
    return journal.record


def send(name, study, *words, status=0):
    assert main([name, str(study), *words]) == status


def note_and_queue(study):
    send("note", study, NOTE)
    send("queue", study, "x=0.9")


def authors(record):
    return [patch.author for cycle in record.cycles for patch in cycle.proposal.patches]


@both_gates
def test_a_steered_study_heeds_its_user_and_replays(tmp_path, gate):
    study = new_study(tmp_path, *gate)
    late = 45 if gate is RACE else 275
    actions = {25: lambda: note_and_queue(study), late: lambda: send("finish", study)}
    record = run(study, Steered(actions))

    heard = [NOTE in call.messages[-1].content for call in read_calls(study)]
    assert heard[0] is False and heard[-1] is True
    assert authors(record).count("user") == 1
    assert record.incumbent.values["agent.x"] == 0.9
    assert "the user helped" in study_text.claim(record)
    assert record.stopped.reason == "the user asked to finish"
    assert record.test.best.seeds == 3  # as planned, whatever the search left over
    assert [each["kind"] for each in summary(record)["requests"]] == ["note", "variant", "finish"]
    assert "in the prompts from cycle" in request_rows(record)[0][1]

    replay = "proposer=llm", "llm=replay", f"llm.tape='{study}'"
    again = run(new_study(tmp_path, *gate, *replay, name="replay"))
    assert summary(again)["requests"] == summary(record)["requests"]
    assert (authors(again), again.test) == (authors(record), record.test)


@both_gates
def test_requests_to_a_killed_study_are_taken_once(tmp_path, gate, capsys):
    study = new_study(tmp_path, *gate)
    for kill_after in (25, 5, 40):
        executor = Simulated()
        executor.kill_after = kill_after
        with pytest.raises(Killed):
            run(study, executor)
        if kill_after == 25:
            note_and_queue(study)
            send("queue", study, "x=0.9", status=2)
            send("status", study)
    out, err = capsys.readouterr()
    assert "takes effect with" in out and "not yet read" in out and "queued already" in err
    record = run(study)
    assert [each.request.kind for each in record.requests] == ["note", "variant"]
    assert authors(record).count("user") == 1


def test_a_note_stays_out_of_a_prompt_that_was_answered_before_a_kill(tmp_path, monkeypatch):
    study = new_study(tmp_path, *CYCLES)
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr("llmrl.search.study.Study.save", lambda *_: (_ for _ in ()).throw(Killed))
        run(study)
    note_and_queue(study)
    record = run(study)
    assert [each.cycle for each in record.requests] == [2, 2]
    assert authors(record)[:2] == ["llm", "user"]


def test_a_queued_variant_outlives_the_models_wish_to_stop(tmp_path):
    study = new_study(tmp_path, *CYCLES, "patch.explained=true", replies=[stop(), stop()])
    sent = []

    class Proposing(Watcher):
        def progress(self, activity, done=0, total=0):
            if activity == "cycle 1: proposing" and not sent:
                sent.append(send("queue", study, "x=0.9"))

    journal = Journal(study, read_spec(study))
    make_study(study, journal, journal.record.budget, Simulated(), Proposing()).run()
    assert authors(journal.record) == ["user"]


def test_a_kill_as_an_early_finish_is_chosen_brings_no_second_test(tmp_path):
    class Kills(Watcher):
        def event(self, event, record):
            if isinstance(event, events.FinalistChosen):
                raise Killed

    study = new_study(tmp_path, *RACE, "proposer=sampler")
    executor = Steered({45: lambda: send("finish", study)})
    with pytest.raises(Killed):
        run(study, executor, Kills())
    send("queue", study, "x=0.9", status=2)
    record = run(study)
    assert len(record.tests) == len(record.race.tests) == 1
    assert record.stopped.reason == "the user asked to finish"


def test_bad_requests_are_refused_and_keys_are_masked(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    study = new_study(tmp_path, *RACE)
    for words, error in (
        (("queue", "x=5"), "outside its range"),
        (("queue", "agent.y=1"), "agent.x"),
        (("queue", "x=0.2,0.3"), "one variant at a time"),
        (("queue", "x=0.1"), "changes nothing"),
        (("queue", "x"), "KEY=VALUE"),
        (("note", " "), "1 to 2,000 characters"),
    ):
        send(words[0], study, words[1], status=2)
        assert error in capsys.readouterr().err
    assert not (study / "requests.jsonl").exists()
    send("note", study, "It is sk-0123456789\x1b[2J")
    assert r"It is [redacted]\\x1b" in (study / "requests.jsonl").read_text()
    send("finish", study)
    send("finish", study, status=2)
    run(study)
    send("note", study, "Too late.", status=2)
    assert "has finished" in capsys.readouterr().err
    send("note", new_study(tmp_path, *RACE, "proposer=sampler", name="other"), "Hi.", status=2)
    assert "asks no model" in capsys.readouterr().err


def test_no_held_out_score_is_shown_before_the_final_test(tmp_path, capsys):
    study = new_study(tmp_path, *RACE, "proposer=sampler")
    seen = []

    def train(trial):
        x = trial.candidate.values["agent.x"] + trial.seed % 997 / 1e5
        return [777 + x if trial.real else x * line / 10 for line in range(1, 11)]

    def look():
        record = read_study(study)
        if not record.race.tests:
            status = status_of(study, record, Progress("searching", workers=2))
            seen.append(str([list(race_runs(record, {})), status_rows(status)]))

    with RaceTerminal() as terminal:
        looks = dict.fromkeys(range(0, 60, 4), look)
        run(study, Steered(looks, train=train, workers=2), terminal)
    search, test = capsys.readouterr().out.split("kept for the final test", 1)
    assert "777" not in search + test.partition("\n\n")[0] and "777" in test
    assert not any("777." in each for each in seen)
    assert "unproven" in seen[-1] and "it should end in about" in seen[-1]
    assert any("baseline, held-out seed" in each for each in seen)


def test_a_policy_search_confirms_the_users_vector_whatever_its_sampler_favours(tmp_path):
    small = "budget.cycles=4", "test_seeds=3", "gate.looks=[8]", "gate.final_looks=[8]"
    spec = policies.spec_of("proposer=cmaes", "tracking.uri=null", *small)
    write_spec(study := tmp_path / "study", spec)
    send("queue", study, f"params={json.dumps(policies.BALANCER)}")
    send("resume", study)
    record = read_study(study)
    assert authors(record) == ["user", "cmaes", "cmaes", "cmaes"]
    assert record.cycles[0].verdict.kind == "accepted"
    assert "The changes from the user helped" in study_text.claim(record)


def test_status_reads_a_stored_study_with_requests_and_changes_nothing(tmp_path, capsys):
    study = shutil.copytree(ROOT / "tests/fixtures/requests_1", tmp_path / "study")

    def status():
        send("status", study, "--json")
        return json.loads(capsys.readouterr().out)

    before, found = contents(study), status()
    assert contents(study) == before
    assert (found["state"], found["budget"]["cycles"]) == ("stopped", [2, 4])
    assert [head for head, _ in found["requests"]] == ["user note", "user queued", "user asked"]
    assert "not yet read" in found["requests"][-1][1]
    with locked(study):
        assert status()["state"] == "running"


def test_a_sweep_of_one_study_is_steered_and_replayed_by_its_own_folder(tmp_path):
    sweep = tmp_path / "sweep"
    study = new_study(tmp_path, *CYCLES, name="sweep/0")
    write_sweep(sweep, [], {"0": read_spec(study)})
    note_and_queue(sweep)
    assert [each.request.kind for each in run(study).requests] == ["note", "variant"]
    replay = race_spec(tmp_path, "proposer=llm", "llm=replay", f"llm.tape='{sweep}'", *CYCLES)
    assert replay.llm["tape"] == str(study)


@pytest.mark.parametrize(
    ("line", "key"),
    [("{}", "cGFkZGVkLXRva2VuLTE=="), ("OPENAI_API_KEY={}  # mine", "plain-token-24680")],
)
def test_a_note_is_masked_of_the_key_in_the_models_key_file(tmp_path, line, key):
    (tmp_path / "key.txt").write_text(line.format(key))
    study = new_study(tmp_path, *CYCLES)
    spec = read_spec(study)
    write_spec(study, replace(spec, llm={**spec.llm, "api_key_file": str(tmp_path / "key.txt")}))
    send("note", study, f"Use {key} for it.")
    assert key[:12] not in (study / "requests.jsonl").read_text()
