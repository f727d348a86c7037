import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.core.errors import BadReply
from llmrl.llm.parsing import MAX_CHARACTERS, code_blocks, extract_json, strip_reasoning

DATA = {"action": "tune", "variants": [{"rewards.trap": -2.5}]}
TEXT = json.dumps(DATA)
DRAFT = '{"action": "stop"}'
CODE = 'KNOBS = {"action": {"value": 1}}\nTAG = "</think>"\n'
WRAPPERS = [
    "@",
    "Here it is: @. I hope {this} helps, like {rate: 1} or {}.",
    "```json\n@\n```",
    "Answer: ```json\r\n@\r\n```\r\nDone.",
    "```\n@```",
    "```json @```",
    "~~~JSON\n@\n~~~",
    "```json\n@",
    "BEGIN_JSON\n@\nEND_JSON",
    "BEGIN_JSON\n```json\n@\n```\nEND_JSON",
    f"<think>Perhaps {DRAFT}, or {{</think>@",
    f"<THINKING>```json\n{DRAFT}</THINKING>\n@",
    f'Perhaps {DRAFT}, or {{"action": "tu</think>\n@',
    "<think>The trap should cost more.\n@",
    "<think>The trap should cost more.\n```json\n@\n```\n",
    f"@<think>Or perhaps {DRAFT}",
    f"@\n```python\n{CODE}```",
    f"```\n{CODE}```\n```json\n@\n```",
    "@\nOnce more:\n```json\n@\n```",
]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_answer_is_found(wrapper):
    assert extract_json(wrapper.replace("@", TEXT)) == DATA


def test_a_setting_quoted_beside_a_fenced_answer_is_no_second_answer():
    assert extract_json(f'I chose {{"rewards.trap": -2.5}}:\n```json\n{TEXT}\n```') == DATA


def test_slips_are_mended_outside_strings_only():
    text = '{"a": [\u22121, \u20132e\u22123,],\xa0"b": "\u22121,] ,}\nnext\tline",\n}'
    assert extract_json(text) == {"a": [-1, -0.002], "b": "\u22121,] ,}\nnext\tline"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I would raise the rate.", "no JSON"),
        (f"```python\n{CODE}```", "no JSON"),
        (f"<think>{TEXT}</think>", "no JSON"),
        (f"<think>Perhaps {TEXT}, but wait", "think block"),
        (f"<think>Perhaps {DRAFT}, or {TEXT}", "two different"),
        (f"{DRAFT} or {TEXT}", "two different"),
        (f"{DRAFT} or\n```json\n{TEXT}\n```", "two different"),
        (f"```json\n{DRAFT}\n```\n```json\n{TEXT}\n```", "two different"),
        ('{"a": 1} {"a": true}', "two different"),
        (f"{DRAFT} No, rather {TEXT[:-9]}", "exactly one"),
        (TEXT[:-2], "never closed"),
        ("{'action': 'stop'}", "double quotes"),
        ('{"a": 1 "b": {"c": 2}}', "delimiter near"),
        ('{"a": NaN}', "finite"),
        ('{"a": -Infinity}', "finite"),
        ('{"a": 1e999}', "finite"),
        pytest.param('{"a": ' + "9" * 9000 + "}", "finite", id="huge number"),
        ('{"a": {"b": 1, "b": 2}}', "twice"),
        ('{"a": "\\ud800"}', "surrogate"),
        pytest.param('{"a":' * 50_000, "nested", id="deep"),
        pytest.param(TEXT * 5000, "too many", id="many"),
        pytest.param(TEXT + " " * MAX_CHARACTERS, "characters long", id="long"),
    ],
)
def test_what_cannot_be_trusted_is_refused(text, words):
    with pytest.raises(BadReply, match=words):
        extract_json(text)


def test_code_blocks_come_whole_and_from_outside_think_blocks():
    nested = 'DOC = """\n```\n"""\n'
    text = (
        f"<think>```python\ndraft\n```</think>\n```python agent.source\n{CODE}```\n"
        f"1. Then:\n   ```py\n   if x:\n       y\n   ```\n````python\n{nested}````"
    )
    assert code_blocks(text) == [
        ("python agent.source", CODE),
        ("py", "if x:\n    y\n"),
        ("python", nested),
    ]


@pytest.mark.parametrize(
    "text", ["<think>a</think> kept", "a</think>kept", "kept <think>a", "<think></think>kept"]
)
def test_reasoning_is_stripped(text):
    assert strip_reasoning(text) == "kept"


PIECES = st.sampled_from(
    [*'{}[]",:\\\n `1a\u2212', "<think>", "</think>", "\n```\n", "```json\n", "END_JSON", '{"a":']
)
NOISE = st.lists(PIECES, max_size=20).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | NOISE,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NOISE, inner, max_size=3),
    max_leaves=6,
)
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@seeded
@given(VALUES, st.sampled_from([w for w in WRAPPERS if not w.startswith("<think>The")]))
def test_any_object_survives_any_wrapper(value, wrapper):
    data = {"explanation": value}
    text = json.dumps(data, ensure_ascii=False, indent=1)
    assert extract_json(wrapper.replace("@", text)) == data


@seeded
@given(NOISE)
def test_noise_is_parsed_or_refused_and_nothing_else(text):
    assert len(strip_reasoning(text)) <= len(text)
    assert all(isinstance(body, str) for _, body in code_blocks(text))
    with suppress(BadReply):
        assert isinstance(extract_json(text), dict)
