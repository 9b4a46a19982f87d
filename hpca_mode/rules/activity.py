"""From a response U to a learning activity Z. Ties go to the lowest channel."""

import torch
from torch import Tensor

# exp(−50) is far below float32's resolution beside the winner's 1, yet its products stay clear of
# the denormal range, where some processors are many times slower.
SOFTMAX_FLOOR = -50.0


def signed_softmax(response: Tensor, temperature: float) -> Tensor:
    """softmax(tU) over channels, negated everywhere but at the winner."""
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
