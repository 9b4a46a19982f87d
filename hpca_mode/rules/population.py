"""The rule of the fully and locally connected models: the paper's equation 1."""

from torch import Tensor


def mean_update(mean_inputs: Tensor, mean_activity: Tensor, weight: Tensor) -> Tensor:
    """As published, a product of batch means: G[j] = x̄ (z̄[j] − x̄·W[j]). Row j of `mean_inputs` is unit j's x̄."""
    return mean_inputs * (mean_activity - (mean_inputs * weight).sum(-1)).unsqueeze(-1)


def per_sample_update(inputs: Tensor, activity: Tensor, response: Tensor) -> Tensor:
    """The batch mean of the same products: G[j] = meanₙ x[n] (z[n,j] − x[n]·W[j])."""
    return (activity - response).mT @ inputs / inputs.shape[-2]
