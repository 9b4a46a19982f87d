"""Latent predictive learning, or LPL (Halvagal and Zenke, 2023)."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.modules import RunningStandardizer, build_hidden_layers, collect_outputs
from hpca_mode.learners.published.option_types import Widths
from hpca_mode.learners.published.schedules import warmup_then_cosine


class LatentPredictive(Learner):
    """Trains each layer to respond alike to two views, while its units vary over the images and stay uncorrelated.

    Let z and z′ be a channel's mean over the positions, in the two views. A layer's loss is a weighted sum of three
    terms, each averaged over the channels. The options of the same names are their weights::

        predictive:    (z − z′)²
        hebbian:       −log var(z)
        decorrelation: cov(z[i], z[j])², for i ≠ j
    """

    reference = "Halvagal and Zenke (2023), Nat. Neurosci. 26, 1906–1915"
    #: It compares two transformed views. The first view of a batch is never transformed, so it needs three.
    views = 3

    widths: Widths = (64, 128, 256)
    #: The layers, counted from 1, that are not followed by pooling.
    unpooled: tuple[PositiveInt, ...] = ()
    predictive: NonNegativeFloat = 1.0
    hebbian: NonNegativeFloat = 1.0
    decorrelation: NonNegativeFloat = 10.0
    rate: PositiveFloat = 1e-3
    decay: NonNegativeFloat = 1.5e-6
    #: The length of the learning rate schedule. With None, the learning rate is constant.
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        self.standardise = RunningStandardizer(shape[0])
        layers = build_hidden_layers(shape, self.widths, convolutional=True, activation="relu", unpooled=self.unpooled)
        self.layers = nn.ModuleList(layers)
        weights = [parameter for parameter in self.parameters() if parameter.ndim > 1]
        biases = [parameter for parameter in self.parameters() if parameter.ndim == 1]
        groups: list[dict[str, Any]] = [{"params": weights, "weight_decay": self.decay}, {"params": biases}]
        self.optimiser = torch.optim.Adam(groups, self.rate, fused=True)
        self.taken = 0  # The number of steps so far.

    def features(self, images: Tensor) -> list[Tensor]:
        return collect_outputs(self.layers, self.standardise(images))

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        images, *transformed_views = views
        self.standardise(images)  # Only the untransformed images update the statistics.
        if len(images) < 2:  # One image has no variance.
            return {}
        maps = self.standardise.apply_statistics(torch.cat(transformed_views))
        losses = []
        for layer in self.layers:
            maps = layer(maps.detach())
            first, second = maps.mean((2, 3)).chunk(2)
            losses.append(self.layer_loss(first, second))
        loss = torch.stack(losses).sum()

        self.optimiser.zero_grad()
        loss.backward()
        factor = warmup_then_cosine(self.taken, self.steps, warmup_share=1 / 80, initial=0, peak=1, final=1e-3)
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate * factor
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}

    def layer_loss(self, first: Tensor, second: Tensor) -> Tensor:
        """Return one layer's loss, given its responses to the two views, each images×units."""
        images, units = first.shape
        loss = self.predictive * (first - second).square().mean()
        for responses in (first, second):
            centred = responses - responses.detach().mean(0)
            covariance = centred.T @ centred / (images - 1)
            variances = covariance.diagonal()
            squared_covariance = (covariance - variances.diag()).square().sum() / max(1, units * (units - 1))
            decorrelation_term = self.decorrelation * squared_covariance
            hebbian_term = self.hebbian * (variances + 1e-4).log().mean()
            loss = loss + (decorrelation_term - hebbian_term) / 2
        return loss
