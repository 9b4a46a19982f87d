"""Hebbian PCA for kernels that are shared between positions: equation 2 of Inoue et al. (2026)."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode import fastpaths
from hpca_mode.fastpaths import counting
from hpca_mode.fastpaths.products import matmul, sparse_matmul
from hpca_mode.rules.activity import ActivityRule
from hpca_mode.rules.view import State, View


def hpca_update(patches: Tensor, activity: Tensor, weight: Tensor, *, ordered: bool = False) -> Tensor:
    """Compute the Hebbian PCA update G = Zᵀ(P − ZW)/N.

    With Z = PWᵀ and small steps W += ηG, the rows of W converge to an orthonormal basis of the space that the top O
    eigenvectors of PᵀP span. This is Oja's subspace rule. The function changes none of its arguments. They may have
    leading dimensions, which index independent groups of units.

    Args:
        patches: The inputs P, N×D, with a row per sample.
        activity: The units' activity Z, N×O.
        weight: The weights W, O×D, with a row per unit.
        ordered: Whether to use Sanger's form, in which unit j subtracts only the reconstruction by units 0 to j.
            The rows of W then converge to the eigenvectors themselves, in order.

    Returns:
        The update G, O×D. It is not scaled by a learning rate.

    Raises:
        ValueError: If the shapes do not match, or if there are no patches.

    Example:
        Learn the first two principal axes of data whose variance falls from each coordinate to the next.

        >>> from hpca_mode import hpca_update
        >>> generator = torch.Generator().manual_seed(0)
        >>> patches = torch.randn(1000, 3, generator=generator) * torch.tensor([2, 1, 0.1])
        >>> weight = 0.1 * torch.randn(2, 3, generator=generator)
        >>> for _ in range(500):
        ...     weight += 0.05 * hpca_update(patches, patches @ weight.T, weight, ordered=True)
        >>> weight.abs().round()
        tensor([[1., 0., 0.],
                [0., 1., 0.]])
    """
    _check_shapes(patches, activity, weight)
    if ordered or _is_overlap_cheaper(activity, weight):
        return subtract_explained(matmul(activity.mT, patches), activity, weight, ordered)
    residual = matmul(activity, weight).neg_().add_(patches)
    return matmul(activity.mT / patches.shape[-2], residual)


def subtract_explained(correlation: Tensor, activity: Tensor, weight: Tensor, ordered: bool) -> Tensor:
    """Return the update as (ZᵀP − ZᵀZW)/N, given the correlation ZᵀP. The ordered form takes ZᵀZ's lower triangle."""
    overlap = matmul(activity.mT, activity)
    explained = matmul(torch.tril(overlap) if ordered else overlap, weight)
    return (correlation - explained).div_(activity.shape[-2])


def _is_overlap_cheaper(activity: Tensor, weight: Tensor) -> bool:
    """Return whether (ZᵀZ)W, which takes O²(N + D) multiplications, is cheaper than ZW, which takes NOD."""
    count = activity.shape[-2]
    units, inputs = weight.shape[-2:]
    return units * (count + inputs) < count * inputs


def sparse_hpca_update(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """Compute `hpca_update` for an activity matrix that is mostly zeros, skipping the products with them."""
    count, units = activity.shape
    inputs = weight.shape[1]
    # A record states the work of `hpca_update`, which takes the cheaper of two routes. `sparse_matmul` counts the work
    # of the route through ZW, so subtract the difference where the other route is cheaper.
    counting.add_skipped(units * min(0, units * (count + inputs) - count * inputs))
    residual = sparse_matmul(activity, weight).neg_().add_(patches)
    return sparse_matmul(activity.T.contiguous(), residual).div_(count)


def _check_shapes(patches: Tensor, activity: Tensor, weight: Tensor) -> None:
    if (
        min(patches.ndim, activity.ndim, weight.ndim) < 2
        or patches.shape[-2] != activity.shape[-2]
        or weight.shape[-2:] != (activity.shape[-1], patches.shape[-1])
        or patches.shape[-2] == 0
    ):
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (patches, activity, weight))
        raise ValueError(f"patches, activity and weight must be N×D, N×O and O×D with N > 0, not {shapes}")


class Hpca(ActivityRule):
    """Hebbian PCA, the paper's equation 2: G = Zᵀ(P − ZW)/N.

    Each unit learns from the part of the input that the layer does not yet reconstruct. See `hpca_update`.
    """

    reference = "Inoue et al. (2026), Front. Comput. Neurosci., doi 10.3389/fncom.2026.1943064"
    batched = True
    batch_reduction = "mean"
    shared_options = (*ActivityRule.shared_options, "ordered")

    ordered: bool = Field(False, description="Whether to use Sanger's form, which orders the units")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        view = views[0]
        activity = self.compute_activity(view.response)
        if self._supports_sparse_products(view) and fastpaths.try_use("sparse-products"):
            return sparse_hpca_update(view.uncast_patches, activity, weight), state
        if self.ordered or _is_overlap_cheaper(activity, weight):  # This route need not build the patch matrix.
            return subtract_explained(view.correlate(activity), activity, weight, self.ordered), state
        patches = view.uncast_patches
        update = hpca_update(patches, activity.to(patches.dtype), weight.to(patches.dtype))
        return update.to(weight.dtype), state

    def _supports_sparse_products(self, view: View) -> bool:
        if self.activity != "sparse" or self.ordered:
            return False
        patches = view.uncast_patches
        return patches.dtype == torch.float32 and patches.is_cpu and patches.ndim == 2
