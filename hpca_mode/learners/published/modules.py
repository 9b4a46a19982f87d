"""The torch modules that several of the published learners are made of."""

from collections.abc import Collection, Iterable, Sequence
from math import prod

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from hpca_mode.learners.published.option_types import Activation

_ACTIVATIONS = {"tanh": nn.Tanh, "hard-tanh": nn.Hardtanh, "relu": nn.ReLU, "leaky-relu": nn.LeakyReLU}


class RunningStandardizer(nn.BatchNorm2d):
    """Standardises each channel by the mean and variance of all the images that `forward` has seen in training mode.

    Unlike BatchNorm, it uses these running statistics in training mode too.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-8, momentum=None, affine=False)

    def forward(self, images: Tensor) -> Tensor:
        has_variance = images[:, 0].numel() > 1
        if self.training and has_variance:
            super().forward(images)  # This only updates the statistics.
        return self.apply_statistics(images)

    def apply_statistics(self, images: Tensor) -> Tensor:
        """Standardise N×C×H×W images without updating the statistics."""
        return batch_norm(images, self.running_mean, self.running_var, eps=self.eps)


class FlatteningLinear(nn.Linear):
    """A linear layer that first flattens each input, and so takes N×C×H×W as well as N×F."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.flatten(1))


class ChannelsLastConv2d(nn.Conv2d):
    """A convolution whose output has the channels last in memory, in which layout a CPU pools faster."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.contiguous(memory_format=torch.channels_last))


class HiddenLayer(nn.Module):
    """A linear layer or a 3×3 convolution, followed by an activation and optionally by 2×2 max pooling.

    Attributes:
        weights: The linear layer or the convolution.
        after: Everything that follows it.
        shape: The shape of the output for one image.
    """

    def __init__(
        self, input_shape: tuple[int, ...], width: int, *, convolutional: bool, activation: Activation, pooled: bool
    ) -> None:
        super().__init__()
        self.weights: nn.Conv2d | nn.Linear
        if convolutional:
            self.weights = ChannelsLastConv2d(input_shape[0], width, kernel_size=3, padding=1)
        else:
            self.weights = FlatteningLinear(prod(input_shape), width)
        self.after: nn.Module = _ACTIVATIONS[activation]()
        if pooled:
            self.after = nn.Sequential(self.after, nn.MaxPool2d(2, ceil_mode=True))
        self.shape = tuple(self(torch.zeros(1, *input_shape)).shape[1:])

    def forward(self, inputs: Tensor) -> Tensor:
        return self.after(self.weights(inputs))


def build_hidden_layers(
    input_shape: tuple[int, ...],
    widths: Sequence[int],
    *,
    convolutional: bool,
    activation: Activation,
    unpooled: Collection[int] = (),
) -> list[HiddenLayer]:
    """Return a layer for each width. Convolutions are pooled, except those listed in `unpooled`, counted from 1."""
    layers = []
    for number, width in enumerate(widths, start=1):
        pooled = convolutional and number not in unpooled
        layer = HiddenLayer(input_shape, width, convolutional=convolutional, activation=activation, pooled=pooled)
        layers.append(layer)
        input_shape = layer.shape
    return layers


def collect_outputs(layers: Iterable[nn.Module], inputs: Tensor) -> list[Tensor]:
    """Pass the inputs through the layers in order, and return the output of each."""
    outputs = []
    for layer in layers:
        inputs = layer(inputs)
        outputs.append(inputs)
    return outputs
