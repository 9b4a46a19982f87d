"""Hard winner-take-all BCM, the modular benchmark's rule."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def bcm_update(patches: Tensor, response: Tensor, threshold: Tensor, rate: float) -> tuple[Tensor, Tensor]:
    """Return G and the new thresholds θ, where Z is the response at its winning channel only.

        θ[j] = (1 − a) θ[j] + a meanₙ Z[n,j]²        G[j] = Σₙ Z[n,j] (Z[n,j] − θ[j]) P[n]

    Each patch reaches one unit, so the sums run over the patches sorted by winner: ND products, not NOD.
    """
    value, winner = response.max(-1)
    winner, order = winner.sort(stable=True)
    starts = torch.searchsorted(winner, torch.arange(len(threshold), device=winner.device))
    squares = embedding_bag(order, value.square().unsqueeze(1), starts, mode="sum").squeeze(1)
    threshold = (1 - rate) * threshold + rate * squares / len(value)
    value = value[order]
    factor = value * (value - threshold[winner])
    return embedding_bag(order, patches, starts, mode="sum", per_sample_weights=factor), threshold
