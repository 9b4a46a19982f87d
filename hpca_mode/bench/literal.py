"""The equations with no tuning: the benchmark's peer where the upstreams are absent, and the tests' oracle."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import BlockSettings
from hpca_mode.config.settings import Settings
from hpca_mode.layers.block import initial_weight, lateral_kernel
from hpca_mode.layers.population import Population


class LiteralBlock(nn.Module):
    """Learns in training mode, by SoftHebb's rule or BCM."""

    weight: Tensor
    threshold: Tensor

    def __init__(self, layer: BlockSettings, inputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.layer = layer
        self.kernel, self.norm = layer.kernel, nn.BatchNorm2d(inputs, affine=False)
        shape = layer.channels, inputs, self.kernel, self.kernel
        self.register_buffer("weight", initial_weight(shape, layer.start, generator))
        self.register_buffer("threshold", torch.ones(shape[0]))

    def _learn(self, patches: Tensor, response: Tensor) -> None:
        rule, weight = self.layer.rule, self.weight.flatten(1)
        winner = F.one_hot(response.argmax(1), response.shape[1])
        rate: Tensor | float = self.layer.rate
        if rule.name == "bcm":
            activity, share = response * winner, rule.options["threshold_rate"]
            self.threshold = (1 - share) * self.threshold + share * activity.square().mean(0)
            update = (activity * (activity - self.threshold)).T @ patches
        else:
            activity = (rule.options["temperature"] * response).softmax(1) * (2 * winner - 1)
            update = activity.T @ patches - (activity * response).sum(0)[:, None] * weight
            rate = rate * ((weight.norm(dim=1, keepdim=True) - 1).abs() + 1e-10).sqrt()
        weight += rate * update / (update.abs().max() + 1e-30)

    def forward(self, images: Tensor) -> Tensor:
        layer, (batch, _, height, width) = self.layer, images.shape
        padded = F.pad(self.norm(images), (self.kernel // 2,) * 4, mode="reflect")
        patches = F.unfold(padded, self.kernel).mT.flatten(0, 1)
        if layer.response == "cosine":
            rows = (
                patches @ F.normalize(self.weight).flatten(1).T / (patches.square().sum(1, keepdim=True) + 1e-8).sqrt()
            )
        else:
            rows = patches @ self.weight.flatten(1).T
        response = rows.view(batch, height, width, -1).permute(0, 3, 1, 2)
        if layer.lateral:
            size = layer.lateral_size
            kernel = lateral_kernel(size, layer.excitation, layer.inhibition)
            kernels = kernel.to(images.device).expand(len(self.weight), 1, size, size)
            response = F.conv2d(response, kernels, padding=size // 2, groups=len(kernels))
        if self.training:
            self._learn(patches, response.permute(0, 2, 3, 1).flatten(0, 2))
        active = (response - response.mean(1, keepdim=True)).relu() ** layer.power
        pool = layer.pool
        return (
            F.avg_pool2d(active, 2)
            if pool == "avg2"
            else (F.max_pool2d if pool == "max4" else F.avg_pool2d)(active, 4, 2, 1)
        )


def literal_network(settings: Settings, shape: Shape, seed: int) -> nn.Sequential:
    generator, shapes = torch.Generator().manual_seed(seed), settings.shapes(shape)[:-1]
    return nn.Sequential(
        *(
            LiteralBlock(cast(BlockSettings, layer), inputs[0], generator)
            for layer, inputs in zip(settings.layers, shapes, strict=True)
        )
    ).eval()


class MaskedDense:
    """A population layer as the paper writes it: the whole pixels×units matrix, times its mask."""

    def __init__(self, layer: Population, pixels: int) -> None:
        self.local, self.place, dense = layer.settings, layer.place, layer.weight.new_zeros(len(layer.weight), pixels)
        self.mask = dense.T + 1 if layer.full else dense.scatter(1, layer.fields[layer.place], 1).T
        self.weight = (
            layer.weight.T.clone() if layer.full else dense.scatter(1, layer.fields[layer.place], layer.weight).T
        )

    def activity(self, images: Tensor) -> Tensor:
        """z, B×H. The mask is in the weights already."""
        response = images.flatten(1) @ self.weight
        population = self.place * (self.local.populations == "places")
        energy = response.new_zeros(len(images), self.local.grid**2).index_add_(1, population, response.square())
        return response.abs() / (self.local.beta + energy).sqrt()[:, population]

    def features(self, images: Tensor) -> Tensor:
        activity, group = self.activity(images), self.local.group
        if not group:
            return activity
        energy = (activity.unfold(1, group, group).square().mean(2) + 1e-8).sqrt()
        return torch.cat([activity, F.layer_norm(energy, energy.shape[1:], eps=self.local.pool_epsilon)], 1)
