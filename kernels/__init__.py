"""The three ops of the folded network. `reference` defines them; `cpu` and `gpu` compute them quickly.

Articles are never padded. Their words lie end to end in `ids` [words], and article `a` is
`ids[starts[a] : starts[a] + lengths[a]]`. The kernels read nothing outside those spans, and are quickest with
the longest articles first. An article of length zero is filler, and its outputs mean nothing.
"""

from typing import Protocol

from torch import Tensor


class Ops(Protocol):
    """What each of the three modules provides."""

    def bilstm(self, gates: Tensor, weights: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor) -> Tensor: ...

    def convolve(
        self, taps: Tensor, weights: Tensor, biases: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor
    ) -> Tensor: ...

    def attend_and_average(
        self, states: Tensor, query: Tensor, table: Tensor, ids: Tensor, starts: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]: ...
