"""SoftHebb's rule (Journé et al., 2023)."""

from torch import Tensor


def softhebb_update(correlation: Tensor, activity: Tensor, response: Tensor, weight: Tensor) -> Tensor:
    """G[j] = Σₙ Z[n,j] (P[n] − U[n,j] W[j]), given `correlation` = ZᵀP.

    The caller forms ZᵀP, since a convolution can do so without writing P out. G takes its memory.
    """
    decay = (activity * response).sum(-2).unsqueeze(-1)
    return correlation.addcmul_(decay, weight, value=-1)
