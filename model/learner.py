"""One training step, and everything that it changes."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fenlei.model.batches import tensors
from fenlei.model.corpus import Corpus, Example
from fenlei.model.network import Network
from fenlei.model.precision import Precision
from fenlei.model.recipe import Recipe
from fenlei.model.teacher import train_teacher


class Learner:
    def __init__(self, network: Network, corpus: Corpus, recipe: Recipe, steps: int, device: torch.device) -> None:
        self.network, self.recipe, self.device = network.to(device), recipe, device
        self.teacher = train_teacher(corpus, recipe, device) if recipe.teach else None
        self._sample, self._settling_step = corpus.training[:256], int(recipe.settle * steps)
        self.precision = Precision(device)
        vectors, *self.layers = network.parameters()
        groups: list[dict[str, Any]] = [
            {"params": self.layers},
            {"params": [vectors], "eps": recipe.eps, "weight_decay": recipe.vdecay},
        ]
        self.optimiser = torch.optim.AdamW(groups, fused=True, weight_decay=recipe.decay)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimiser, [recipe.rate, recipe.vrate], total_steps=max(steps, 20), pct_start=0.15
        )

    def step(self, batch: Sequence[Example]) -> Tensor:
        recipe, scaler = self.recipe, self.precision.scaler
        ids, lengths, labels = tensors(batch, self.device)
        self.network.train()
        self._settle_norms()
        self.optimiser.zero_grad()
        targets = F.one_hot(labels, self.network.sizes.classes).float()
        shares = torch.tensor([example.share for example in batch], device=self.device)[:, None]
        if recipe.splice:
            n = int(recipe.splice * len(ids))
            cut = torch.rand(n, device=ids.device)
            theirs = (torch.arange(ids.shape[1], device=ids.device) >= cut[:, None] * lengths[:n, None]) & (ids[:n] > 0)
            other = torch.randperm(len(ids), device=ids.device)[:n]
            theirs &= ids[other] > 0
            share = (theirs.sum(1) / lengths[:n])[:, None]
            ids = torch.cat([torch.where(theirs, ids[other], ids[:n]), ids[n:]])
            targets = torch.cat([targets[:n].lerp(targets[other], share), targets[n:]])
        if recipe.teach:
            with torch.no_grad():
                targets = targets.lerp(self.teacher(ids).div(recipe.heat).softmax(1), recipe.teach * shares)
        targets = targets * shares**recipe.crop_weight
        loss = self._loss(ids, lengths, targets)
        scaler.scale(loss).backward()
        vectors = self.network.embedding.weight
        if recipe.adversary and vectors.grad is not None:
            push = (recipe.adversary * vectors.grad / vectors.grad.norm()).nan_to_num(0, 0, 0)
            vectors.data += push
            scaler.scale(self._loss(ids, lengths, targets)).backward()
            vectors.data -= push
        scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.layers, 1.0)
        scaler.step(self.optimiser)
        scaler.update()
        self.schedule.step()
        return loss.detach()

    @torch.no_grad()
    def _settle_norms(self) -> None:
        """Part of the way in, fix BatchNorm's statistics at those of a mixed sample.

        Batches are of similar length and length gives some labels away, so a batch's own statistics are a hint
        that serving won't have.
        """
        norms = [module for module in self.network.modules() if isinstance(module, torch.nn.BatchNorm1d)]
        if norms and self.schedule.last_epoch == self._settling_step:
            for norm in norms:
                norm.momentum = 1.0
            self.network(*tensors(self._sample, self.device)[:2])
        for norm in norms:
            norm.train(self.schedule.last_epoch < self._settling_step)

    def _loss(self, ids: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
        with self.precision.autocast():
            deep, bigrams, _ = self.network.read(ids, lengths)
        bias = self.network.output.bias
        if self.recipe.branches:
            return (F.cross_entropy(2 * deep + bias, targets) + F.cross_entropy(2 * bigrams + bias, targets)) / 2
        return F.cross_entropy(deep + bigrams + bias, targets)

    @property
    def parts(self) -> dict[str, Any]:
        """Whatever has a `state_dict`."""
        names = ("network", "optimiser", "schedule")
        return {name: getattr(self, name) for name in names} | {"scaler": self.precision.scaler}


@torch.no_grad()
def predict(network: Network, examples: Sequence[Example], device: torch.device) -> tuple[Tensor, Tensor]:
    """Logits and true labels on the CPU, shortest article first."""
    network.eval()
    examples, size = sorted(examples, key=lambda example: len(example.ids)), 512 if device.type == "cuda" else 64
    with Precision(device).autocast():
        runs = [network(*tensors(examples[at : at + size], device)[:2]) for at in range(0, len(examples), size)]
    return torch.cat(runs).float().cpu(), torch.tensor([example.label for example in examples])
