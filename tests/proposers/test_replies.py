import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.core.errors import BadReply
from llmrl.core.knobs import Knob
from llmrl.proposers.hybrid import parse_advice
from llmrl.proposers.replies import parse_reply
from tests.support.toy_study import KNOBS, SOURCE, VALUES, all_judged, start, start_with_code, tune

REWRITTEN = SOURCE.replace("env_reward,", "2 * env_reward,")


def parse(reply, evidence=None, suffix=""):
    return parse_reply(json.dumps(reply) + suffix, evidence or start(), 3)


def changes(*args, **kwargs):
    return [dict(patch.changes) for patch in parse(*args, **kwargs).patches]


def edits(*pairs):
    return {"edits": [{"find": find, "replace": replace} for find, replace in pairs]}


@pytest.mark.parametrize(
    "variant",
    [
        {"agent.discount": 0.99},
        {"discount": 0.99},
        {"agent": {"discount": 0.99}},
        {"agent.discount": 0.99, "agent.replay": 0},
        {"raise": "agent.discount", "to": 0.99},
        [{"raise": "agent.discount", "from": 0.9, "to": 0.99}],
        [{"set": "discount", "to": 0.99}, {"set": "agent.discount", "to": 0.5}],
    ],
)
def test_ways_to_write_a_variant(variant):
    (patch,) = parse(tune(variant)).patches
    assert patch.changes == {"agent.discount": 0.99}
    assert (patch.author, patch.explanation) == ("llm", "Because.")


def test_a_stop_keeps_its_reason():
    proposal = parse({"action": "stop", "explanation": "Good enough."})
    assert proposal.stop and proposal.explanation == "Good enough." and not proposal.patches


def test_repeats_and_extra_variants_are_dropped():
    reply = tune(*({"agent.replay": replay} for replay in (0, 1, 1, 2, 3, 4)))
    assert changes(reply) == [{"agent.replay": replay} for replay in (1, 2, 3)]


def test_a_reply_with_nothing_new_goes_back():
    evidence = all_judged(start(), parse(tune({"agent.replay": 1})), "rejected")
    with pytest.raises(BadReply, match=r"(?s)already tried in cycle 1.*changes nothing"):
        parse(tune({"agent.replay": 1}, {"agent.replay": 0}), evidence)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (tune({"agent.replay": 1}, {"agent.discount": 1.5}), r"Variant 2: .* range, 0 to 1\.$"),
        (tune({"env.slip": 0.5}), "may not be changed"),
        (tune({"agent.discont": 0.5}), "Did you mean agent.discount"),
        (tune({"_target_": "os.system"}), "is not a knob"),
        (tune({"salt": 1}), "is not a knob"),
        (tune({"agent.discount": "0.5"}), "must be a number"),
        (tune({"agent.replay": True}), "must be a number"),
        (tune({"agent.discount": 0.5, "discount": 0.6}), "given twice"),
        (tune([{"raise": "agent.discount"}]), "needs its new value"),
        (tune({"set": "agent.discount", "to": 0.5, "agent.replay": 1}), "each change by itself"),
        (tune({}), "changes nothing"),
        (tune(7), "must be an object"),
        (tune(), '"variants" must be a list'),
        ({"action": "dance", "explanation": ""}, '"action" must be one of'),
        ({"action": "stop"}, '"explanation" must be a string'),
    ],
)
def test_a_bad_reply_goes_back_with_the_reason(reply, reason):
    with pytest.raises(BadReply, match=reason):
        parse(reply)


def test_an_ambiguous_short_name_is_not_guessed():
    twin = Knob("rewards.discount", "Another.", low=0, high=1)
    evidence = start((*KNOBS, twin), VALUES | {"rewards.discount": 0.5})
    with pytest.raises(BadReply, match=r"agent\.discount or rewards\.discount"):
        parse(tune({"discount": 0.7}), evidence)


@pytest.mark.parametrize("action", ["tune", "rewrite"])
@pytest.mark.parametrize(
    ("code", "suffix"),
    [
        (REWRITTEN, ""),
        (edits(("env_reward,", "3 * env_reward,"), ("3 *", "2 *")), ""),
        ({"block": 2}, f"\n```python\nx = 1\n```\nand\n```python\n{REWRITTEN}```"),
    ],
)
def test_ways_to_write_code(action, code, suffix):
    reply = tune({"rewards.source": code}, action=action)
    assert changes(reply, start_with_code(), suffix) == [{"rewards.source": REWRITTEN}]


def test_a_fence_around_the_json_is_not_a_block():
    reply = json.dumps(tune({"rewards.source": {"block": 1}}))
    text = f"```json\n{reply}\n```\n```python\n{REWRITTEN}```"
    (patch,) = parse_reply(text, start_with_code(), 3).patches
    assert patch.changes == {"rewards.source": REWRITTEN}


def test_a_rewrite_may_set_the_knob_that_it_declares():
    source = SOURCE.replace('"bonus"', '"tip"')
    (changed,) = changes(tune({"rewards.source": source, "rewards.tip": 0.5}), start_with_code())
    assert changed["rewards.tip"] == 0.5


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (edits(("def reward(envreward):", "")), r"nearest line is 'def reward\(env_reward\):'"),
        (edits(("env_reward", "r")), "more than once, on lines 4 and 6"),
        (edits(("def reward", "def pay"), ("def reward", "")), r"Edit 2 .* apply in order"),
        (edits(("", "x")), "not blank"),
        (edits(("):", ")")), "line 4"),
        (edits(), "needs 1 to 50 edits"),
        ({"block": 1}, "has 0 fenced blocks"),
        (7, "the whole text as a string"),
    ],
)
def test_bad_code_is_explained(code, reason):
    with pytest.raises(BadReply, match=reason):
        parse(tune({"rewards.source": code}), start_with_code())


def test_marked_regions_hold():
    marked = SOURCE.replace("    bonus =", "    # llmrl: begin\n    bonus =")
    evidence = start_with_code(marked.replace("    return", "    # llmrl: end\n    return"))
    assert changes(tune({"rewards.source": edits(("bonus = ", "bonus = -"))}), evidence)
    with pytest.raises(BadReply, match="may change only between"):
        parse(tune({"rewards.source": edits(("env_reward,", "0,"))}), evidence)


def test_text_is_set_or_edited():
    layout = Knob("env.train_layout", "A map.", "text")
    evidence = start([layout], {layout.name: "S./.G"}, ("env.*",))
    reply = tune({layout.name: "SX/.G"}, {layout.name: edits((".G", "XG"))})
    assert changes(reply, evidence) == [{layout.name: "SX/.G"}, {layout.name: "S./XG"}]


NAMES = [*VALUES, "rewards.source", "rewards.bonus", "agent", "discount", "bonus"]
KEYS = ["raise", "lower", "set", "to", "from", "edits", "find", "replace", "block"]
WORDS = st.sampled_from(NAMES + KEYS)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats(0, 1) | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(DATA, max_size=3), st.sampled_from(["tune", "advise"]))
def test_any_json_is_allowed_or_goes_back(variants, action):
    evidence = start_with_code()
    text = json.dumps(tune(*variants, action=action) | {"moves": variants})
    tunable = set(evidence.space.tunable(evidence.incumbent))
    try:
        assert all(set(p.changes) <= tunable for p in parse_reply(text, evidence, 3).patches)
    except BadReply as error:
        assert str(error)
    try:
        moves = parse_advice(text, evidence).moves
        assert all(move.knob in tunable and 0 <= move.low <= move.high <= 1 for move in moves)
    except BadReply as error:
        assert str(error)
