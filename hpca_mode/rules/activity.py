"""The forms of competition that turn a response U (N×O) into the activity Z (N×O) that drives learning.

The *winner* of a row is the unit with the largest response. A tie goes to the unit with the lowest index.
"""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode.fastpaths import compiled, learning
from hpca_mode.fastpaths.winners import find_winners
from hpca_mode.rules.base import Rule

#: The lower limit on the softmax's exponents. exp(−50) is far below float32's resolution beside the winner's 1, yet
#: products with it stay out of the denormal range, where some processors are many times slower.
_SOFTMAX_FLOOR = -50.0


def signed_softmax(response: Tensor, temperature: float) -> Tensor:
    """Return `softmax(temperature * response)` over the units, negated everywhere except at the winner."""
    if compiled.try_use("softmax", response):
        return learning.signed_softmax(response, temperature, _SOFTMAX_FLOOR)
    maximum, winner = find_winners(response)
    exponentials = (response - maximum).mul_(temperature).clamp_min_(_SOFTMAX_FLOOR).exp_()
    total = exponentials.sum(-1, keepdim=True)
    return exponentials.div_(-total).scatter_(-1, winner, 1 / total)


def keep_winner(response: Tensor) -> Tensor:
    """Return the response at each row's winner, and 0 elsewhere."""
    maximum, winner = find_winners(response)
    return torch.zeros_like(response).scatter_(-1, winner, maximum)


def keep_top_fraction(response: Tensor, fraction: float) -> Tensor:
    """Return the largest `fraction` of each row's responses (at least one) after a ReLU, and 0 elsewhere."""
    count = max(1, round(fraction * response.shape[-1]))
    values, units = response.topk(count, sorted=False)
    return torch.zeros_like(response).scatter_(-1, units, values.relu_())


def one_hot_winner(response: Tensor) -> Tensor:
    """Return 1 at each row's winner, and 0 elsewhere."""
    _, winner = find_winners(response)
    return torch.zeros_like(response).scatter_(-1, winner, 1)


class ActivityRule(Rule):
    """The base class of the rules whose options choose the form of the activity Z."""

    shared_options: ClassVar[tuple[str, ...]] = ("activity", "competition", "temperature", "sparsity")

    activity: Literal["linear", "competitive", "sparse"] = Field("linear", description="The form of the activity Z")
    competition: Literal["softmax", "winner"] = Field("softmax", description="The form of a `competitive` activity")
    temperature: float = Field(1.0, gt=0, description="The inverse temperature of the softmax")
    sparsity: float = Field(0.02, gt=0, le=1, description="The fraction of responses that a `sparse` activity keeps")

    def unused_options(self) -> set[str]:
        is_used = {
            "competition": self.activity == "competitive",
            "temperature": self.activity == "competitive" and self.competition == "softmax",
            "sparsity": self.activity == "sparse",
        }
        return {name for name, used in is_used.items() if not used}

    def compute_activity(self, response: Tensor) -> Tensor:
        """Return the activity Z for a response U, in the form that the options choose."""
        if self.activity == "linear":
            return response
        if self.activity == "sparse":
            return keep_top_fraction(response, self.sparsity)
        if self.competition == "winner":
            return keep_winner(response)
        return signed_softmax(response, self.temperature)
