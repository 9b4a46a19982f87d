"""The networks' equations in plain torch, with no optimisation.

They are the benchmark's peer where the upstreams are not checked out, and the tests compare our layers with them.
docs/method.md has the equations.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import BlockSettings
from hpca_mode.config.settings import Settings
from hpca_mode.layers.initialization import draw_initial_weight
from hpca_mode.layers.population import Population
from hpca_mode.layers.wiring import make_lateral_filter


class LiteralBlock(nn.Module):
    """A convolutional block that learns in training mode, by SoftHebb's rule or by BCM."""

    weight: Tensor
    threshold: Tensor

    def __init__(self, settings: BlockSettings, in_channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.settings = settings
        self.norm = nn.BatchNorm2d(in_channels, affine=False)
        shape = (settings.channels, in_channels, settings.kernel, settings.kernel)
        self.register_buffer("weight", draw_initial_weight(shape, settings.start, generator))
        self.register_buffer("threshold", torch.ones(settings.channels))

    def forward(self, images: Tensor) -> Tensor:
        """Map N×C×H×W images to the block's pooled output."""
        batch_size, _, height, width = images.shape
        kernel_size = self.settings.kernel
        padded = F.pad(self.norm(images), (kernel_size // 2,) * 4, mode="reflect")
        patches = F.unfold(padded, kernel_size).mT.flatten(0, 1)
        response = self._respond(patches).view(batch_size, height, width, -1).permute(0, 3, 1, 2)
        if self.settings.lateral:
            response = self._filter_laterally(response)
        if self.training:
            self._learn(patches, response.permute(0, 2, 3, 1).flatten(0, 2))
        triangle = (response - response.mean(1, keepdim=True)).relu() ** self.settings.power
        return self._pool(triangle)

    def _respond(self, patches: Tensor) -> Tensor:
        if self.settings.response == "cosine":
            lengths = (patches.square().sum(1, keepdim=True) + 1e-8).sqrt()
            return patches @ F.normalize(self.weight).flatten(1).T / lengths
        return patches @ self.weight.flatten(1).T

    def _filter_laterally(self, response: Tensor) -> Tensor:
        size = self.settings.lateral_size
        channels = len(self.weight)
        lateral_filter = make_lateral_filter(size, self.settings.excitation, self.settings.inhibition)
        filters = lateral_filter.to(response.device).expand(channels, 1, size, size)
        return F.conv2d(response, filters, padding=size // 2, groups=channels)

    def _learn(self, patches: Tensor, response: Tensor) -> None:
        rule = self.settings.rule
        weight = self.weight.flatten(1)
        winner = F.one_hot(response.argmax(1), response.shape[1])
        rate: Tensor | float = self.settings.rate
        if rule.name == "bcm":
            activity = response * winner
            momentum = rule.options["threshold_rate"]
            self.threshold = (1 - momentum) * self.threshold + momentum * activity.square().mean(0)
            update = (activity * (activity - self.threshold)).T @ patches
        else:
            activity = (rule.options["temperature"] * response).softmax(1) * (2 * winner - 1)
            update = activity.T @ patches - (activity * response).sum(0)[:, None] * weight
            rate = rate * ((weight.norm(dim=1, keepdim=True) - 1).abs() + 1e-10).sqrt()
        weight += rate * update / (update.abs().max() + 1e-30)

    def _pool(self, activations: Tensor) -> Tensor:
        if self.settings.pool == "avg2":
            return F.avg_pool2d(activations, kernel_size=2)
        if self.settings.pool == "max4":
            return F.max_pool2d(activations, kernel_size=4, stride=2, padding=1)
        return F.avg_pool2d(activations, kernel_size=4, stride=2, padding=1)


def build_literal_network(settings: Settings, shape: Shape, seed: int) -> nn.Sequential:
    """Return the condition's convolutional layers as literal blocks, in eval mode."""
    generator = torch.Generator().manual_seed(seed)
    input_shapes = settings.shapes(shape)[:-1]
    network = nn.Sequential()
    for layer, input_shape in zip(settings.layers, input_shapes, strict=True):
        assert isinstance(layer, BlockSettings)
        network.append(LiteralBlock(layer, input_shape[0], generator))
    return network.eval()


class MaskedDense:
    """A population layer as the paper writes it: one pixels×units matrix, which is 0 outside each receptive field."""

    def __init__(self, layer: Population, num_pixels: int) -> None:
        self.settings = layer.settings
        self.place = layer.place
        zeros = layer.weight.new_zeros(len(layer.weight), num_pixels)
        if layer.is_fully_connected:
            self.mask = torch.ones_like(zeros.T)
            self.weight = layer.weight.T.clone()
        else:
            pixel_indices = layer.receptive_fields[layer.place]
            self.mask = zeros.scatter(1, pixel_indices, 1).T
            self.weight = zeros.scatter(1, pixel_indices, layer.weight).T

    def activity(self, images: Tensor) -> Tensor:
        """Return the divisively normalised responses z, as images×units."""
        response = images.flatten(1) @ self.weight
        population = self.place if self.settings.populations == "places" else torch.zeros_like(self.place)
        energy = response.new_zeros(len(images), self.settings.grid**2)
        energy.index_add_(1, population, response.square())
        return response.abs() / (self.settings.beta + energy).sqrt()[:, population]

    def features(self, images: Tensor) -> Tensor:
        """Return the activity, followed by its pooled energies."""
        activity = self.activity(images)
        group_size = self.settings.group
        if not group_size:
            return activity
        energy = (activity.unfold(1, group_size, group_size).square().mean(2) + 1e-8).sqrt()
        normalized = F.layer_norm(energy, energy.shape[1:], eps=self.settings.pool_epsilon)
        return torch.cat([activity, normalized], 1)
