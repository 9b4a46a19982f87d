"""HPCA for screen-modular-hpca.yaml, rounded as the paper's authors round it."""

from torch import Tensor


def update(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """G = (ZᵀP)/N − ((ZᵀZ)/N) W in every layer. The builtin rule divides first, and forms ZᵀZ only to save time."""
    count = len(patches)
    return activity.T @ patches / count - (activity.T @ activity / count) @ weight
