"""Z = Σ softmax(query·state) state, and K = the mean of table[word], in which the two ends weigh half."""

import numpy as np
import torch
from torch import Tensor

from fenlei.kernels.cpu.jit import Array, kernel


def attend_and_average(
    states: Tensor, query: Tensor, table: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    arguments = (states, query, table, ids, starts, lengths)
    attended, averaged = _attend_and_average(*(tensor.numpy() for tensor in arguments))
    return torch.from_numpy(attended), torch.from_numpy(averaged)


@kernel
def _attend_and_average(
    states: Array, query: Array, table: Array, ids: Array, starts: Array, lengths: Array
) -> tuple[Array, Array]:
    attended, averaged = np.zeros_like(query), np.zeros((len(lengths), table.shape[1]), np.float32)
    for article in np.flatnonzero(lengths):
        first, length = starts[article], lengths[article]
        weights = np.empty(length, np.float32)
        for word in range(length):
            weights[word] = _dot(states[first + word], query[article])
        weights = np.exp(weights - weights.max())
        weights /= weights.sum()
        shares = np.ones(length, np.float32)
        shares[0] = shares[-1] = 0.5
        shares /= shares.sum()
        for word in range(length):
            _add(attended[article], weights[word], states[first + word])
            _add(averaged[article], shares[word], table[ids[first + word]])
    return attended, averaged


@kernel
def _dot(left: Array, right: Array) -> np.float32:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel
def _add(total: Array, weight: np.float32, row: Array) -> None:
    for index in range(len(row)):
        total[index] += weight * row[index]
