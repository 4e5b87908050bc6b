"""A matrix product small enough to call from inside a kernel's time loop.

BLAS repacks the weights on every call, which at these sizes costs as much as the product. LLVM won't keep a
tile of sums in registers unless it is given vectors, so the innermost loop is written in its IR.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fenlei.kernels.cpu.jit import Array, kernel

LANES = 16
COLUMN_MULTIPLE = 4 * LANES


@kernel
def pack(weights: Array) -> Array:
    """[blocks, depth, columns] as panels [blocks * columns / LANES, depth, LANES] that each fit in L1."""
    blocks, depth, columns = weights.shape
    across = columns // LANES
    panels = np.empty((blocks * across, depth, LANES), np.float32)
    for panel in range(len(panels)):
        for k in range(depth):
            source = weights[panel // across, k, panel % across * LANES :]
            for lane in range(LANES):
                panels[panel, k, lane] = source[lane]
    return panels


@kernel
def multiply(out: Array, inputs: Array, panels: Array, rows: int) -> None:
    """out[:rows] = inputs[:rows] @ weights. Panels deeper than a row read on into the next: a convolution."""
    tiled = rows - rows % 4
    for panel in range(len(panels)):
        for row in range(0, tiled, 4):
            _tall_tile(out, inputs, panels, row, panel)
    for panel in range(0, len(panels), 4):
        for row in range(tiled, rows):
            _wide_tile(out, inputs, panels, row, panel)


def _tile(rows: int, across: int) -> Any:
    """Build the product for `rows` rows and `across` panels. Every shape sums in the same order."""
    vector = ir.VectorType(ir.FloatType(), LANES)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, inputs, panels = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        row, panel = arguments[3:]
        number = row.type

        def address(array: Any, major: Any, step: int, minor: Any) -> Any:
            pitch = builder.sdiv(builder.extract_value(array.strides, 0), number(4))
            return builder.gep(array.data, [builder.add(builder.mul(builder.add(major, number(step)), pitch), minor)])

        def lanes(array: Any, major: Any, step: int, index: Any) -> Any:
            return builder.bitcast(address(array, major, step, builder.mul(index, number(LANES))), vector.as_pointer())

        sums = {
            (r, p): cgutils.alloca_once_value(builder, ir.Constant(vector, None))
            for r in range(rows)
            for p in range(across)
        }
        with cgutils.for_range(builder, builder.extract_value(panels.shape, 1)) as loop:
            for (r, p), total in sums.items():
                value = builder.load(address(inputs, row, r, loop.index))
                value = builder.insert_element(ir.Constant(vector, None), value, number(0))
                weights = builder.load(lanes(panels, panel, p, loop.index), align=4)
                product = builder.fmul(builder.shuffle_vector(value, value, first_lane), weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for (r, p), total in sums.items():
            builder.store(builder.load(total), lanes(out, row, r, builder.add(panel, number(p))), align=4)

    @intrinsic
    def tile(_: Any, out: Any, inputs: Any, panels: Any, row: Any, panel: Any) -> Any:
        return types.void(out, inputs, panels, types.intp, types.intp), generate

    return tile


# Eight 256-bit sums in flight are enough to keep two fused multiply-add units busy.
_tall_tile, _wide_tile = _tile(rows=4, across=1), _tile(rows=1, across=4)
