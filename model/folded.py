"""The hybrid with everything that is linear in a word's vector worked out once for each word.

That is the LSTM's input projection, each first convolution and the 2-gram branch's share of the logits: three
quarters of the arithmetic. What remains is three ops and two small products.
"""

import torch
from torch import Tensor, nn

from fenlei.kernels import Ops
from fenlei.model.network import CNN, BiLSTM, Block, Hybrid


class Folded:
    @torch.no_grad()
    def __init__(self, network: Hybrid, ops: Ops, device: torch.device, dtype: torch.dtype) -> None:
        """Fold in float32, then store the large tables and the ops' weights as `dtype`."""
        self.ops = ops
        vectors = network.embedding.weight.to(device)  # [vocabulary, vector]
        self.lstm = _fold_lstm(network.lstm, vectors, dtype)
        self.cnns = [_fold_cnn(cnn, vectors, dtype) for cnn in network.modules() if isinstance(cnn, CNN)]

        size = network.query.out_features
        self.query = (network.query.weight.to(device) * size**-0.5, network.query.bias.to(device) * size**-0.5)
        output = network.output.weight.to(device)
        self.output = (output[:, :size].contiguous(), network.output.bias.to(device))
        self.word_logits = vectors @ output[:, size:].T  # [vocabulary, classes]

    def __call__(self, ids: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
        """Probabilities [articles, classes] for articles laid out as `fenlei.kernels` describes."""
        words = (ids, starts, lengths)
        summary = torch.cat([self.ops.convolve(*cnn, *words) for cnn in self.cnns], 1)
        query = nn.functional.linear(summary, *self.query)
        states = self.ops.bilstm(*self.lstm, *words)
        attended, bigram_logits = self.ops.attend_and_average(states, query, self.word_logits, *words)
        return (nn.functional.linear(attended, *self.output) + bigram_logits).softmax(1)


def _fold_lstm(lstm: BiLSTM, vectors: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    def both(name: str) -> Tensor:  # [2, 4, hidden, ...]
        pair: list[Tensor] = [one.get_parameter(name) for one in (lstm.forwards, lstm.backwards)]
        return torch.stack(pair).unflatten(1, (4, -1)).to(vectors.device)

    inputs, bias = both("weight_ih_l0"), both("bias_ih_l0") + both("bias_hh_l0")
    gates = torch.addmm(bias.flatten(), vectors, inputs.flatten(0, 2).T).unflatten(1, bias.shape)
    return gates.to(dtype), both("weight_hh_l0").mT.to(dtype).contiguous()


def _fold_cnn(cnn: CNN, vectors: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    blocks = [_fold_norm(block, vectors.device) for block in cnn.modules() if isinstance(block, Block)]
    (first, *later), biases = zip(*blocks, strict=True)
    taps = torch.einsum("vi,wio->vwo", vectors, first)
    return taps.to(dtype).contiguous(), torch.stack(later).to(dtype).contiguous(), torch.stack(biases)


def _fold_norm(block: Block, device: torch.device) -> tuple[Tensor, Tensor]:
    """One convolution's weight [width, in, out] and bias, with its BatchNorm inside."""
    folded = nn.utils.fuse_conv_bn_eval(block.convolution, block.norm)
    return folded.weight.permute(2, 1, 0).to(device), folded.get_parameter("bias").to(device)
