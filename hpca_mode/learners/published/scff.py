"""Self-contrastive forward-forward, or SCFF (Chen, Liu, Laydevant and Grollier, 2025)."""

from bisect import bisect_right
from itertools import accumulate
from math import prod
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, layer_norm, max_pool2d, softplus

from hpca_mode.layers.padding import pad
from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.modules import ChannelsLastConv2d, FlatteningLinear
from hpca_mode.learners.published.option_types import Widths

#: Options with a value for each layer. The last value also serves any further layers.
FloatPerLayer = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)]
IntPerLayer = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


def _value_for_layer(values: tuple[float, ...], index: int) -> float:
    return values[min(index, len(values) - 1)]


def _standardize_each(inputs: Tensor) -> Tensor:
    """Give each item of the batch a mean of 0 and a variance of 1."""
    return layer_norm(inputs, inputs.shape[1:], eps=1e-10)


def _goodness(pre_activation: Tensor) -> Tensor:
    """Return the mean of relu(pre_activation)² over the channels, as images×positions."""
    return pre_activation.relu().square().mean(1).reshape(len(pre_activation), -1)


class _SamePaddedConv2d(ChannelsLastConv2d):
    """A convolution that keeps the size of the map. It pads by reflection, if the map is large enough for that."""

    def forward(self, inputs: Tensor) -> Tensor:
        margin = self.kernel_size[0] // 2
        mode = "reflect" if min(inputs.shape[2:]) > margin else "replicate"
        return super().forward(pad(inputs, margin, mode))


class _Turn(NamedTuple):
    """A run of steps in which the same layers learn."""

    layers: range
    first_step: int


