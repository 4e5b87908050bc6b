"""Scores that mean what they say, and a threshold to use them with."""

import torch
import torch.nn.functional as F
from torch import Tensor


def calibrate(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """The temperature that gives held-out articles the least loss, and that loss.

    As in Platt scaling, the labels are doubted a little, so that a few right answers can't argue for certainty.
    """
    temperatures = torch.logspace(-2, 2, 81, base=2).tolist()
    doubt = 1 / (len(labels) + 2)
    loss, temperature = min(
        (float(F.cross_entropy(logits / t, labels, label_smoothing=doubt)), t) for t in temperatures
    )
    return temperature, loss


def suggest_threshold(logits: Tensor, labels: Tensor) -> float | None:
    """The lowest score above which mistakes are half as frequent as overall, if there is one."""
    scores, predicted = logits.softmax(1).max(1)
    wrong = (predicted != labels).float()
    for percent in range(50, 100):
        if wrong[scores >= percent / 100].mean() <= wrong.mean() / 2:
            return percent / 100
    return None
