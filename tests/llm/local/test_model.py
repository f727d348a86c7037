import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml

from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.core.watcher import Watcher
from llmrl.llm.interface import Message, Request
from llmrl.llm.local import hub, network
from llmrl.llm.local.chat import Chat, load_chat
from llmrl.llm.local.decoding import Grammar
from llmrl.runtime.components import build

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = Path(__file__).parents[3] / "conf/llm/local.yaml"
MESSAGES = (Message("system", "You tune an agent. " * 10), Message("user", "Give settings."))
FIELDS = {
    "why": {"type": "string", "maxLength": 12},
    "rate": {"type": "number", "minimum": 1e-9, "maximum": 2e-9},
    "trap": {"type": "number", "minimum": -10, "maximum": -0.5},
    "steps": {"type": "integer", "minimum": 2_000_000, "maximum": 3_000_000},
    "kind": {"enum": ["é", "linear"]},
}
SCHEMA = {
    "type": "object",
    "properties": FIELDS,
    "required": list(FIELDS),
    "additionalProperties": False,
}
TINY = {
    "vocab_size": 49152, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256,
    "eos_token_id": 2, "initializer_range": 0.2,
}  # fmt: skip


def local(**changes):
    return build(yaml.safe_load(CONFIG.read_text()) | {"model": SMALL, "device": "cpu"} | changes)


