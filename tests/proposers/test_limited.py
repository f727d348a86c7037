"""The prompt and the schema, under the preset's limits on a patch."""

import json
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator
from llguidance import LLMatcher

from llmrl.core.errors import BadReply
from llmrl.core.knobs import Knob
from llmrl.core.monitor import Segment
from llmrl.core.patch_limits import PatchLimits
from tests.support.toy_study import option, start

PACE, CRASH = "rewards.delta_dist_weight", "rewards.collision_penalty"
LIMITS = PatchLimits(2, {"progress": (PACE,), "safety": (CRASH,)}, 0.4, explained=True)


def question(success=0.9, collisions=0.0):
    evidence = start([Knob(n, "", low=0.1, high=99) for n in (PACE, CRASH)], {PACE: 1, CRASH: 20})
    rates = {"success_rate": success, "timeout_rate": 1 - success, "collision_rate": collisions}
    evidence = replace(
        evidence,
        space=replace(evidence.space, limits=LIMITS),
        measurement=replace(evidence.measurement, metrics={"score": 0.0, **rates}),
        segment=Segment(evidence.incumbent, (), rates),
    )
    return option("proposer", "llm", prompt="short").sample_question(evidence, 1)


@pytest.mark.parametrize(
    ("safety", "allowed"),
    [
        ({"lower": CRASH, "from": 20, "to": 12}, True),
        ({"raise": CRASH, "from": 20, "to": 28}, True),
        ({"lower": CRASH, "from": 20, "to": 11.9}, False),
        ({"lower": PACE, "from": 1, "to": 0.8}, False),
    ],
)
def test_the_schema_agrees_with_the_parser(safety, allowed):
    asked, progress = question(), {"raise": PACE, "from": 1, "to": 1.2}
    variants = [{"progress": progress, "safety": safety}]
    reply = {"explanation": "Timeouts are 0.1.", "action": "tune", "variants": variants}
    grammar = LLMatcher.grammar_from_json_schema(json.dumps(asked.schema))
    assert LLMatcher.validate_grammar(grammar) == ""
    assert Draft202012Validator(asked.schema).is_valid(reply) == allowed
    if allowed:
        assert asked.parse(json.dumps(reply)).patches[0].changes == {PACE: 1.2, CRASH: safety["to"]}
    else:
        with pytest.raises(BadReply):
            asked.parse(json.dumps(reply))


def test_small_steps_are_asked_for_unless_success_is_very_low():
    fine, failing = (question(success).render(0)[-1].content for success in (0.9, 0.5))
    assert f"{CRASH} 16 or 24" in fine and "go to the end" not in fine
    assert f"{CRASH} 16 or 24" not in failing and "go to the end" in failing


def test_the_diagnosis_follows_the_commoner_failure():
    assert f"could lower {CRASH}" in question().render(0)[-1].content
    assert f"could raise {CRASH}" in question(collisions=0.3).render(0)[-1].content
