"""Swapping a model's linear layers for ONNX Runtime's 8-bit ones, without ever holding both.

Each group of inputs has its own scale, for weights and activations alike, so that an outlier blurs
only its own group. torchao's int8 layers took 8 times as long or more for one token on a CPU.
"""

import ctypes
import mmap
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

GROUP = 128  # inputs that share a scale
MOST_THREADS = 8  # decoding waits on memory, not on arithmetic
_WORTH_A_THREAD = 250_000  # weights
_ROWS_AT_ONCE = 128  # rounded together, so that their float32 copy stays in the CPU's cache


class Threads:
    """Runs a layer's shards. ONNX Runtime's own pools are per layer, or cannot be resized."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(MOST_THREADS, "llmrl-int8")

    def run(self, shards: list[Any], inputs: Any) -> Any:
        def outputs(share: Any) -> list[Any]:
            return [shards[index].run(None, {"x": inputs})[0] for index in share]

        own, *others = np.array_split(range(len(shards)), min(self.count, len(shards)))
        futures = [self._pool.submit(outputs, share) for share in others]
        parts = outputs(own)
        for future, share in zip(futures, others, strict=True):
            # It can still be cancelled if its thread never got a core.
            parts += outputs(share) if future.cancel() else future.result()
        return np.concatenate(parts, axis=-1)


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    """The shards do not depend on the threads in use, so neither does the result."""

    def __init__(self, linear: Any, threads: Threads) -> None:
        super().__init__()
        self.out_features, self.in_features = linear.weight.shape
        self.bias = linear.bias
        # Some models ask a layer's weight for its type or its device.
        self.weight = torch.empty(0)
        self._threads = threads
        count = min(os.cpu_count() or 1, MOST_THREADS, linear.weight.numel() // _WORTH_A_THREAD)
        self._shards = [_session(rows) for rows in linear.weight.detach().chunk(max(count, 1))]

    def forward(self, values: Any) -> Any:
        inputs = values.detach().float().contiguous().numpy()
        result = torch.from_numpy(self._threads.run(self._shards, inputs))
        return result if self.bias is None else result + self.bias


def _session(weight: Any) -> Any:
    """A graph of one node, which multiplies `x` by these rows on the calling thread."""
    outputs, inputs = weight.shape
    rounded, scales = map(
        np.concatenate, zip(*map(_rounded, weight.split(_ROWS_AT_ONCE)), strict=True)
    )
    node = onnx.helper.make_node(
        "MatMulNBits",
        ["x", "weight", "scales"],
        ["y"],
        domain="com.microsoft",
        K=inputs,
        N=outputs,
        bits=8,
        block_size=GROUP,
        accuracy_level=4,  # round the activations too; in float32 a token takes 80 times as long
    )
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    constants = map(onnx.numpy_helper.from_array, (rounded, scales), ("weight", "scales"))
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "linear", [x], [y], list(constants)),
        opset_imports=[onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid(node.domain, 1)],
        ir_version=10,  # onnx's newest may be too new for the runtime
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # each session would keep the memory of its largest batch
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    session._model_bytes = None  # a second copy of the weights, kept only to change providers
    return session


def _rounded(rows: Any) -> tuple[Any, Any]:
    """Bytes by [row, group, input], in which 128 stands for zero, and scales by [row, group]."""
    padded = torch.nn.functional.pad(rows.float(), (0, -rows.shape[1] % GROUP))
    groups = padded.reshape(len(rows), -1, GROUP)
    scales = groups.abs().amax(2).clamp(min=1e-30) / 127
    return (groups / scales[..., None]).round_().add_(128).byte().numpy(), scales.numpy()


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

    The file stays mapped as a whole, so every page that was read would stay resident. So would
    the passing copies of the weight, which leave holes in glibc's heap.
    """
    start = tensor.data_ptr() + -tensor.data_ptr() % mmap.PAGESIZE
    size = (tensor.data_ptr() + tensor.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if size > 0 and any(start in span and start + size - 1 in span for span in files):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
