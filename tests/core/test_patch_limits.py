import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.candidates import NO_REASON, Candidate
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob
from llmrl.core.patch_limits import PatchLimits
from llmrl.core.space import Space

LIMITS = PatchLimits(2, {"progress": ("near", "pace"), "safety": ("room", "cost")}, 0.4, True)
PARENT = Candidate({"near": 2.3, "pace": 1.0, "room": 1.5, "cost": -1.1, "other": 5.0})
SPACE = Space(tuple(Knob(name, "", low=-9, high=9) for name in PARENT.values), limits=LIMITS)


def patch(changes, explanation="Timeouts are 0.3."):
    return SPACE.patch(PARENT, changes, explanation=explanation, author="test")


def test_exactly_the_limit_is_allowed_despite_rounding():
    assert patch({"near": 2.3 * 0.6, "cost": -1.54}).changes.keys() == {"near", "cost"}
    assert patch({"near": 3.22, "cost": -0.66, "other": 5.0}).changes.keys() == {"near", "cost"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cost": -1.0}, "changes 1 knob, and must change exactly 2"),
        ({"near": 2.0, "pace": 1.1}, "exactly one safety knob: room or cost"),
        ({"near": 2.0, "pace": 1.1, "room": 1.4}, "changes 3 knobs"),
        ({"other": 5.5, "room": 1.4}, "exactly one progress knob"),
        ({"pace": 1.401, "room": 1.4}, "within 40%, from 0.6 to 1.4"),
        ({"pace": 1.1, "cost": 1.1}, "from -1.54 to -0.66"),
    ],
)
def test_a_broken_limit_is_named(changes, message):
    with pytest.raises(BadValue, match=message):
        patch(changes)


@pytest.mark.parametrize("explanation", ["", " \n", NO_REASON])
def test_an_explanation_is_needed(explanation):
    with pytest.raises(BadValue, match="explanation"):
        patch({"pace": 1.1, "room": 1.4}, explanation)


@given(st.floats(0, 1), st.floats(0, 1))
def test_whatever_is_reachable_is_allowed(one, other):
    knobs = SPACE.reachable(PARENT)
    assert "other" not in knobs
    changes = {"near": knobs["near"].from_unit(one), "cost": knobs["cost"].from_unit(other)}
    if all(PARENT.values[name] != value for name, value in changes.items()):
        assert patch(changes).changes == changes


def test_a_number_with_no_room_is_not_reachable():
    knobs = {
        "zero": Knob("zero", "", low=-1, high=1),
        "two": Knob("two", "", "integer", low=0, high=8),
        "five": Knob("five", "", "integer", low=0, high=6),
    }
    found = PatchLimits(max_change=0.4).reachable(
        knobs, Candidate({"zero": 0.0, "two": 2, "five": 5})
    )
    assert [(name, knob.low, knob.high) for name, knob in found.items()] == [("five", 3, 6)]
