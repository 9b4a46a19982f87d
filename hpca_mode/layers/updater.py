"""The module that applies a rule's update to a layer's weights, as an optimizer applies a gradient."""

import torch
from torch import Tensor, nn

from hpca_mode.rules.step import take_step

_ADAM_BETA1 = 0.9
_ADAM_BETA2 = 0.999
_ADAM_EPSILON = 1e-8


class WeightUpdater(nn.Module):
    """A module that moves weights along an update, by the method that the layer's setting `step` names.

    Only Adam has a state. Its buffers are not persistent, which keeps them out of saved models, so a checkpoint has to
    collect them with `named_buffers`.

    Args:
        method: "adam", or one of the methods of `take_step`.
        shape: The shape of the updates.
    """

    #: Adam's running means of the update and of its square, stacked.
    moments: Tensor
    #: The number of Adam's steps so far.
    count: Tensor

    def __init__(self, method: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.method = method
        if method == "adam":
            self.register_buffer("moments", torch.zeros(2, *shape), persistent=False)
            self.register_buffer("count", torch.zeros(()), persistent=False)

    def forward(self, rate: float, update: Tensor, weight: Tensor) -> None:
        """Move `weight` along `update` in place, with the learning rate `rate`."""
        if self.method == "adam":
            self._take_adam_step(rate, update, weight)
        else:
            take_step(self.method, rate, update, weight)

    def _take_adam_step(self, rate: float, update: Tensor, weight: Tensor) -> None:
        self.count += 1
        first_moment, second_moment = self.moments
        first_moment.lerp_(update, 1 - _ADAM_BETA1)
        second_moment.lerp_(update.square(), 1 - _ADAM_BETA2)
        mean = first_moment / (1 - _ADAM_BETA1**self.count)
        mean_square = second_moment / (1 - _ADAM_BETA2**self.count)
        weight.addcdiv_(mean, mean_square.sqrt_() + _ADAM_EPSILON, value=rate)
