"""From a response U to a learning activity Z. Ties go to the lowest channel."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import torch
from pydantic import Field, PrivateAttr
from torch import Tensor

from hpca_mode.fastpaths import compiled, learning
from hpca_mode.rules.base import Rule, State, View

# exp(−50) is far below float32's resolution beside the winner's 1, yet its products stay clear of
# the denormal range, where some processors are many times slower.
SOFTMAX_FLOOR = -50.0


def signed_softmax(response: Tensor, temperature: float) -> Tensor:
    """softmax(tU) over channels, negated everywhere but at the winner."""
    if compiled.take("softmax", response):
        return learning.signed_softmax(response, temperature, SOFTMAX_FLOOR)
    peak, winner = response.max(-1, keepdim=True)
    share = (response - peak).mul_(temperature).clamp_min_(SOFTMAX_FLOOR).exp_()
    total = share.sum(-1, keepdim=True)
    return share.div_(-total).scatter_(-1, winner, 1 / total)


def winner_only(response: Tensor) -> Tensor:
    """U at the winning channel, 0 elsewhere."""
    peak, winner = response.max(-1, keepdim=True)
    return torch.zeros_like(response).scatter_(-1, winner, peak)


def largest_few(response: Tensor, fraction: float) -> Tensor:
    """The largest `fraction` of each position's responses (at least one), rectified; 0 elsewhere."""
    values, channels = response.topk(max(1, round(fraction * response.shape[-1])), sorted=False)
    return torch.zeros_like(response).scatter_(-1, channels, values.relu_())


def one_hot_winner(response: Tensor) -> Tensor:
    """1 at the winning channel, 0 elsewhere."""
    return torch.zeros_like(response).scatter_(-1, response.argmax(-1, keepdim=True), 1)


class ActivityRule(Rule):
    """A rule whose Z is chosen by its options."""

    shared_options: ClassVar[tuple[str, ...]] = "activity", "competition", "temperature", "sparsity"

    activity: Literal["linear", "competitive", "sparse"] = Field("linear", description="The form of Z")
    competition: Literal["softmax", "winner"] = Field("softmax", description="The form of a `competitive` Z")
    temperature: float = Field(1.0, gt=0, description="The inverse temperature of the softmax")
    sparsity: float = Field(0.02, gt=0, le=1, description="The share of the responses that a `sparse` Z keeps")

    def unused_options(self) -> set[str]:
        is_used = {
            "competition": self.activity == "competitive",
            "temperature": self.activity == "competitive" and self.competition == "softmax",
            "sparsity": self.activity == "sparse",
        }
        return {name for name, used in is_used.items() if not used}

    def activity_of(self, response: Tensor) -> Tensor:
        if self.activity == "linear":
            return response
        if self.activity == "sparse":
            return largest_few(response, self.sparsity)
        return winner_only(response) if self.competition == "winner" else signed_softmax(response, self.temperature)


#: (patches N×D, activity N×O, weight O×D) → G, O×D
Function = Callable[[Tensor, Tensor, Tensor], Tensor]


class FunctionRule(ActivityRule):
    """A user's function of three arguments, as a rule."""

    _function: Function = PrivateAttr()

    @classmethod
    def of(cls, function: Function, **options: object) -> "FunctionRule":
        rule = cls.model_validate(options)
        rule._function = function
        return rule

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        # Copies, so that a function that works in place cannot change the forward pass or the weights.
        return self._function(views[0].patches.clone(), self.activity_of(views[0].response).clone(), weight.clone()), {}