class SelfContrastive(Learner):
    """Trains each layer to tell an image paired with itself (positive) from that image paired with another (negative).

    The pre-activation of a pair x, x′ is (W x + b) + (W x′ + b). Its goodness g is the mean of relu(pre-activation)²
    over the channels. The loss is softplus(θ₊ − g₊) + softplus(g₋ − θ₋), averaged over the positions, plus λ‖g₊‖.

    The defaults are the authors' for CIFAR-10, except that all layers learn at once unless `turns` is given.
    """

    reference = "Chen, Liu, Laydevant and Grollier (2025), Self-contrastive forward-forward algorithm, Nat. Commun."
    #: With `positives="views"`, it pairs two transformed views. The first view of a batch is never transformed.
    views = 3

    widths: Widths = (96, 384, 1536)
    convolutional: bool = True
    #: Whether a positive pair is two copies of an image, or two views of it.
    positives: Literal["copies", "views"] = "copies"
    #: The layers above the first, counted from 1, that make new pairs from the positive outputs of the layer below.
    paired_again: tuple[PositiveInt, ...] = (3,)
    #: θ₊, θ₋ and λ.
    positive_thresholds: FloatPerLayer = (0, 5, 6)
    negative_thresholds: FloatPerLayer = (1, 9, 10)
    penalties: FloatPerLayer = (1.2e-3, 7e-4, 5e-4)
    #: A layer's learning rate starts at `rate` times its factor, and is multiplied by its entry of `rate_falls` every
    #: `fall_every` steps.
    rate: PositiveFloat = 0.01
    rate_factors: FloatPerLayer = (1, 0.2, 0.02)
    rate_falls: FloatPerLayer = (0.7, 0.8, 1)
    fall_every: IntPerLayer = (1000, 100, 500)
    #: The number of steps for which each of the first layers learns alone. All remaining layers then learn together.
    turns: tuple[PositiveInt, ...] = ()

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        self.layers = nn.ModuleList()
        inputs = shape[0] if self.convolutional else prod(shape)
        for index, width in enumerate(self.widths):
            if self.convolutional:
                convolution = _SamePaddedConv2d(inputs, width, kernel_size=5 if index == 0 else 3)
                nn.init.xavier_uniform_(convolution.weight)
                self.layers.append(convolution)
            else:
                self.layers.append(FlatteningLinear(inputs, width))
            inputs = width
        groups = [{"params": list(layer.parameters())} for layer in self.layers]
        self.optimiser = torch.optim.AdamW(groups, self.rate, weight_decay=1e-4, fused=True)
        self.taken = 0  # The number of steps so far.

    def features(self, images: Tensor) -> list[Tensor]:
        """Return each layer's output, and last all of them joined, as the paper's classifier reads them."""
        # A pair of copies only doubles the pre-activation, which the standardisation undoes, so one copy is enough.
        outputs = []
        inputs = images
        for index, layer in enumerate(self.layers):
            inputs = self._activate_and_pool(index, layer(_standardize_each(inputs)))
            outputs.append(inputs)
        pooled = [avg_pool2d(output, 2, ceil_mode=True) for output in outputs] if self.convolutional else outputs
        joined = torch.cat([_standardize_each(output).flatten(1) for output in pooled], dim=1)
        return [*outputs, joined]

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        batch_size = len(views[0])
        if batch_size < 2:  # One image has no other to be paired with.
            return {}
        turn = self._current_turn()
        partner_offset = int(torch.randint(1, batch_size, ()))
        inputs = views[1:] if self.positives == "views" else views[:1]
        losses = []
        for index in range(turn.layers.stop):
            with torch.set_grad_enabled(index in turn.layers):
                positive, negative = self._pre_activations(index, inputs, partner_offset)
            if index in turn.layers:
                losses.append(self._layer_loss(index, positive, negative))
                self.optimiser.param_groups[index]["lr"] = self._learning_rate(index, self.taken - turn.first_step)
            if index != turn.layers[-1]:
                inputs = [self._activate_and_pool(index, side.detach()) for side in (positive, negative)]
        loss = torch.stack(losses).sum()

        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}

    def _current_turn(self) -> _Turn:
        first_steps = [0, *accumulate(self.turns[: len(self.layers) - 1])]
        index = bisect_right(first_steps, self.taken) - 1
        is_last_turn = index == len(first_steps) - 1
        stop = len(self.layers) if is_last_turn else index + 1
        return _Turn(layers=range(index, stop), first_step=first_steps[index])

    def _pre_activations(self, index: int, inputs: list[Tensor], partner_offset: int) -> tuple[Tensor, Tensor]:
        """Return the layer's pre-activations for the positive and for the negative examples.

        The first layer's `inputs` are one batch of images, or two views of it. A later layer's are the positive and the
        negative outputs of the layer below. A negative pair takes its second image from `partner_offset` rows away.
        """
        is_paired_again = index > 0 and index + 1 in self.paired_again
        if is_paired_again:
            inputs = inputs[:1]
        responses = self.layers[index](_standardize_each(torch.cat(inputs))).chunk(len(inputs))
        first = responses[0]
        second = responses[-1]
        if index == 0 or is_paired_again:
            return first + second, first + second.roll(partner_offset, 0)
        return first, second

    def _activate_and_pool(self, index: int, pre_activation: Tensor) -> Tensor:
        if self.convolutional and index == len(self.layers) - 1:
            return avg_pool2d(pre_activation.relu(), 2, ceil_mode=True)
        above_mean = (pre_activation - pre_activation.mean(1, keepdim=True)).relu()
        if self.convolutional:
            return max_pool2d(above_mean, kernel_size=4, stride=2, padding=1, ceil_mode=True)
        return above_mean

    def _layer_loss(self, index: int, positive: Tensor, negative: Tensor) -> Tensor:
        positive_goodness = _goodness(positive)
        negative_goodness = _goodness(negative)
        return (
            softplus(_value_for_layer(self.positive_thresholds, index) - positive_goodness).mean()
            + softplus(negative_goodness - _value_for_layer(self.negative_thresholds, index)).mean()
            + _value_for_layer(self.penalties, index) * positive_goodness.norm(dim=1).mean()
        )

    def _learning_rate(self, index: int, steps_in_turn: int) -> float:
        falls = steps_in_turn // _value_for_layer(self.fall_every, index)
        factor = _value_for_layer(self.rate_factors, index) * _value_for_layer(self.rate_falls, index) ** falls
        return self.rate * factor
