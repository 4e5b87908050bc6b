"""How to train. The defaults suit a few hundred articles as well as a million."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Recipe:
    arch: str = "hybrid"
    epochs: int = 0  # At most. This and `batch`, left at zero, follow from the number of articles.
    batch: int = 0
    words: int = 50_000
    user_words: tuple[str, ...] = ()
    freeze_vectors: bool = False
    rate: float = 3e-3
    word_dropout: float = 0.15
    crop_share: float = 0.5
    seed: int = 0
    splice: float = 0.0
    teach: float = 0.0
    branches: float = 0.0
    adversary: float = 0.0
    decay: float = 0.01
    eps: float = 1e-8
    vrate: float = 3e-3
    vdecay: float = 0.01
    heat: float = 1.0
    crop_weight: float = 0.0
    settle: float = 0.2
    held_out: int = 2000

    def suited_to(self, articles: int) -> Self:
        epochs = min(max(round(300_000 / articles), 2), 12)
        batch = min(max(articles // 128, 16), 64)
        return replace(self, epochs=self.epochs or epochs, batch=self.batch or batch)
