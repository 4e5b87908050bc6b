"""c = σ(f) c + σ(i) tanh(g) and h = σ(o) tanh(c), where (i, f, g, o) = gates[word] + h W.

One program takes a block of articles through one direction, from the first word to the last. Its 128 KB of
weights stay in registers, which every card since Volta has as many of, so it needs little shared memory.
`h` is rounded to float16 for the tensor cores; the sums and `c` are float32.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK, WARPS = 16, 8
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@torch.library.custom_op("fenlei::bilstm", mutates_args=())
def bilstm(gates: Tensor, weights: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    states = _output(gates, weights, ids)
    recurrence_kernel[(2 * triton.cdiv(len(lengths), BLOCK),)](
        states, gates, weights, ids, starts, lengths, len(lengths),
        HIDDEN=weights.shape[3], BLOCK=BLOCK, num_warps=WARPS,
    )  # fmt: skip
    return states


@bilstm.register_fake
def _output(gates: Tensor, weights: Tensor, ids: Tensor, *_: Tensor) -> Tensor:
    return gates.new_empty(ids.shape[0], 2 * weights.shape[3])


@triton.jit(do_not_specialize=["articles"])
def recurrence_kernel(
    states, gates, weights, ids, starts, lengths, articles, HIDDEN: tl.constexpr, BLOCK: tl.constexpr
):
    direction = tl.program_id(0) % 2
    rows = tl.program_id(0) // 2 * BLOCK + tl.arange(0, BLOCK)[:, None]
    units = tl.arange(0, HIDDEN)[None, :]
    length = tl.load(lengths + rows, rows < articles, 0)
    first, stride = tl.load(starts + rows, rows < articles, 0) + direction * (length - 1), 1 - 2 * direction
    states += direction * HIDDEN + units
    gates += direction * 4 * HIDDEN + units
    weights += direction * 4 * HIDDEN * HIDDEN + tl.arange(0, HIDDEN)[:, None] * HIDDEN + units

    c = tl.zeros((BLOCK, HIDDEN), tl.float32)
    i, f, g, o = _look_up(gates, tl.load(ids + first, length > 0, 0), HIDDEN)
    wi, i = _hold(weights, i)
    wf, f = _hold(weights + HIDDEN * HIDDEN, f)
    wg, g = _hold(weights + 2 * HIDDEN * HIDDEN, g)
    wo, o = _hold(weights + 3 * HIDDEN * HIDDEN, o)

    # Table rows are fetched one step ahead and ids two, so that no step waits for memory.
    word = tl.load(ids + first + stride, length > 1, 0)
    step, steps = 0, tl.max(length)
    while step < steps:
        xi, xf, xg, xo = _look_up(gates, word, HIDDEN)
        word = tl.load(ids + first + (step + 2) * stride, step + 2 < length, 0)
        c = _sigmoid(f) * c + _sigmoid(i) * _tanh(g)
        h = (_sigmoid(o) * _tanh(c)).to(tl.float16)
        tl.store(states + (first + step * stride).to(tl.int64) * 2 * HIDDEN, h, step < length)
        i, f, g, o = tl.dot(h, wi, xi), tl.dot(h, wf, xf), tl.dot(h, wg, xg), tl.dot(h, wo, xo)
        step += 1


@triton.jit
def _look_up(gates, word, HIDDEN: tl.constexpr):
    row = gates + word.to(tl.int64) * 8 * HIDDEN
    i, f, g, o = tl.load(row), tl.load(row + HIDDEN), tl.load(row + 2 * HIDDEN), tl.load(row + 3 * HIDDEN)
    return i.to(tl.float32), f.to(tl.float32), g.to(tl.float32), o.to(tl.float32)


@triton.jit
def _hold(weights, gate):
    """Load one gate's weights, and apply them to the zero state before the first word.

    Weights reach registers through shared memory, at their first use. Using each at once lets the four take
    turns in 32 KB; left until the loop, they would need 128 KB, and many cards have 99.
    """
    matrix = tl.load(weights)
    gate = tl.dot(tl.zeros(gate.shape, tl.float16), matrix, gate)
    tl.debug_barrier()
    return matrix, gate


@triton.jit
def _tanh(x):
    """One instruction, whose error of 2^-11 is that of the float16 which the result becomes."""
    if _INTERPRETED:
        return 1 - 2 / (tl.exp(2 * tl.minimum(x, 20.0)) + 1)
    return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)


@triton.jit
def _sigmoid(x):
    return 0.5 * _tanh(0.5 * x) + 0.5
