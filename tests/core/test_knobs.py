import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.candidates import Candidate, unified_diff
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob
from llmrl.core.space import Space

RATE = Knob("agent.rate", "", low=0.001, high=1, scale="log")
DEPTH = Knob("agent.depth", "", "integer", 0, 8)
SWITCH = Knob("agent.switch", "", "choice", choices=(False, True))
VECTOR = Knob("agent.params", "", "vector", -6, 6, size=2)
SOURCE = Knob("agent.source", "", "code")
SPACE = Space((RATE, DEPTH, SWITCH, VECTOR), tune=("agent.rate", "agent.depth", "agent.params"))
START = SPACE.candidate(
    {"agent.rate": 0.1, "agent.depth": 0, "agent.switch": False, "agent.params": [0, 0]}
)

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


def patch(space, parent, changes):
    return space.patch(parent, changes, explanation="", author="test")


@given(st.sampled_from(["linear", "log", "near_low", "near_high"]), st.floats(0, 1))
def test_every_scale_stays_in_range_and_inverts(scale, unit):
    knob = Knob("a.b", "", low=0.01, high=2, scale=scale)
    value = knob.check(knob.from_unit(unit))
    assert knob.to_unit(value) == pytest.approx(unit, abs=0.01)


@pytest.mark.parametrize(
    ("knob", "value"),
    [
        (RATE, 1.5), (RATE, math.nan), (RATE, True), (RATE, "0.5"), (RATE, 10**400),
        (DEPTH, 1.5), (SWITCH, 1), (VECTOR, [1]), (VECTOR, [0, 7]), (SOURCE, 3),
    ],
)  # fmt: skip
def test_a_wrong_value_is_refused_by_name(knob, value):
    with pytest.raises(BadValue, match=knob.name):
        knob.check(value)


def test_equal_values_have_one_id():
    spelt_otherwise = {"agent.params": (-0.0, 0.0), "agent.depth": 0.0}
    assert SPACE.candidate({**START.values, **spelt_otherwise}).id == START.id


@given(
    st.dictionaries(st.sampled_from([*START.values, "type", "seed"]), anything | st.floats(0, 1))
)
def test_a_patch_is_refused_or_changes_only_open_knobs_within_range(changes):
    try:
        made = patch(SPACE, START, changes)
    except BadValue as error:
        assert error.problem
    else:
        assert made.changes and set(made.changes) <= set(SPACE.tune) & set(changes)
        assert SPACE.candidate(made.candidate.values) == made.candidate


def declaring(**values):
    knobs = {name: {"value": value, "low": 0, "high": 1} for name, value in values.items()}
    return f"KNOBS = {knobs}\n"


def test_a_rewrite_keeps_tuned_values_only_where_their_declaration_stands():
    space = Space((SOURCE,))
    first = space.candidate({"agent.source": declaring(kept=0.1, reset=0.1, gone=0.1)})
    tuned = patch(space, first, {"agent.kept": 0.5, "agent.reset": 0.5}).candidate
    source = declaring(kept=0.1, reset=0.2, new=0.3)
    assert patch(space, tuned, {"agent.source": source, "agent.new": 0.4}).candidate.values == {
        "agent.source": source, "agent.kept": 0.5, "agent.reset": 0.2, "agent.new": 0.4,
    }  # fmt: skip


@pytest.mark.parametrize(
    "source",
    ["def f(:", "KNOBS = make()", "KNOBS = {'a': 1}", declaring(type=0.1), declaring(a=2), "\0"],
)
def test_broken_source_is_refused_without_running(source):
    with pytest.raises(BadValue, match="agent"):
        Space((SOURCE,)).candidate({"agent.source": source})


@pytest.mark.parametrize(
    "rewrite",
    [
        "a = 2\n# llmrl: begin\nb = 1\n# llmrl: end\n",
        "a = 1\nb = 2\n",
        "a = 1\n# llmrl: begin\nb = 1\n# llmrl: end\n# llmrl: begin\nc = 1\n# llmrl: end\n",
    ],
)
def test_only_marked_regions_may_change(rewrite):
    space, source = Space((SOURCE,)), "a = 1\n# llmrl: begin\nb = 1\n# llmrl: end\n"
    parent = space.candidate({"agent.source": source})
    assert patch(space, parent, {"agent.source": source.replace("b = 1", "b = 2\nc = 3")})
    with pytest.raises(BadValue, match="only between"):
        patch(space, parent, {"agent.source": rewrite})


def test_a_diff_shows_changed_lines_alone():
    old, new = (Candidate({"a.x": 1, "a.source": f"keep\n{line}\n"}) for line in ("old", "new"))
    assert unified_diff(old, new).splitlines()[3:] == [" keep", "-old", "+new"]
