"""The loaded weights, and the attention cache that lets a call skip what the last one read."""

import gc
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from llmrl.core.errors import BadInput
from llmrl.llm.local.chat import loading, quietly
from llmrl.llm.local.int8 import MOST_THREADS, Threads, quantize

Report = Callable[[str, int, int], None]

_lock = threading.Lock()
_loaded: dict[tuple[Path, str, str, int], "Network"] = {}


class _Layer(DynamicLayer):  # type: ignore[misc]
    """Keys and values written in place. The usual layer copies them all for every token."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.length = 0
        self._capacity = capacity
        self._stores: list[Any] = []

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        if not self._stores:
            self.lazy_initialization(keys, values)
            shapes = [(*new.shape[:2], self._capacity, new.shape[3]) for new in (keys, values)]
            self._stores = [keys.new_empty(shape) for shape in shapes]
        end = self.length + keys.shape[2]
        for store, new in zip(self._stores, (keys, values), strict=True):
            store[:, :, self.length : end] = new
        self.length = end
        self.keys, self.values = (store[:, :, :end] for store in self._stores)
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self.length


class Network:
    """Scores the next token. `read` a prompt, then ask for `scores` as the reply grows.

    Rounding depends on which tokens pass through together. So a prompt is read in blocks at fixed
    places, and only such blocks are reused: a call's arithmetic is the same whatever came before.
    """

    def __init__(self, folder: Path, device: str, precision: str, window: int) -> None:
        self.threads = Threads()
        self._device = device
        self._block = 32 if precision == "int8" else 128
        with loading(folder):
            self._model, found = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype="auto" if precision == "int8" else getattr(torch, precision),
                local_files_only=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
            if found["missing_keys"]:  # transformers would fill them with random numbers
                raise ValueError(f"its weights lack {min(found['missing_keys'])}")
            if precision == "int8":
                quantize(self._model, self.threads)
            self._model.to(device)
            self._cache = DynamicCache(config=self._model.config)
        accepted = inspect.signature(self._model.forward).parameters
        names = ("cache", "cache_params")  # it depends on the model and on transformers' version
        self._cache_name = next((name for name in names if name in accepted), "past_key_values")
        attention = (DynamicLayer, DynamicSlidingWindowLayer)
        # A recurrent layer's state cannot be taken back to an earlier token.
        self.rewinds = all(type(layer) in attention for layer in self._cache.layers)
        if self.rewinds:
            self._cache.layers = [_Layer(window) for _ in self._cache.layers]
        self._tokens: list[int] = []
        self._reusable = 0
        self._scores: dict[int, Any] = {}  # by the number of tokens that they follow

    def read(self, prompt: list[int], report: Report) -> None:
        if self.rewinds:
            same = min(_common(self._tokens, prompt), self._reusable, len(prompt) - 1)
            start, block = same - same % self._block, self._block
        else:
            self._cache = DynamicCache(config=self._model.config)
            start, block = 0, len(prompt)
        self._reusable = start
        for place in range(start, len(prompt), block):
            report("the model reads the prompt", place, len(prompt))
            self._feed(place, prompt[place : place + block], 1)
            self._reusable = len(self._tokens)

    def scores(self, tokens: list[int], guess: Callable[[int], list[int]]) -> Any:
        """The logits that follow `tokens`, which extend the prompt.

        A few tokens pass through nearly as fast as one. `guess(n)` names tokens that may come
        after the `n` new ones; where it is right, the next scores are already known.
        """
        same = _common(self._tokens, tokens)
        if same < len(tokens) and self.rewinds:
            ahead = guess(len(tokens) - same)
            self._feed(same, tokens[same:] + ahead, len(ahead) + 1)
        else:
            for place in range(same, len(tokens)):
                self._feed(place, tokens[place : place + 1], 1)
        return self._scores[len(tokens)]

    def _feed(self, place: int, tokens: list[int], keep: int) -> None:
        del self._tokens[place:]
        if self.rewinds:
            for layer in self._cache.layers:
                layer.length = place
        logits = self._model(
            input_ids=torch.tensor([tokens], device=self._device),
            use_cache=True,
            logits_to_keep=keep,
            **{self._cache_name: self._cache},
        ).logits
        self._tokens += tokens
        rows = logits[0, -keep:].float().cpu().numpy()
        self._scores = dict(enumerate(rows, start=len(self._tokens) - keep + 1))


@contextmanager
def borrow(
    folder: Path, device: str, precision: str, window: int, threads: int | None, report: Report
) -> Iterator[Network]:
    """The process's one network, for one caller at a time. It is loaded if it is another."""
    device, precision = _resolve(device, precision)
    key = (folder, device, precision, window)
    with _lock, torch.no_grad(), quietly():
        before = torch.get_num_threads()
        # With int8, torch has little left to do, and one thread rounds alike on any core count.
        torch.set_num_threads(1 if precision == "int8" else threads or before)
        try:
            if key not in _loaded:
                _loaded.clear()
                gc.collect()
                report("loading the model", 0, 0)
                _loaded[key] = Network(*key)
            _loaded[key].threads.count = threads or min(before, MOST_THREADS)
            yield _loaded[key]
        finally:
            torch.set_num_threads(before)


def _resolve(device: str, precision: str) -> tuple[str, str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpus += ["mps"] if torch.backends.mps.is_available() else []
    if device == "auto":
        device = gpus[0] if gpus and precision != "int8" else "cpu"
    elif {"cuda": "cuda:0"}.get(device, device) not in ["cpu", *gpus]:
        raise BadInput(
            f"llm.device={device} is not available to torch {torch.__version__}.\n"
            f"Choose from {', '.join(['auto', 'cpu', *gpus])}."
        )
    if precision != "auto":
        return device, precision
    if device == "cpu":
        return device, "int8"
    native = device != "mps" and torch.cuda.is_bf16_supported(including_emulation=False)
    return device, "bfloat16" if native else "float16"


def _common(first: list[int], second: list[int]) -> int:
    """The length of the prefix that they share."""
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
