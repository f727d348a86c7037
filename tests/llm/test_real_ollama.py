"""Against a real Ollama: LLMRL_TEST_OLLAMA is its URL, and LLMRL_TEST_OLLAMA_MODEL a model."""

import os

import pytest

from llmrl.core.errors import BadInput
from llmrl.llm.interface import Message, Request, TooLong
from llmrl.llm.tape import read_calls
from tests.support.models import model, question, talk

URL = os.environ.get("LLMRL_TEST_OLLAMA")
pytestmark = pytest.mark.skipif(not URL, reason="LLMRL_TEST_OLLAMA names no server")


def ollama(**settings):
    name = os.environ.get("LLMRL_TEST_OLLAMA_MODEL", "smollm2:135m")
    return model("ollama", **{"model": name, "api_base": URL, "num_ctx": 512} | settings)


def test_a_reply_follows_the_schema_and_the_estimate_errs_high(tmp_path):
    action = {"action": {"enum": ["tune", "stop"]}}
    schema = {"type": "object", "properties": action, "required": ["action"]}
    llm = ollama()
    answer = talk(llm, tmp_path).ask(question(schema=schema | {"additionalProperties": False}))
    assert answer["action"] in ("tune", "stop")
    call = next(read_calls(tmp_path))
    assert 0 < call.reply.prompt_tokens <= llm.count_tokens(call.messages)


@pytest.mark.parametrize("turns", [1, 41])
def test_an_oversize_prompt_is_an_error_even_past_the_guard(turns):
    """Ollama has two ways to cut: inside one message, and by dropping the oldest."""
    text = "one two three " * (800 // turns)
    messages = tuple(Message("assistant" if n % 2 else "user", text) for n in range(turns))
    with pytest.raises(TooLong) as caught:
        ollama().complete(Request(messages, max_tokens=4))
    assert not caught.value.billed


def test_a_reply_that_reaches_the_end_of_the_window_stops_there():
    prompt = (Message("user", "one two three " * 150),)
    endless = {"type": "array", "items": {"type": "integer"}, "minItems": 200}
    reply = ollama().complete(Request(prompt, endless, max_tokens=300))
    assert reply.finish == "length"
    assert reply.prompt_tokens + reply.reply_tokens <= 512 + 1  # the last token is not fed back


def test_a_wrong_model_fails_at_once(tmp_path):
    with pytest.raises(BadInput, match="ollama pull no-such-model"):
        talk(ollama(model="no-such-model"), tmp_path).ask(question())
