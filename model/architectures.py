"""Which parts each architecture has. With both a Bi-LSTM and CNNs, the CNNs steer attention over its states."""

from typing import NamedTuple


class Parts(NamedTuple):
    lstm: bool = False
    blocks: int = 0  # In each CNN.
    bigrams: bool = False


ARCHITECTURES = {
    "hybrid": Parts(lstm=True, blocks=3, bigrams=True),
    "at-lstm-cnn": Parts(lstm=True, blocks=3),
    "cnn": Parts(blocks=3),
    "bi-lstm": Parts(lstm=True),
    "fasttext": Parts(bigrams=True),
    "textcnn": Parts(blocks=1),
}
