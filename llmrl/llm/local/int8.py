"""Swapping a model's linear layers for 8-bit ones, without ever holding both."""

import ctypes
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from llmrl.llm.local.kernel import GROUP, PANEL, multiply, round_groups

_PANELS_AT_ONCE = 8  # packed together, so that their float32 copy stays in the CPU's cache
_WORTH_A_THREAD = 1_000_000  # multiplications


def _rounded(values: Any, top: int, rows: int) -> tuple[Any, Any]:
    """Integers by [group, row, input] and scales by [group, row], padded with zeros."""
    groups = -(-values.shape[1] // GROUP)
    rounded = np.zeros((groups, rows, GROUP), np.int16)
    scales = np.zeros((groups, rows), np.float32)
    round_groups(values.detach().float().contiguous().numpy(), top, rounded, scales)
    return rounded, scales


class Threads:
    """Shares a product's panels out. They sleep rather than spin, so a busy machine is no trap."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(os.cpu_count(), "llmrl-int8")

    def multiply(self, weights: Any, scales: Any, inputs: Any, input_scales: Any, out: Any) -> None:
        arrays = (weights, scales, inputs, input_scales, out)
        shares = max(1, min(self.count, weights.size * len(out) // _WORTH_A_THREAD))
        edges = [len(weights) * share // shares for share in range(shares + 1)]
        spans = list(pairwise(edges[1:]))
        futures = [self._pool.submit(multiply, *arrays, *span) for span in spans]
        multiply(*arrays, 0, edges[1])
        for future, span in zip(futures, spans, strict=True):
            if future.cancel():  # its thread never got a core
                multiply(*arrays, *span)
            else:
                future.result()


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, linear: Any, threads: Threads) -> None:
        super().__init__()
        self.out_features, self.in_features = linear.weight.shape
        self.bias = linear.bias
        # Some models ask a layer's weight for its type or its device.
        self.weight = torch.empty(0)
        self._threads = threads
        panels, groups = -(-self.out_features // PANEL), -(-self.in_features // GROUP)
        self._packed = np.empty((panels, groups, GROUP * PANEL), np.int8)
        self._scales = np.empty((panels, groups, PANEL), np.float32)
        for start in range(0, panels, _PANELS_AT_ONCE):
            count = min(_PANELS_AT_ONCE, panels - start)
            here = slice(start, start + count)
            rows = linear.weight[here.start * PANEL : here.stop * PANEL]
            rounded, scales = _rounded(rows, 127, count * PANEL)
            # The kernel reads a pair of neighbouring inputs for each output in turn.
            pairs = rounded.astype(np.int8).view(np.int16).reshape(groups, count, PANEL, -1)
            target = self._packed[here].view(np.int16).reshape(count, groups, -1, PANEL)
            target[:] = pairs.transpose(1, 0, 3, 2)
            self._scales[here] = scales.reshape(groups, count, PANEL).transpose(1, 0, 2)

    def forward(self, values: Any) -> Any:
        rows = values.reshape(-1, self.in_features)
        out = np.zeros((len(rows), len(self._packed) * PANEL), np.float32)
        self._threads.multiply(self._packed, self._scales, *_rounded(rows, 32767, len(rows)), out)
        result = torch.from_numpy(out[:, : self.out_features].reshape(*values.shape[:-1], -1))
        return result if self.bias is None else result + self.bias


def quantize(model: Any, threads: Threads) -> None:
    """Give a model 8-bit linear layers, and make it compute the rest in float32."""
    files = _mapped_files()
    embedding = model.get_input_embeddings()
    for parent in [module for module in model.modules() if any(module.children())]:
        for name in [name for name, _ in parent.named_children()]:
            layer = getattr(parent, name)
            if type(layer) is torch.nn.Linear:
                setattr(parent, name, Int8Linear(layer, threads))
                _release(layer.weight, files)
    # The embedding is only looked up, so it stays as stored.
    table, embedding.weight = embedding.weight, None
    model.float()
    embedding.weight = table
    embedding.register_forward_hook(lambda _module, _inputs, rows: rows.float())


def _mapped_files() -> list[range]:
    """The addresses at which files are mapped, where the system tells."""
    maps = Path("/proc/self/maps")
    lines = [line.split() for line in maps.read_bytes().splitlines()] if maps.exists() else []
    spans = [line[0].split(b"-") for line in lines if line[4] != b"0"]
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def _release(tensor: Any, files: list[range]) -> None:
    """Give back a weight's pages if they can be read from its file again.

    The file stays mapped as a whole, so every page that was read would stay resident.
    """
    start = tensor.data_ptr() + -tensor.data_ptr() % mmap.PAGESIZE
    size = (tensor.data_ptr() + tensor.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if size > 0 and any(start in span and start + size - 1 in span for span in files):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
