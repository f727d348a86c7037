import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.errors import BadReply
from llmrl.presets.policy_search.parsing import MAX_CHARACTERS, parse_vector

NEW = "params[0]: 1.5, params[1]: -2, params[2]: 0.3"
OLD = "params[0]: 4, params[1]: 4, params[2]: 4"


@pytest.mark.parametrize(
    "reply",
    [
        NEW,
        "params[2] = .3; params[0] = +1.5; params[1] = \u22122.0.",
        "- **params[0]**: 1.5 (more gain)\n- **params[1]**: -2\n- **params[2]**: 3e-1",
        "1. params[0]: 1.5\n2. params[1]: -2\n3. params[2]: 0.3",
        "params0: 1.5, params1: -2, params2: 0.3\r\nBecause params1 = 5 was poor.",
        "params: 1.5; params[1]: -2; params[2]: 0.3",
        "1.5 -2 0.3",
        "1.5\n-2\n0.3\n",
        "params = [\n  1.5,\n  -2,\n  0.3\n]",
        "(1.5, -2, 0.3)\nIt moves away from (4, 4, 4).",
        '{"explanation": "The best was [4, 4, 4].", "params": [1.5, -2, 0.3]}',
        '{"params": [1.5, -2, 0.3], "explanation": "Final answer: [4, 4, 4]"}',
        '{"old": [4, 4, 4], "params": {"1": -2, "0": 1.5, "2": 0.3}}',
        '```json\n{"params[0]": 1.5, "params[1]": -2, "params[2]": 0.3}\n```',
        '{"action": "tune", "explanation": "x", "variants": [{"agent.params": [1.5, -2, 0.3]}]}',
        f"<think>Perhaps\n{OLD}\n</think>\n{NEW}",
        f"{OLD}\nhmm</think>{NEW}",
        f"Let me see.\n```\n{NEW}\n```\nGood luck!",
        f"{NEW}\nThe best so far is:\n{OLD}",
        f"{NEW}. Explanation: it differs from {OLD}.",
        f"The best so far is {OLD}. So I go lower.\n\n{NEW}",
        f"The best so far:\n{OLD}\nNext I try:\n{NEW}",
        f"{OLD}; f(params): 12.00\n{NEW}",
        f"[4, 4, 4] scored 12, so I propose {NEW}",
        f"A draft:\n{OLD}\nFinal answer: {NEW}",
        f"Based on the best results, my new vector is {NEW}, which should help.",
        f"I will try something close to the best one:\n{NEW}",
        f"Here is the next guess, based on the previous results:\n```\n{NEW}\n```",
    ],
)
def test_the_answer_is_found(reply):
    assert parse_vector(reply, 3) == (1.5, -2.0, 0.3)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("12.5", "no new vector"),
        ("I would raise params[1] = 3.", "no new vector"),
        (f"The best so far was {OLD}.", "no new vector"),
        (f"I would try to stay near {OLD}.", "no new vector"),
        (f"<think>{NEW}", "no new vector"),
        (f"params[0]: 1, params[2]: 2\nIt builds on {OLD}.", r"lacks params\[1\]"),
        ("params[0]: 1\nCompare [4, 4, 4] here.", "1 value"),
        ("params[1]: 1, params[2]: 2, params[3]: 3", r"lacks params\[0\]"),
        ("params[0]: 1, params[1]: 2, params[1]: 3, params[2]: 4", "twice"),
        ("1, 2, 3, 4", "4 values"),
        ("1, 2, 1e999", "finite"),
        ("1, 2, NaN", "2 values"),
        (f"Options.\n{NEW}\nor\n{OLD}", "several"),
        (" " * (MAX_CHARACTERS + 1), "long"),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_goes_back(reply, words):
    with pytest.raises(BadReply, match=words):
        parse_vector(reply, 3)


@given(st.data(), st.lists(st.integers(-600, 600).map(lambda n: n / 100), min_size=1, max_size=30))
def test_any_vector_survives_any_form_and_company(data, vector):
    pick = lambda *options: data.draw(st.sampled_from(options))  # noqa: E731
    order, sign = data.draw(st.permutations(range(len(vector)))), pick(": ", "=", " = ")
    answer = pick(
        pick(", ", "; ", "\n").join(f"params[{i}]{sign}{vector[i]}" for i in order),
        json.dumps(vector),
        json.dumps({"params": vector}, indent=pick(None, 2)),
    )
    old = ", ".join(f"params[{i}]: 9" for i in range(len(vector)))
    before = pick("", f"<think>{old}</think>\n", f"The best was {old}.\n\n")
    after = pick("", f"\nThis improves on the previous {old}.", "\nIt took 3 tries.")
    reply = before + pick("{}", "```\n{}\n```").format(answer) + after
    assert parse_vector(reply, len(vector)) == tuple(vector)


@given(st.lists(st.sampled_from([*'[](){}:=,;-+.e"\n 019', "params", "params[0]:", "<think>"])))
def test_noise_gives_a_whole_vector_or_a_bad_reply(pieces):
    with contextlib.suppress(BadReply):
        assert len(parse_vector("".join(pieces), 2)) == 2
