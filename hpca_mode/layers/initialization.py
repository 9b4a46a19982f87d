"""The initial weights of convolutional layers."""

import torch
from torch import Tensor


def draw_initial_weight(shape: tuple[int, ...], distribution: str, generator: torch.Generator | None) -> Tensor:
    """Draw weights of shape …×O×C×k×k, whose units each have D = Ck² inputs.

    The distribution is "normal", with a standard deviation of 25/√D, or "uniform" in ±1/√D. The numbers are drawn just
    as the upstream repositories draw them, so that one seed gives every backend the same initial weights.
    """
    inputs = shape[-3] * shape[-2] * shape[-1]
    if distribution == "normal":
        return torch.randn(shape, generator=generator) * (25 / inputs**0.5)
    bound = inputs**-0.5
    return torch.empty(shape).uniform_(-bound, bound, generator=generator)
