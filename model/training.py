"""Train the hybrid on labelled articles."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch
import torch.nn.functional as F
from tqdm import tqdm

from fenlei.model.bundle import Bundle
from fenlei.model.corpus import Example, Record, build_corpus
from fenlei.model.network import Hybrid, Sizes, pad
from fenlei.model.tokenizer import FIRST_WORD, UNKNOWN, Ids, Tokenizer
from fenlei.model.vectors import encode_words

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    epochs: int = 5
    encoder: str | None = None  # Word vectors start from this Hugging Face model, or else at random.
    words: int = 40_000
    batch: int = 64
    rate: float = 3e-3
    word_dropout: float = 0.15
    crop_share: float = 0.5
    seed: int = 0


def train(records: Iterable[Record], recipe: Recipe, device: torch.device) -> Bundle:
    torch.manual_seed(recipe.seed)
    random = np.random.default_rng(recipe.seed)
    corpus = build_corpus(records, Tokenizer(), recipe.words, recipe.seed)
    if corpus.skipped:
        log.warning("Skipped unusable articles: %s", dict(corpus.skipped))
    network = _initialise(corpus.tokenizer, len(corpus.labels), recipe, device)

    steps = math.ceil(len(corpus.training) / recipe.batch)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, recipe.rate, total_steps=max(steps * recipe.epochs, 20), pct_start=0.15
    )
    accuracy = None
    for epoch in range(1, recipe.epochs + 1):
        network.train()
        batches = _batches(corpus.training, steps, recipe, random)
        for batch in tqdm(batches, f"epoch {epoch}", steps, leave=False, disable=None):
            logits, labels = _run(network, batch, device)
            optimiser.zero_grad()
            F.cross_entropy(logits, labels).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        network.eval()
        if corpus.validation:
            accuracy = _accuracy(network, corpus.validation, device)
            log.info("Epoch %d: %.2f%% of %d held-out articles", epoch, 100 * accuracy, len(corpus.validation))
    about = {"articles": len(corpus.training), "validation_accuracy": accuracy, "recipe": asdict(recipe)}
    return Bundle(network.cpu(), corpus.tokenizer, corpus.labels, about)


@torch.no_grad()
def _initialise(tokenizer: Tokenizer, classes: int, recipe: Recipe, device: torch.device) -> Hybrid:
    network = Hybrid(Sizes(FIRST_WORD + len(tokenizer.vocabulary), classes))
    vectors = network.embedding.weight
    if recipe.encoder:
        vectors[FIRST_WORD:] = encode_words(tokenizer.vocabulary, recipe.encoder, network.sizes.vector, device)
    vectors *= 0.3 if recipe.encoder else 0.05  # Noise must be faint enough for a few updates to outweigh it.
    vectors[UNKNOWN] = 0
    return network.to(device)


def _batches(
    examples: list[Example], count: int, recipe: Recipe, random: np.random.Generator
) -> Iterator[list[Example]]:
    """Batches of similar length, which halves the time, and of even size, so that none has one article.

    Length gives some classes away, to BatchNorm too, so articles are cropped before they are grouped.
    """
    cropped = [(_crop(ids, recipe.crop_share, random), label) for ids, label in examples]
    rough_lengths = np.array([len(ids) for ids, _ in cropped]) * random.uniform(0.85, 1.15, len(cropped))
    groups = np.array_split(rough_lengths.argsort(), count)
    for group in random.permutation(count):
        yield [
            (np.where(random.random(len(ids)) < recipe.word_dropout, UNKNOWN, ids), label)
            for ids, label in (cropped[index] for index in groups[group])
        ]


def _crop(ids: Ids, share: float, random: np.random.Generator) -> Ids:
    """Sometimes a stretch of the article, as short as a headline, and as often as not its opening."""
    shortest = 8
    if len(ids) <= shortest or random.random() > share:
        return ids
    length = round(shortest * (len(ids) / shortest) ** random.random())
    start = random.integers(len(ids) - length + 1) if random.random() < 0.5 else 0
    return ids[start : start + length]


def _run(network: Hybrid, batch: list[Example], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    articles, labels = zip(*batch, strict=True)
    return network(*pad(articles, device)), torch.tensor(labels, device=device)


@torch.no_grad()
def _accuracy(network: Hybrid, examples: list[Example], device: torch.device) -> float:
    examples = sorted(examples, key=lambda example: len(example[0]))
    runs = (_run(network, examples[start : start + 64], device) for start in range(0, len(examples), 64))
    return sum(int((logits.argmax(1) == labels).sum()) for logits, labels in runs) / len(examples)
