import json

import jsonschema
import pytest

from llmrl.core.errors import BadReply, Halt
from llmrl.core.watcher import Watcher
from llmrl.driver.planning.plan import plan_rows
from llmrl.llm.tape import read_calls
from llmrl.presets.language.guidance import Brief, ask_curriculum, ask_goals, ask_skills
from llmrl.presets.language.labelling import ModelLabeller, PersonLabeller
from llmrl.presets.language.preset import Comparison, Language
from tests.support.language import DOOR, GOAL, KEY, skills_reply, spec_of
from tests.support.toy_study import scripted

A, B = (("shared", "high"),), (("shared", "low"),)


@pytest.fixture(scope="module")
def brief():
    return Brief("Get out.", Language.of(spec_of("env=key_door").setup), visited={KEY: 0.25})


@pytest.mark.parametrize(
    ("asking", "reply", "knob"),
    [
        (ask_skills, skills_reply(KEY, KEY, GOAL), f"step 1: {KEY}; step 3: {GOAL}"),
        (
            ask_skills,
            json.dumps({"skills": [{"name": "a;b:c", "subgoal": DOOR}]}),
            f"a b c: {DOOR}",
        ),
        (
            ask_goals,
            json.dumps({"goals": [DOOR], "actions": ["the agent moves up"]}),
            f"{DOOR}; the agent moves up",
        ),
        (ask_curriculum, '{"order": ["door_open", "has_key"]}', "door_open; has_key"),
    ],
)
def test_a_reply_that_fits_the_schema_becomes_a_knob(brief, asking, reply, knob):
    ask = asking(brief)
    jsonschema.validate(json.loads(reply), ask.schema)
    assert ask.read(reply) == knob


@pytest.mark.parametrize("asking", [ask_skills, ask_goals, ask_curriculum])
@pytest.mark.parametrize("entries", [[], None, "text", [3], [{"subgoal": "fly"}], [["x"]]])
def test_any_other_reply_is_sent_back(brief, asking, entries):
    with pytest.raises(BadReply):
        asking(brief).read(json.dumps(dict.fromkeys(("skills", "goals", "order"), entries)))


def test_the_exploration_guide_is_told_what_has_been_visited(brief):
    prompt = ask_goals(brief).messages[-1].content
    assert f"{KEY}: 25%" in prompt and f"{DOOR}: never" in prompt and "Get out." in prompt


@pytest.mark.parametrize(
    ("answers", "label"),
    [("A B", "a"), ("B A", "b"), ("A A", "tie"), ("tie B", "a"), ("? ? ?", "skipped")],
)
def test_a_model_is_asked_in_both_orders(tmp_path, answers, label):
    replies = [json.dumps({"better": answer}) for answer in answers.split()]
    labelled = ModelLabeller(scripted(tmp_path, *replies), "a script")(0, "Rise.", A, B)
    assert labelled == Comparison("Rise.", A, B, label, "a script")
    if label != "skipped":
        shown = [call.messages[-1].content for call in read_calls(tmp_path)]
        assert shown == ["Task: Rise.\nA: high\nB: low", "Task: Rise.\nA: low\nB: high"]


def test_a_person_sees_both_clips_and_may_stop(monkeypatch, capsys):
    typed = ["", "both", " B ", "q"]

    def answer(_):
        if not typed:
            raise EOFError
        return typed.pop(0)

    monkeypatch.setattr("builtins.input", answer)
    label = PersonLabeller(Watcher(), 3)
    assert label(0, "Rise.", A, B) == Comparison("Rise.", A, B, "b", "a person")
    assert "A  1. shared, high*\n  B  1. shared, low*" in capsys.readouterr().out
    assert label(1, "Rise.", A, B) is None
    with pytest.raises(Halt, match="input has ended"):
        label(1, "Rise.", A, B)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        (["env=frozenlake"], True),
        (["env=frozenlake", "use_curriculum=false"], False),
        (["env=key_door"], False),
    ],
)
def test_the_plan_says_when_there_is_nothing_to_make_a_curriculum_of(tmp_path, settings, told):
    (tmp_path / "replies.json").write_text('["{}"]')
    model = ["llm=scripted", f"llm.replies='{tmp_path / 'replies.json'}'"]
    spec = spec_of("proposer=guide", *model, *settings)
    rows = dict(plan_rows(spec, spec.budget))
    assert ("no easier versions" in rows.get("curriculum", "")) == told
