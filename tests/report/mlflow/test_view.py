import html
import json
from dataclasses import replace

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import USER, Candidate, Proposal
from llmrl.core.requests import UserRequest
from llmrl.core.verdicts import Finalist, Interval, Screened, Verdict
from llmrl.llm.interface import Call, Message, Reply
from llmrl.report import study_text
from llmrl.report.mlflow.runs import DESCRIPTION_TAG
from llmrl.report.mlflow.saved_views import LANDING_TAG, view_tags
from llmrl.report.mlflow.view import build_view
from llmrl.search.folder import read_study
from tests.support.records import (
    BASELINE,
    BEST,
    ending_events,
    finished,
    fold,
    make_spec,
    measured,
    patch,
    search_events,
)
from tests.support.studies import ROOT


def view_of(record, calls=()):
    return build_view(record, ROOT / "no such study", calls)


def test_the_study_leads_with_its_claim_and_labels_whose_settings_are_whose():
    study = view_of(record := finished()).parent
    claim, changes, cost = study.tags[DESCRIPTION_TAG].split("\n\n")
    assert claim == f"**{study_text.claim(record)}**"
    assert changes.startswith("Baseline -> best: agent.learning_rate 0.1 -> 0.5, agent.discount")
    assert "4 LLM calls" in cost
    assert "agent.discount" not in study.params
    assert study.params["baseline.agent.discount"] == "0.9"
    assert study.tags["best.agent.discount"] == "0.99"


def test_every_column_of_the_first_view_is_filled():
    study = view_of(finished(make_spec(budget=Budget(6, usd=2.5)))).parent
    held = {"metrics": {name for name, _ in study.points}, "params": study.params}
    held["tags"] = study.tags
    columns = json.loads(json.loads(view_tags()[LANDING_TAG])["state"])["selectedColumns"]
    assert {"metrics.`test.gain_low`", "params.`objective`", "tags.`budget`"} <= set(columns)
    for column in columns:
        kind, name = column.split(".", 1)
        assert name.strip("`") in held[kind]
    assert study.tags["budget"] == "6 cycles, $2.5"


def test_changes_are_unproven_until_they_win_the_final_test():
    study = view_of(fold(search_events())).parent
    assert study.tags["changes"].startswith("unproven: ")
    assert "best (unproven): " in study.tags[DESCRIPTION_TAG]
    assert "best.agent.discount" not in study.tags

    assert view_of(finished(half_width=4)).parent.tags["changes"].startswith("unproven: ")
    assert view_of(finished()).parent.tags["changes"].startswith("agent.")

    stopped, tested, end = ending_events(best=BASELINE, score=-2.0, half_width=0)
    lost = Finalist(BEST, measured(-3.0, 50), Interval(-1.0, -1.5, -0.5))
    test = events.Tested(replace(tested.test, finalist=lost))
    view = view_of(fold([*search_events(), stopped, test, end]))
    assert "Tested and not kept: agent.learning_rate" in view.parent.tags[DESCRIPTION_TAG]
    assert view.parent.tags["best.agent.discount"] == "0.9"
    last = view.children[-1]
    assert (last.params["agent.discount"], last.points["score", 0]) == ("0.99", -3.0)


def test_studies_typed_alike_or_nearly_so_have_names_of_their_own():
    typed = ("proposer=llm", "hydra.run.dir=x", "budget.cycles=3", "agent.discount=0.5", "seed=7")
    first, second = (
        view_of(finished(make_spec(study_id=name, overrides=typed))).parent.name for name in "ab"
    )
    assert first != second
    assert first[5:] == second[5:] == " gridworld llm seed=7 agent.discount=0.5"


def test_a_race_s_trainings_last_as_long_as_they_took():
    record = read_study(ROOT / "tests/fixtures/race_1")
    view = view_of(record)
    trainings = [run for run in view.children if run.name.startswith("run ")]
    assert [run.seconds for run in trainings] == [run.seconds for run in record.race.runs]
    assert view.parent.tags["budget"] == f"{record.budget.trainings} trainings"


def test_the_users_requests_are_credited_to_them():
    own = patch(BASELINE, {"agent.discount": 0.5}, author=USER)
    verdict = Verdict("rejected", "No better.", (Screened("rejected", "No better.", measured(-3)),))
    asked = [UserRequest("note", "Keep it stable."), UserRequest("variant", variant=own.candidate)]
    history = [events.Requested(request, 1, 0) for request in (*asked, UserRequest("finish"))]
    history += [events.Proposed(1, Proposal((own,)), Spent()), events.Judged(1, verdict)]
    view = view_of(fold(history))
    description = view.parent.tags[DESCRIPTION_TAG]
    for words in ('User note: "Keep it stable."', "User queued: agent.discount", "User asked: "):
        assert words in description
    assert [run.tags["author"] for run in view.children] == ["user"]


def test_a_description_holds_no_markup_or_key_of_a_user_or_a_model(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-_0123456789")
    words = f"![a](http://127.0.0.1/a) <img src=b> |*c* :octocat: {key}"
    code = f"x = 2\n'''\n</pre>\n```\n{words}\n'''\n"
    setup = replace(make_spec().setup, edit=("a.py",))
    baseline = Candidate({"agent.name": "plain", "a.py": "x = 1\n"})
    record = fold([], make_spec(baseline=baseline, setup=setup, edited={"a.py": "x = 1\n"}))
    record.accepted.append(Candidate({"agent.name": words, "a.py": code}))
    record.apply(events.Requested(UserRequest("note", words), 1, 0), 1)
    description = view_of(record).parent.tags[DESCRIPTION_TAG]
    for markup in ("[", "<img", "://", "*c", ":octocat", "`"):
        assert markup not in description
    text = html.unescape(description)
    assert description.count("</pre>") == 1 and "-x = 1\n+x = 2" in text
    assert text.count("<img src=b>") == 3 and "0123456789" not in text


def test_replies_and_results_have_no_long_lines_and_lose_nothing(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-" + "0123456789" * 9)
    said = {"explanation": "Look further ahead. " * 20, "code": "a = 1\nb = '\\n'\n", "key": key}
    call = Call(1, 1, "m", (Message("user", "x" * 300),), Reply(json.dumps(said)), 0, 0)
    view = view_of(fold(search_events(said["explanation"]) + ending_events()), [call])
    texts = view.children[1].texts | {"result.txt": view.parent.texts["result.txt"]}
    assert max(len(line) for text in texts.values() for line in text.splitlines()) <= 72
    assert texts["prompt.txt"].count("x") == 300
    reply = texts["reply.txt"]
    assert " ".join(reply.split()).count("Look further ahead.") == 20
    assert "a = 1\\n\nb = '\\\\n'\\n\n" in reply and "0123" not in reply