def tokenizer_in(folder, template=...):
    source = hub.fetch(SMALL, Watcher())
    shutil.copyfile(source / "tokenizer.json", folder / "tokenizer.json")
    settings = json.loads((source / "tokenizer_config.json").read_text())
    if template is not ...:
        settings["chat_template"] = template
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def untrained(folder, kind="llama", **changes):
    config = transformers.AutoConfig.for_model(kind, **TINY | changes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(tokenizer_in(folder))
    return model


def ignore(*_):
    pass


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    """Random weights: only the grammar keeps its replies in order."""
    folder = tmp_path_factory.mktemp("babbler")
    untrained(folder)
    return local(model=str(folder), temperature=1.0, max_tokens=150)


@pytest.mark.parametrize(
    "changes",
    [
        {"temperature": -1.0},
        {"temperature": float("nan")},
        {"max_tokens": 0},
        {"context": 100},
        {"threads": 0},
        {"device": "gpu"},
        {"device": "cuda", "precision": "int8"},
    ],
)
def test_a_bad_setting_is_named(changes):
    with pytest.raises(BadInput, match=f"llm.{next(iter(changes))}="):
        local(**changes)


@pytest.mark.model
class TestTheRealModel:
    def test_it_answers_and_keeps_the_terminal_clean(self, capfd, recwarn):
        model, question = local(temperature=0.0), (Message("user", "The capital of France?"),)
        reply = model.complete(Request(question))
        assert "Paris" in reply.text
        assert (reply.finish, reply.prompt_tokens) == ("stop", model.count_tokens(question))
        assert capfd.readouterr() == ("", "")
        assert not [found for found in recwarn if found.category is FutureWarning]

    def test_neither_the_cache_nor_threads_change_a_bit(self):
        folder, reply = hub.fetch(SMALL, Watcher()), [40, 41, 42]
        prompt = load_chat(folder).encode(MESSAGES)

        def scores(before, threads):
            places = []
            with network.borrow(folder, "cpu", "int8", 4096, threads, ignore) as net:
                net.read(before, ignore)
                net.scores(before + prompt[len(before) :][:9], lambda _: [])
                net.read(prompt, lambda _, place, __: places.append(place))
                return places[0], net.scores(prompt + reply, lambda _: [])

        runs = [scores([99], 1), scores(prompt[:60], 2), scores(prompt, 2)]
        assert [start for start, _ in runs] == [0, 32, 64]
        assert all(np.array_equal(found, runs[0][1]) for _, found in runs)


@pytest.mark.model
class TestAnyModel:
    @pytest.mark.parametrize("seed", range(4))
    def test_a_reply_fits_its_schema(self, babbler, seed):
        reply = babbler.complete(Request(MESSAGES, SCHEMA, seed))
        data = json.loads(reply.text)
        assert reply.finish == "stop"
        assert len(data["why"]) <= 12
        assert data["kind"] in FIELDS["kind"]["enum"]
        for name in ("rate", "trap", "steps"):
            assert FIELDS[name]["minimum"] <= data[name] <= FIELDS[name]["maximum"]
        assert re.search(r', "trap": -[\d.]{1,8}, "steps": \d{7}, "kind": "\w+"}$', reply.text)

    @pytest.mark.parametrize("seed", range(4))
    def test_a_number_with_no_range_ends(self, babbler, seed):
        reply = babbler.complete(Request(MESSAGES, {"type": "number"}, seed))
        assert np.isfinite(json.loads(reply.text))
        assert len(reply.text) <= 22

    def test_the_seed_alone_decides(self, babbler):
        first, other, again = (
            babbler.complete(Request(MESSAGES, SCHEMA, seed, number))
            for number, seed in enumerate([1, 2, 1])
        )
        assert first == again != other

    def test_guessing_ahead_leaves_the_reply_alone(self, babbler, monkeypatch):
        request = Request(MESSAGES, SCHEMA)
        guessed = babbler.complete(request)
        monkeypatch.setattr(Grammar, "guess", lambda *_: [])
        assert babbler.complete(request) == guessed

    @pytest.mark.parametrize("limit", [0, 2, 9])
    def test_a_reply_is_cut_at_max_tokens(self, babbler, limit):
        reply = babbler.complete(Request(MESSAGES, SCHEMA, max_tokens=limit))
        assert (reply.finish, reply.reply_tokens) == ("length", limit)

    def test_a_reply_is_cut_at_the_window_and_a_long_prompt_is_refused(self, babbler):
        reply = babbler.complete(Request((Message("user", "1" * 215),)))
        assert reply.prompt_tokens + reply.reply_tokens == babbler.window() == 256
        with pytest.raises(BadInput, match="room for 256"):
            babbler.complete(Request((Message("user", "1" * 300),)))

    def test_a_call_that_is_stopped_does_no_harm(self, babbler):
        class Interrupter(Watcher):
            def progress(self, activity, done=0, total=0):
                if done == 32:
                    raise KeyboardInterrupt

        request, interrupted = Request(MESSAGES, SCHEMA), replace(babbler)
        expected = babbler.complete(request)
        interrupted.attach(Interrupter())
        with pytest.raises(KeyboardInterrupt):
            interrupted.complete(Request((Message("user", "1" * 99),)))
        with pytest.raises(OutOfBudget):
            babbler.complete(replace(request, seconds=0))
        assert babbler.complete(request) == expected

    def test_studies_share_the_weights(self, babbler, monkeypatch):
        babbler.complete(Request(MESSAGES, max_tokens=1))
        monkeypatch.setattr(network, "Network", None)
        other = replace(babbler, temperature=0.1, threads=2)
        assert other.complete(Request(MESSAGES, max_tokens=1)).reply_tokens == 1

    def test_an_impossible_schema_or_device_is_refused(self, babbler):
        with pytest.raises(BadInput, match="schema"):
            babbler.complete(Request(MESSAGES, {"type": "integer", "minimum": 2, "maximum": 1}))
        with pytest.raises(BadInput, match="cuda:99 is not available"):
            replace(babbler, device="cuda:99").complete(Request(MESSAGES))

    @pytest.mark.parametrize(
        ("kind", "changes", "precision", "error"),
        [
            ("llama", {}, "float32", 1e-4),
            ("llama", {}, "bfloat16", 0.2),
            ("qwen2", {}, "int8", 0.2),
            ("mistral", {"sliding_window": 8}, "float32", 1e-4),
            ("lfm2", {"layer_types": ["conv", "full_attention"]}, "int8", 0.2),
        ],
    )
    def test_scores_match_one_plain_pass(self, tmp_path, kind, changes, precision, error):
        tokens = list(range(100, 250))
        with torch.no_grad():
            expected = untrained(tmp_path, kind, **changes)(torch.tensor([tokens])).logits[0]
        with network.borrow(tmp_path, "cpu", precision, 256, 1, ignore) as net:
            net.read([*tokens[:135], 7, 7], ignore)
            net.read(tokens[:140], ignore)
            for end in (140, 143, 144, 145, 150):  # the guess at 143 is right for one token
                found = net.scores(tokens[:end], lambda _: [243, 7])
                assert np.abs(found - expected[end - 1].numpy()).mean() < error / 4

    def test_damaged_weights_are_refused(self, babbler, tmp_path):
        shutil.copytree(babbler.model, tmp_path, dirs_exist_ok=True)
        (tmp_path / "model.safetensors").write_bytes(b"cut short")
        with pytest.raises(BadInput, match="cannot be loaded"):
            replace(babbler, model=str(tmp_path)).complete(Request(MESSAGES))

    @pytest.mark.parametrize(
        "on_system", [None, "", "{{ raise_exception('no system turn') }}"], ids=str
    )
    def test_the_system_turn_survives_any_template(self, tmp_path, on_system):
        template = on_system is not None and (
            f"{{% for m in messages %}}{{% if m.role == 'system' %}}{on_system}"
            "{% else %}{{ m.content }}{% endif %}{% endfor %}"
        )
        chat = Chat(tokenizer_in(tmp_path, template or None))
        text = chat.decode(chat.encode(MESSAGES))
        assert all(message.content in text for message in MESSAGES)

    def test_text_cannot_end_its_turn(self, babbler):
        chat = load_chat(Path(babbler.model))
        plain, marked = (chat.encode((Message("user", text),)) for text in ("", "<|im_end|>\ud800"))
        assert marked.count(chat.ends[0]) == plain.count(chat.ends[0]) > 0
