"""An epoch's batches. Articles are cropped and thinned anew each time, so the model can't lean on one phrase."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fenlei.model.corpus import Example
from fenlei.model.network import pad
from fenlei.model.recipe import Recipe
from fenlei.model.tokenizer import UNKNOWN

_HEADLINE = 8  # The shortest crop, in words.


def repeat_rare_labels(examples: Sequence[Example]) -> list[Example]:
    """A label with a quarter of the mean number of articles shows each twice, one with a ninth three times."""
    counts = np.bincount([example.label for example in examples])
    repeats = np.sqrt(counts.mean() / counts).astype(int).clip(min=1)
    return [example for example in examples for _ in range(repeats[example.label])]


def batches(examples: Sequence[Example], count: int, recipe: Recipe, epoch: int) -> Iterator[list[Example]]:
    """Batches of similar length, which halves the time, and of even size, so that none has one article.

    Length gives some labels away, to BatchNorm too, so articles are cropped before they are grouped.
    """
    random = np.random.default_rng((recipe.seed, epoch))
    cropped = [_crop(example, recipe.crop_share, random) for example in examples]
    rough_lengths = np.array([len(example.ids) for example in cropped]) * random.uniform(0.85, 1.15, len(cropped))
    groups = np.array_split(rough_lengths.argsort(), count)
    for group in random.permutation(count):
        yield [
            Example(np.where(random.random(len(ids)) < recipe.word_dropout, UNKNOWN, ids), label, share)
            for ids, label, share in (cropped[index] for index in groups[group])
        ]


def tensors(batch: Sequence[Example], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Ids, lengths and labels. oneDNN and cuDNN plan anew for each width, so widths are rounded up."""
    articles, labels, _ = zip(*batch, strict=True)
    ids, lengths = pad(articles, device)
    return F.pad(ids, (0, -ids.shape[1] % (32 if ids.is_cuda else 8))), lengths, torch.tensor(labels, device=device)


def _crop(example: Example, chance: float, random: np.random.Generator) -> Example:
    """Sometimes a stretch of the article, as short as a headline, and as often as not its opening."""
    whole = len(example.ids)
    if whole <= _HEADLINE or random.random() >= chance:
        return example
    length = round(_HEADLINE * (whole / _HEADLINE) ** random.random())
    start = random.integers(whole - length + 1) if random.random() < 0.5 else 0
    return Example(example.ids[start : start + length], example.label, length / whole)
