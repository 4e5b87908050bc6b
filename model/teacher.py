"""A linear model on TF-IDF, whose second opinion the network learns from beside the true labels.

It counts a repeated word for less each time, which the network's averages can't, so the two err differently.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fenlei.model.batches import batches, tensors
from fenlei.model.corpus import Corpus
from fenlei.model.recipe import Recipe
from fenlei.model.tokenizer import FIRST_WORD


class Teacher(nn.Module):
    rarity: Tensor

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        rarity = 1 + torch.log((1 + len(corpus.training)) / (1 + torch.from_numpy(corpus.articles_with_each_word())))
        rarity[:FIRST_WORD] = 0
        self.register_buffer("rarity", rarity)
        self.weight = nn.Parameter(torch.zeros(len(rarity), len(corpus.labels)))

    def forward(self, ids: Tensor) -> Tensor:
        ids = ids.sort(1).values  # [articles, words]
        counts = torch.searchsorted(ids, ids, right=True) - torch.searchsorted(ids, ids)
        values = (1 + counts.log()) * self.rarity[ids]
        shares = values / counts  # Each word's value is spread over its repeats.
        shares /= (shares * values).sum(1, keepdim=True).sqrt().clamp(min=1e-6)
        return F.embedding_bag(ids, self.weight, per_sample_weights=shares, mode="sum")


def train_teacher(corpus: Corpus, recipe: Recipe, device: torch.device) -> Teacher:
    """Plain SGD on whole articles. Adam would trust rare words too much, and crops would blunt every word."""
    teacher, steps = Teacher(corpus).to(device), max(1, len(corpus.training) // 64)
    epochs = max(4, 400 // steps)
    optimiser = torch.optim.SGD(teacher.parameters(), lr=200)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps * epochs)
    for epoch in range(epochs):
        for batch in batches(corpus.training, steps, replace(recipe, crop_share=0), epoch):
            ids, _, labels = tensors(batch, device)
            optimiser.zero_grad()
            F.cross_entropy(teacher(ids), labels).backward()
            optimiser.step()
            schedule.step()
    return teacher.requires_grad_(False)
