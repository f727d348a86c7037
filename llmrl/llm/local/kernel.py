"""A matrix product of 8-bit weights and 16-bit activations, for CPUs.

torch's own 8-bit products also round activations to 8 bits, which their outliers do not survive.
Here each group of inputs has its own scale on both sides, and is summed exactly in integers. So
a result depends neither on the other rows of the batch nor on how threads share the work.

Everything stays in this file, because numba's cache notices changes to no other.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

GROUP = 128  # inputs that share a scale; 128 * 127 * 32767 fits in 32 bits
PANEL = 16  # outputs computed together, as one vector or two
_READ_AHEAD = 1024  # bytes; decoding waits on memory, not on arithmetic

_I8, _I16, _I32, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()


def _compiled(function: Any) -> Any:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # there is no writable folder for the cache
        return numba.njit(nogil=True)(function)


class _Vectors:
    """The vector types and operations that suit a CPU's features."""

    def __init__(self, features: str) -> None:
        wide = "+avx512bw" in features
        self.lanes = 16 if wide else 8
        self.rows = 8 if wide else 4  # tokens computed together; more would spill the registers
        self.sums, self.floats = (ir.VectorType(kind, self.lanes) for kind in (_I32, _F32))
        self.pairs, self.bytes = (ir.VectorType(kind, 2 * self.lanes) for kind in (_I16, _I8))
        narrow = "llvm.x86.avx2.pmadd.wd" if "+avx2" in features else None
        self._instruction = "llvm.x86.avx512.pmaddw.d.512" if wide else narrow

    def broadcast(self, builder: Any, value: Any) -> Any:
        vector = builder.insert_element(ir.VectorType(value.type, self.lanes)(None), value, _I32(0))
        return builder.shuffle_vector(vector, vector, self.sums(None))

    def multiply_pairs(self, builder: Any, left: Any, right: Any) -> Any:
        """Each lane's `left[2i] * right[2i] + left[2i+1] * right[2i+1]`."""
        if self._instruction:
            kind = ir.FunctionType(self.sums, [self.pairs, self.pairs])
            function = cgutils.get_or_insert_function(builder.module, kind, self._instruction)
            return builder.call(function, [left, right])
        wide = ir.VectorType(_I32, 2 * self.lanes)
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        halves = [self.sums(list(range(first, 2 * self.lanes, 2))) for first in (0, 1)]
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))


def _prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, kind.args[0]), _I32(0), _I32(3), _I32(1)])


def _tile(rows: int) -> Any:
    """An operation that adds one group's share to `rows` tokens of one panel."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cpu = _Vectors(context.codegen().magic_tuple()[2])
        panel, group, row = arguments[5:]
        zero = row.type(0)

        def address(array: int, *index: Any) -> Any:
            kind = signature.args[array]
            view = context.make_array(kind)(context, builder, arguments[array])
            return cgutils.get_item_pointer(context, builder, kind, view, index)

        def step(pointer: Any, kind: Any, *offsets: Any) -> Any:
            pointer = builder.bitcast(pointer, kind.as_pointer())
            for offset in offsets:
                pointer = builder.gep(pointer, [_I32(offset) if type(offset) is int else offset])
            return pointer

        def load(pointer: Any, kind: Any, *offsets: Any) -> Any:
            return builder.load(step(pointer, kind, *offsets), align=1, typ=kind)

        weights, weight_scales = address(0, panel, group, zero), address(1, panel, group, zero)
        inputs, input_scales = address(2, group, row, zero), address(3, group, row)
        parts = range(PANEL // cpu.lanes)

        def add(tokens: range) -> None:
            sums = {
                token: [cgutils.alloca_once_value(builder, cpu.sums(None)) for _ in parts]
                for token in tokens
            }
            with cgutils.for_range(builder, row.type(GROUP // 2)) as loop:
                here = step(weights, cpu.bytes, *[loop.index] * len(parts))
                _prefetch(builder, step(here, _I8, _READ_AHEAD))
                columns = [builder.sext(load(here, cpu.bytes, part), cpu.pairs) for part in parts]
                for token in tokens:
                    pair = load(inputs, _I32, token * GROUP // 2, loop.index)
                    pairs = builder.bitcast(cpu.broadcast(builder, pair), cpu.pairs)
                    for column, total in zip(columns, sums[token], strict=True):
                        product = cpu.multiply_pairs(builder, column, pairs)
                        builder.store(builder.add(builder.load(total), product), total)
            for token in tokens:
                scale = cpu.broadcast(builder, load(input_scales, _F32, token))
                place = builder.add(row, row.type(token)), builder.mul(panel, row.type(PANEL))
                out = address(4, *place)
                for part, total in enumerate(sums[token]):
                    scales = builder.fmul(scale, load(weight_scales, cpu.floats, part))
                    share = builder.fmul(builder.sitofp(builder.load(total), cpu.floats), scales)
                    result = builder.fadd(load(out, cpu.floats, part), share)
                    builder.store(result, step(out, cpu.floats, part), align=1)

        for first in range(0, rows, cpu.rows):
            add(range(first, min(first + cpu.rows, rows)))

    def typed(_: Any, w: Any, ws: Any, x: Any, xs: Any, out: Any, p: Any, g: Any, r: Any) -> Any:
        return numba.void(w, ws, x, xs, out, numba.intp, numba.intp, numba.intp), emit

    return intrinsic(typed)


_add_eight, _add_four, _add_one = _tile(8), _tile(4), _tile(1)


@_compiled
def multiply(
    weights: Any, weight_scales: Any, inputs: Any, input_scales: Any, out: Any, start: int, end: int
) -> None:
    """Add the product to the columns of `out` that belong to the panels `start` to `end`."""
    groups, rows = input_scales.shape
    eights, fours = rows - rows % 8, rows - rows % 4
    for panel in range(start, end):
        for group in range(groups):
            for row in range(0, eights, 8):
                _add_eight(weights, weight_scales, inputs, input_scales, out, panel, group, row)
            if fours > eights:
                _add_four(weights, weight_scales, inputs, input_scales, out, panel, group, eights)
            for row in range(fours, rows):
                _add_one(weights, weight_scales, inputs, input_scales, out, panel, group, row)


@_compiled
def round_groups(values: Any, top: int, rounded: Any, scales: Any) -> None:
    """Scale each group of each row to reach `top`, and round it into `rounded[group, row]`."""
    for row in range(values.shape[0]):
        for group in range(scales.shape[0]):
            part = values[row, group * GROUP : (group + 1) * GROUP]
            largest = np.float32(1e-30)
            for i in range(len(part)):
                largest = max(largest, abs(part[i]))
            scales[group, row] = largest / np.float32(top)
            factor = np.float32(top) / largest
            target = rounded[group, row]
            for i in range(len(part)):
                target[i] = np.int32(np.rint(part[i] * factor))
