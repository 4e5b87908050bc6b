"""Three times over: convolve, add a bias, ReLU and max-pool. The first convolution is a sum of table rows."""

import numpy as np
import torch
from torch import Tensor

from fenlei.kernels.cpu.jit import Array, kernel
from fenlei.kernels.cpu.matmul import multiply, pack


def convolve(taps: Tensor, weights: Tensor, biases: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    arguments = (taps, weights.flatten(1, 2), biases, ids, starts, lengths)
    return torch.from_numpy(_convolve(*(tensor.numpy() for tensor in arguments)))


@kernel
def _convolve(taps: Array, weights: Array, biases: Array, ids: Array, starts: Array, lengths: Array) -> Array:
    _, width, channels = taps.shape
    summaries = np.zeros((len(lengths), channels), np.float32)
    sums = np.empty((lengths.max(), channels), np.float32)
    pooled = np.empty((lengths.max() + width, channels), np.float32)
    panels = (pack(weights[:1]), pack(weights[1:]))
    for article in range(len(lengths)):
        positions = int(lengths[article])
        _sum_taps(sums, taps, ids[starts[article] : starts[article] + positions])
        for layer in range(2):
            pooled[: (positions + 1) // 2 + width] = 0
            for position in range(positions):
                _pool(pooled[position // 2], sums[position], biases[layer])
            positions = (positions + 1) // 2
            multiply(sums, pooled, panels[layer], positions)
        for position in range(positions):
            _pool(summaries[article], sums[position], biases[2])
    return summaries


@kernel
def _sum_taps(sums: Array, taps: Array, words: Array) -> None:
    _, width, channels = taps.shape
    sums[: len(words)] = 0
    for position in range(len(words)):
        for tap in range(min(width, position + 1)):
            total, row = sums[position - tap], taps[words[position], tap]
            for channel in range(channels):
                total[channel] += row[channel]


@kernel
def _pool(largest: Array, sums: Array, bias: Array) -> None:
    """`largest` starts at zero, which is the ReLU."""
    for channel in range(len(bias)):
        largest[channel] = max(largest[channel], sums[channel] + bias[channel])
