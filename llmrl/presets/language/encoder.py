"""A pretrained text encoder: one unit vector for each text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmrl.core.errors import BadInput, Halt
from llmrl.core.watcher import Watcher
from llmrl.llm.local import hub

_MOST_TOKENS = 256

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class Encoder:
    """The mean of a model's last layer. Each text is read alone and once, so order cannot tell."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._known: dict[str, NDArray[np.float64]] = {}
        self._parts: tuple[Any, Any] | None = None

    def describe(self) -> str:
        """Where its files will come from. Raises `BadInput` for a name that is not a model."""
        with _as_encoder():
            return hub.describe(self.name)

    def load(self, watcher: Watcher | None = None) -> tuple[Any, Any]:
        """Its tokenizer and its network."""
        if self._parts is None:
            import transformers

            from llmrl.llm.local.chat import loading

            with _as_encoder():
                folder = hub.fetch(self.name, watcher or Watcher())
                with loading(folder):
                    options = {"local_files_only": True, "trust_remote_code": False}
                    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
                    network = transformers.AutoModel.from_pretrained(folder, **options)
            network = network.get_encoder() if network.config.is_encoder_decoder else network
            self._parts = tokenizer, network.float().eval()
        return self._parts

    def embed(self, texts: Sequence[str]) -> NDArray[np.float64]:
        for text in texts:
            if text not in self._known:
                self._known[text] = self._read(text)
        return np.array([self._known[text] for text in texts])

    def _read(self, text: str) -> NDArray[np.float64]:
        import torch

        tokenizer, network = self.load()
        readable = text.encode(errors="replace").decode().strip() or "."
        ids = tokenizer(readable, truncation=True, max_length=_MOST_TOKENS)["input_ids"]
        with torch.inference_mode():
            layer = network(input_ids=torch.tensor([ids])).last_hidden_state
        vector: NDArray[np.float64] = layer[0].double().mean(dim=0).numpy()
        return vector / np.linalg.norm(vector)


@lru_cache(maxsize=4)
def encoder(name: str) -> Encoder:
    """One for each name, so that its weights and its vectors are shared. It loads nothing yet."""
    return Encoder(name)


@contextmanager
def _as_encoder() -> Iterator[None]:
    """The hub's messages speak of chat models."""
    try:
        yield
    except (BadInput, Halt) as error:
        cause = str(error).partition("\n")[0].replace("llm.model", "language.encoder")
        raise type(error)(
            f"{cause}\nGive a text model's name on huggingface.co, such as {DEFAULT_ENCODER}, "
            "or a folder that holds one."
        ) from None
