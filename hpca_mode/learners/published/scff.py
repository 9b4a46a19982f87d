"""Self-contrastive forward-forward (Chen, Liu, Laydevant and Grollier, 2025)."""

from bisect import bisect_right
from itertools import accumulate
from math import prod
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, layer_norm, max_pool2d, pad, softplus

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.parts import Convolution, Dense, Widths

#: A value for each layer. The last one serves any further layers.
Values = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)]


def _of_layer(values: tuple[float, ...], layer: int) -> float:
    return values[min(layer, len(values) - 1)]


def _standardised(inputs: Tensor) -> Tensor:
    """Each image by itself."""
    return layer_norm(inputs, inputs.shape[1:], eps=1e-10)


class _Padded(Convolution):
    """It keeps the map's size, by reflection where the map is large enough for that."""

    def forward(self, inputs: Tensor) -> Tensor:
        margin = self.kernel_size[0] // 2
        mode = "reflect" if min(inputs.shape[2:]) > margin else "replicate"
        return super().forward(pad(inputs, [margin] * 4, mode))


class SelfContrastive(Learner):
    """Each layer learns to tell an image paired with itself from that image paired with another.

    A pair drives a layer by (W x + b) + (W x′ + b). With the goodness g, the mean of relu(drive)² over the channels,
    the loss is softplus(θ₊ − g₊) + softplus(g₋ − θ₋), averaged over the positions, plus λ‖g₊‖.
    The defaults are the authors' for CIFAR-10, except that all layers learn at once unless `turns` is given.
    """

    views = 3

    widths: Widths = (96, 384, 1536)
    convolutional: bool = True
    positives: Literal["copies", "views"] = "copies"
    paired_again: tuple[PositiveInt, ...] = (3,)
    positive_thresholds: Values = (0, 5, 6)
    negative_thresholds: Values = (1, 9, 10)
    penalties: Values = (1.2e-3, 7e-4, 5e-4)
    rate: PositiveFloat = 0.01
    rate_factors: Values = (1, 0.2, 0.02)
    rate_falls: Values = (0.7, 0.8, 1)
    fall_every: Widths = (1000, 100, 500)
    turns: tuple[PositiveInt, ...] = ()

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        self.layers = nn.ModuleList()
        below = shape[0] if self.convolutional else prod(shape)
        for number, width in enumerate(self.widths):
            if self.convolutional:
                self.layers.append(layer := _Padded(below, width, 3 if number else 5))
                nn.init.xavier_uniform_(layer.weight)
            else:
                self.layers.append(Dense(below, width))
            below = width
        groups = [{"params": list(layer.parameters())} for layer in self.layers]
        self.optimiser = torch.optim.AdamW(groups, self.rate, weight_decay=1e-4, fused=True)
        self.taken = 0

    def _output(self, number: int, drive: Tensor) -> Tensor:
        if self.convolutional and number == len(self.layers) - 1:
            return avg_pool2d(drive.relu(), 2, ceil_mode=True)
        above_mean = (drive - drive.mean(1, keepdim=True)).relu()
        return max_pool2d(above_mean, 4, 2, 1, ceil_mode=True) if self.convolutional else above_mean

    def features(self, images: Tensor) -> list[Tensor]:
        """The last entry joins all layers, as the paper's classifier reads them. A pair of copies doubles a drive,
        which the standardisation undoes, so one copy serves."""
        outputs = [
            images := self._output(number, layer(_standardised(images))) for number, layer in enumerate(self.layers)
        ]
        read = [avg_pool2d(output, 2, ceil_mode=True) if self.convolutional else output for output in outputs]
        return [*outputs, torch.cat([_standardised(output).flatten(1) for output in read], 1)]

    def _loss(self, number: int, positive: Tensor, negative: Tensor) -> Tensor:
        good, bad = (drive.relu().square().mean(1).reshape(len(drive), -1) for drive in (positive, negative))
        return (
            softplus(_of_layer(self.positive_thresholds, number) - good).mean()
            + softplus(bad - _of_layer(self.negative_thresholds, number)).mean()
            + _of_layer(self.penalties, number) * good.norm(dim=1).mean()
        )

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        if len(views[0]) < 2:
            return {}
        starts = [0, *accumulate(self.turns[: len(self.layers) - 1])]
        lowest = bisect_right(starts, self.taken) - 1
        highest = lowest if lowest < len(starts) - 1 else len(self.layers) - 1  # After the turns, all the rest.
        offset, losses = int(torch.randint(1, len(views[0]), ())), []
        inputs = views[1:] if self.positives == "views" else views[:1]
        for number in range(highest + 1):
            pairs = number == 0 or number + 1 in self.paired_again
            if pairs and number:
                inputs = inputs[:1]
            with torch.set_grad_enabled(number >= lowest):
                drives = self.layers[number](_standardised(torch.cat(inputs))).chunk(len(inputs))
                if pairs:
                    drives = drives[0] + drives[-1], drives[0] + drives[-1].roll(offset, 0)
            if number >= lowest:
                losses.append(self._loss(number, *drives))
                falls = (self.taken - starts[lowest]) // _of_layer(self.fall_every, number)
                factor = _of_layer(self.rate_factors, number) * _of_layer(self.rate_falls, number) ** falls
                self.optimiser.param_groups[number]["lr"] = self.rate * factor
            if number < highest:
                inputs = [self._output(number, drive.detach()) for drive in drives]
        loss = torch.stack(losses).sum()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}
