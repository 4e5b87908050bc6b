"""How well predicted labels match the true ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fenlei.model.errors import UsageError


@dataclass(frozen=True)
class Scores:
    accuracy: float
    macro_f1: float  # Over the labels that the articles really have.
    count: int
    errors: int  # Articles that got no label. They count as wrong.


def evaluate(pairs: Iterable[tuple[str, str | None]], labels: Sequence[str]) -> Scores:
    """Score (true label, predicted label or None) pairs from a model that gives `labels`."""
    confusion = Counter(pairs)
    if not confusion:
        raise UsageError("there are no articles to evaluate")
    actual, predicted = Counter[str](), Counter[str | None]()
    for (truth, prediction), count in confusion.items():
        actual[truth] += count
        predicted[prediction] += count
    if actual.keys().isdisjoint(labels):
        raise UsageError(f"none of the articles' labels is one of the model's, which are {', '.join(labels)}")
    f1 = [2 * confusion[label, label] / (actual[label] + predicted[label]) for label in actual]
    right = sum(confusion[label, label] for label in actual)
    return Scores(right / actual.total(), sum(f1) / len(f1), actual.total(), predicted[None])
