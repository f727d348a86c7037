import math
import os
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.rewards.hprs.expressions import BadExpression, floats, parse

ENV = SimpleNamespace(
    hull=SimpleNamespace(position=(3.0, 4.0)),
    crashed=True,
    label="a secret",
    os=os,
    steps=(n for n in range(3)),
    close=lambda: None,
)
SCOPE = {"state": np.array([1.0, -2.0, 0.5]), "env": ENV, "x": 2.0}


def value(text):
    with np.errstate(all="ignore"):
        return floats(parse(text, SCOPE).evaluate(SCOPE))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("state[0] + 0.5*abs(state[-2])", 2),
        ("max(x, state[2]) - min(state)", 4),
        ("np.linalg.norm(env.hull.position)", 5),
        ("np.sum(state[:2] ** 2)", 5),
        ("float(env.crashed)", 1),
        ("np.pi / 3", math.pi / 3),
        ("1 if 0 < x < 2 else -1", -1),
        ("x in (1, 2) and not 0", 1),
        ("0 or 7 // x % 2", 1),
        ("9 ** 9 ** 9 ** 9", math.inf),
        ("len([1] * 10 ** 12)", 1),
    ],
)
def test_it_works_out(text, expected):
    assert value(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "calls __import__"),
        ("env.close()", "calls env.close"),
        ("np.load(x)", "calls np.load"),
        ("np.abs(state, state)", "takes 1 to 1"),
        ("np.abs(state, out=state)", "no named arguments"),
        ("env.__class__", "not allowed"),
        ("env.os.environ", "reaches a module"),
        ("env.steps.gi_frame", "reaches a generator"),
        ("[n for n in state]", "not allowed"),
        ("(x := 3)", "not allowed"),
        ("'a' * 3", "not allowed"),
        ("stat[0]", "Did you mean state?"),
        ("1 +", "not an expression"),
        ("-" * 900 + "1", "nested over 50"),
        ("1" * 1001, "over the limit"),
    ],
)
def test_it_refuses(text, message):
    with pytest.raises(BadExpression, match=message):
        value(text)


def test_an_error_never_quotes_a_value():
    with pytest.raises(BadExpression, match="met a str") as caught:
        value("float(env.label)")
    assert "secret" not in str(caught.value)


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "1.5", "-3.0", "state[1]"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("({} if {} < {} <= 2 else 0.0)".format, inner, inner, inner),
    ),
    max_leaves=10,
)


@given(ARITHMETIC)
def test_it_agrees_with_python(text):
    assert value(text) == eval(text, dict(SCOPE))
