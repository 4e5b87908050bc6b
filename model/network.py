"""The AT-LSTM-CNN-FASTTEXT model as a plain module: the one definition, and the oracle for every fast path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fenlei.model.tokenizer import PADDING, Ids


@dataclass(frozen=True)
class Sizes:
    words: int
    classes: int
    vector: int = 300
    hidden: int = 128
    channels: int = 64
    widths: tuple[int, ...] = (2, 3, 4)


class Hybrid(nn.Module):
    def __init__(self, sizes: Sizes, dropout: float = 0.3) -> None:
        super().__init__()
        self.sizes = sizes
        self.embedding = nn.Embedding(sizes.words, sizes.vector, padding_idx=PADDING)
        self.lstm = BiLSTM(sizes.vector, sizes.hidden)
        self.cnns = nn.ModuleList(CNN(sizes.vector, sizes.channels, width) for width in sizes.widths)
        self.query = nn.Linear(len(sizes.widths) * sizes.channels, 2 * sizes.hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(2 * sizes.hidden + sizes.vector, sizes.classes)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Logits [articles, classes] for right-padded `ids` [articles, words]."""
        real = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]  # [articles, words]
        vectors = self.embedding(ids.where(real, PADDING))  # [articles, words, vector]
        states = self.lstm(vectors, lengths)  # [articles, words, 2 * hidden]
        query = self.query(torch.cat([cnn(vectors, real) for cnn in self.cnns], 1))  # [articles, 2 * hidden]
        features = torch.cat([attend(states, query, real), average_bigrams(vectors, real)], 1)
        return self.output(self.dropout(features))


class BiLSTM(nn.Module):
    """Two one-way LSTMs, because packed sequences would leave oneDNN's and cuDNN's fastest paths."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, hidden, batch_first=True)
        self.backwards = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        articles, words, _ = vectors.shape
        rows = torch.arange(articles, device=vectors.device)[:, None]
        mirrored = (lengths[:, None] - 1 - torch.arange(words, device=vectors.device)) % words
        ahead, _ = self.forwards(vectors)
        behind, _ = self.backwards(vectors[rows, mirrored])
        return torch.cat([ahead, behind[rows, mirrored]], 2)


class CNN(nn.Module):
    """Three blocks, max-pooled by two, by two, and then over all positions."""

    def __init__(self, inputs: int, channels: int, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(size, channels, width) for size in (inputs, channels, channels))

    def forward(self, vectors: Tensor, real: Tensor) -> Tensor:
        *pooled, last = self.blocks
        features = vectors.transpose(1, 2)  # [articles, channels, positions]
        for block in pooled:
            features, real = F.max_pool2d(block(features, real), (1, 2), ceil_mode=True), real[:, ::2]
        return last(features, real).amax(2)


class Block(nn.Module):
    """Convolution, BatchNorm and ReLU, with zeros past the end of each article."""

    def __init__(self, inputs: int, channels: int, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(inputs, channels, width, bias=False)
        self.norm = nn.BatchNorm1d(channels)

    def forward(self, features: Tensor, real: Tensor) -> Tensor:
        features = self.convolution(F.pad(features, (0, self.convolution.kernel_size[0] - 1)))
        if not self.training:
            return F.relu(self.norm(features)) * real[:, None]
        by_position = features.transpose(1, 2)  # Padding must stay out of the batch's statistics.
        activations = F.relu(self.norm(by_position[real]))
        return torch.zeros_like(by_position, dtype=activations.dtype).index_put((real,), activations).transpose(1, 2)


def attend(states: Tensor, query: Tensor, real: Tensor) -> Tensor:
    """Z = Σ softmax(q·h / √d) h, over real words."""
    scores = (states @ query[:, :, None]).squeeze(2) * states.shape[2] ** -0.5  # [articles, words]
    weights = scores.masked_fill(~real, -torch.inf).softmax(1)
    return (weights[:, None] @ states).squeeze(1)


def average_bigrams(vectors: Tensor, real: Tensor) -> Tensor:
    """K = the mean of (w[t] + w[t + 1]) / 2, or the vector itself for a single word."""
    pairs = real[:, 1:, None]
    count = pairs.sum(1)
    total = ((vectors[:, :-1] + vectors[:, 1:]) * pairs).sum(1) / 2
    return torch.where(count > 0, total / count.clamp(min=1), vectors[:, 0])


def pad(articles: Sequence[Ids], device: torch.device) -> tuple[Tensor, Tensor]:
    """The module's two inputs for these articles."""
    lengths = np.array([len(ids) for ids in articles])
    padded = np.full((len(articles), lengths.max()), PADDING, np.int32)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(articles)
    return torch.from_numpy(padded).to(device), torch.from_numpy(lengths).to(device)
