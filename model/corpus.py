"""Labelled articles as word ids, with the vocabulary that they define."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from fenlei.model.errors import BadArticle, UsageError
from fenlei.model.tokenizer import FIRST_WORD, UNKNOWN, Ids, Tokenizer

Record = tuple[str | BadArticle, str]  # An article's text, or why it has none, and its label.
Example = tuple[Ids, int]  # An article's words, and the index of its label.


@dataclass(frozen=True)
class Corpus:
    tokenizer: Tokenizer
    labels: tuple[str, ...]
    training: list[Example]
    validation: list[Example]
    skipped: Counter[str]  # Articles that serving would refuse too, by error code.


def build_corpus(records: Iterable[Record], tokenizer: Tokenizer, words: int, seed: int) -> Corpus:
    """Read the records once, keeping no text, and hold one article in twenty out for validation."""
    seen: defaultdict[str, int] = defaultdict(count().__next__)
    training: list[tuple[Ids, str]] = []
    validation: list[tuple[Ids, str]] = []
    skipped: Counter[str] = Counter()
    labels: set[str] = set()
    for text, label in records:
        try:
            if isinstance(text, BadArticle):
                raise text
            article = tokenizer.words(text)
        except BadArticle as error:
            skipped[error.code] += 1
            continue
        # Splitting by content keeps duplicates on one side. A label's first article always trains.
        held_out = label in labels and zlib.crc32(" ".join(article).encode(), seed) % 20 == 0
        (validation if held_out else training).append((np.array([seen[w] for w in article], np.int32), label))
        labels.add(label)
    if len(labels) < 2:
        raise UsageError(f"training needs usable articles of two labels or more; found {len(labels)}")

    articles_with = np.bincount(np.concatenate([np.unique(ids) for ids, _ in training]), minlength=len(seen))
    commonest = np.argsort(-articles_with, kind="stable")[: min(words, np.count_nonzero(articles_with))]
    renumber = np.full(len(seen), UNKNOWN, np.int32)
    renumber[commonest] = FIRST_WORD + np.arange(len(commonest))
    spelled = list(seen)
    index = {label: position for position, label in enumerate(sorted(labels))}
    return Corpus(
        replace(tokenizer, vocabulary=[spelled[word] for word in commonest]),
        tuple(index),
        [(renumber[ids], index[label]) for ids, label in training],
        [(renumber[ids], index[label]) for ids, label in validation],
        skipped,
    )
