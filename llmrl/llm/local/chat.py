"""Turning messages into a model's tokens, and its tokens into text."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jinja2
import llguidance.hf
import transformers

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.llm.interface import Message


@contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers' log and progress bars off the terminal."""
    log = transformers.utils.logging
    level = log.get_verbosity()
    log.set_verbosity(log.CRITICAL)
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Explain a failure to read a model's files."""
    try:
        with quietly():
            yield
    except Exception as error:  # transformers, tokenizers and safetensors share no base class
        raise BadInput(
            f"The model in {folder} cannot be loaded ({shorten(str(error), 300)}).\n"
            "Choose a chat model that transformers supports without custom code and that fits in "
            "memory. If its files are damaged, download them again."
        ) from None


class Chat:
    def __init__(self, folder: Path) -> None:
        with loading(folder):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False
            )
            self.ends = self._end_tokens(folder)
            self.vocabulary = llguidance.hf.from_tokenizer(self._tokenizer, eos_token=self.ends[0])
        added = self._tokenizer.added_tokens_decoder.values()
        marks = [re.escape(token.content) for token in added if token.special]
        self._marks = re.compile("|".join(marks) or "(?!)")

    def encode(self, messages: tuple[Message, ...]) -> list[int]:
        turns = [{"role": turn.role, "content": self._plain(turn.content)} for turn in messages]
        templated = bool(self._tokenizer.chat_template)
        with quietly():
            text = self._render(turns) if templated else _transcript(turns)
            return list(self._tokenizer.encode(text, add_special_tokens=not templated))

    def decode(self, tokens: list[int]) -> str:
        return str(self.vocabulary.decode_str(tokens))

    @functools.cached_property
    def number_tokens(self) -> list[int]:
        """The tokens that could make a number longer."""
        pieces = (self.vocabulary.decode_bytes([i]) for i in range(self.vocabulary.vocab_size))
        return [i for i, piece in enumerate(pieces) if piece and piece[0] in b"0123456789.eE"]

    def _end_tokens(self, folder: Path) -> list[int]:
        """A chat model may end its turn with another token than the one that ends a text."""
        ends = [self._tokenizer.eos_token_id]
        if (folder / "generation_config.json").is_file():
            more = transformers.GenerationConfig.from_pretrained(folder).eos_token_id
            ends += more if isinstance(more, list) else [more]
        if all(token is None for token in ends):
            raise ValueError("it has no token that ends a reply")
        return [token for token in ends if token is not None]

    def _plain(self, text: str) -> str:
        """Text that cannot end its turn: a zero-width space breaks up each control token."""
        text = text.encode(errors="replace").decode()
        return self._marks.sub(lambda mark: f"{mark[0][0]}\u200b{mark[0][1:]}", text)

    def _render(self, turns: list[dict[str, str]]) -> str:
        """Some templates refuse a system turn, and some drop it: then it joins the user's."""
        apply = functools.partial(
            self._tokenizer.apply_chat_template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        system = [turn["content"].strip() for turn in turns if turn["role"] == "system"]
        with suppress(jinja2.TemplateError):
            text = str(apply(turns))
            if all(content in text for content in system):
                return text
        try:
            return str(apply(_alternating(turns)))
        except jinja2.TemplateError as error:
            raise BadInput(
                f"The model's chat template refuses the prompt ({shorten(str(error))}).\n"
                "Choose another llm.model."
            ) from None


def _alternating(turns: list[dict[str, str]]) -> list[dict[str, str]]:
    merged: list[dict[str, str]] = []
    for turn in turns:
        role = "assistant" if turn["role"] == "assistant" else "user"
        if merged and merged[-1]["role"] == role:
            merged[-1]["content"] += f"\n\n{turn['content']}"
        else:
            merged.append({"role": role, "content": turn["content"]})
    return merged


def _transcript(turns: list[dict[str, str]]) -> str:
    """The prompt for a model that has no chat template."""
    lines = [f"{turn['role'].title()}:\n{turn['content']}\n\n" for turn in turns]
    return "".join(lines) + "Assistant:\n"


@functools.lru_cache(maxsize=4)
def load_chat(folder: Path) -> Chat:
    return Chat(folder)
