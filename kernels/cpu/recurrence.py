"""c = σ(f) c + σ(i) tanh(g) and h = σ(o) tanh(c), where (i, f, g, o) = gates[word] + h W."""

import numpy as np
import torch
from torch import Tensor

from fenlei.kernels.cpu.jit import Array, kernel
from fenlei.kernels.cpu.matmul import multiply, pack

_GROUP = 16  # Articles that step together: they share each pass over the weights, and stay in cache.
f32 = np.float32


def bilstm(gates: Tensor, weights: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    states = np.empty((len(ids), 2, weights.shape[3]), f32)
    _bilstm(states, gates.numpy(), weights.numpy(), ids.numpy(), starts.numpy(), lengths.numpy())
    return torch.from_numpy(states).flatten(1)


@kernel
def _bilstm(states: Array, gates: Array, weights: Array, ids: Array, starts: Array, lengths: Array) -> None:
    hidden = states.shape[2]
    sums = np.empty((_GROUP, 4, hidden), f32)
    for direction in range(2):
        panels = pack(weights[direction])
        for first in range(0, len(lengths), _GROUP):
            group = lengths[first : first + _GROUP]
            h, c = np.zeros((_GROUP, hidden), f32), np.zeros((_GROUP, hidden), f32)
            rows = len(group)
            for step in range(group.max()):
                while group[rows - 1] <= step:
                    rows -= 1
                multiply(sums, h, panels, rows)
                for row in range(rows):
                    if step < group[row]:
                        at = starts[first + row] + (group[row] - 1 - step if direction else step)
                        _cell(h[row], c[row], sums[row], gates[ids[at], direction], states[at, direction])


@kernel
def _cell(h: Array, c: Array, sums: Array, gates: Array, state: Array) -> None:
    for gate in range(4):
        for unit in range(len(h)):
            sums[gate, unit] += gates[gate, unit]
    for unit in range(len(h)):
        c[unit] = _sigmoid(sums[1, unit]) * c[unit] + _sigmoid(sums[0, unit]) * _tanh(sums[2, unit])
    for unit in range(len(h)):
        h[unit] = state[unit] = _sigmoid(sums[3, unit]) * _tanh(c[unit])


@kernel
def _tanh(x: f32) -> f32:
    """Lambert's continued fraction to nine terms, which vectorises. It is within 1e-5, and reaches 1 at 6.29."""
    x = min(max(x, f32(-6.29)), f32(6.29))
    s = x * x
    above = (((s + f32(990)) * s + f32(135135)) * s + f32(4729725)) * s + f32(34459425)
    below = (((f32(45) * s + f32(13860)) * s + f32(945945)) * s + f32(16216200)) * s + f32(34459425)
    return x * above / below


@kernel
def _sigmoid(x: f32) -> f32:
    return f32(0.5) * _tanh(f32(0.5) * x) + f32(0.5)
