"""Latent predictive learning (Halvagal and Zenke, 2023)."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.parts import Standardise, Widths, annealed, stack


class LatentPredictive(Learner):
    """Each layer learns to respond alike to two views, while its units vary over the images and differ from each other.

    With z for a channel's mean over the positions, the loss is the weighted sum of three means over the channels:
    (z − z′)², which predicts; −log var(z), which is Hebbian; and cov(z[i], z[j])² for i ≠ j, which decorrelates.
    """

    #: Both views that it compares are transformed, and the first of a batch never is.
    views = 3

    widths: Widths = (64, 128, 256)
    unpooled: tuple[PositiveInt, ...] = ()
    predictive: NonNegativeFloat = 1.0
    hebbian: NonNegativeFloat = 1.0
    decorrelation: NonNegativeFloat = 10.0
    rate: PositiveFloat = 1e-3
    decay: NonNegativeFloat = 1.5e-6
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        self.standardise = Standardise(shape[0])
        self.layers = nn.ModuleList(stack(shape, self.widths, True, "relu", self.unpooled))
        groups: list[dict[str, Any]] = [
            {"params": [one for one in self.parameters() if one.ndim > 1], "weight_decay": self.decay},
            {"params": [one for one in self.parameters() if one.ndim == 1]},
        ]
        self.optimiser = torch.optim.Adam(groups, self.rate, fused=True)
        self.taken = 0

    def features(self, images: Tensor) -> list[Tensor]:
        images = self.standardise(images)
        return [images := layer(images) for layer in self.layers]

    def loss(self, first: Tensor, second: Tensor) -> Tensor:
        """Of one layer, from its responses to the two views, each images × units."""
        images, units = first.shape
        loss = self.predictive * (first - second).square().mean()
        for responses in (first, second):
            centred = responses - responses.detach().mean(0)
            covariance = centred.T @ centred / (images - 1)
            variances = covariance.diagonal()
            shared = (covariance - variances.diag()).square().sum() / max(1, units * (units - 1))
            loss = loss + (self.decorrelation * shared - self.hebbian * (variances + 1e-4).log().mean()) / 2
        return loss

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        self.standardise(views[0])
        if len(views[0]) < 2:
            return {}
        maps, losses = self.standardise.without_counting(torch.cat(views[1:])), []
        for layer in self.layers:
            maps = layer(maps.detach())
            losses.append(self.loss(*maps.mean((2, 3)).chunk(2)))
        loss = torch.stack(losses).sum()
        self.optimiser.zero_grad()
        loss.backward()
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate * annealed(self.taken, self.steps, 1 / 80, 0, 1, 1e-3)
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}
