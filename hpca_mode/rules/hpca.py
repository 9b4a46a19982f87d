"""Hebbian PCA for shared kernels: the paper's equation 2."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from hpca_mode import fastpaths as kernels
from hpca_mode.fastpaths import counting
from hpca_mode.fastpaths.products import product, sparse_product
from hpca_mode.rules.activity import ActivityRule
from hpca_mode.rules.base import State, View


def hpca_update(patches: Tensor, activity: Tensor, weight: Tensor, *, ordered: bool = False) -> Tensor:
    """Return G = Zᵀ(P − ZW)/N, unscaled. No argument is changed.

    With Z = PWᵀ and small steps W += ηG, the rows of W become an orthonormal basis of the
    top-O eigenspace of PᵀP (Oja's subspace rule).

    Args:
        patches: P, N×D.
        activity: Z, N×O.
        weight: W, O×D.
        ordered: Sanger's form, in which unit j subtracts the reconstruction by units 0…j only.
            The rows then become the eigenvectors, in order.
    """
    if (
        min(patches.ndim, activity.ndim, weight.ndim) < 2
        or patches.shape[-2] != activity.shape[-2]
        or weight.shape[-2:] != (activity.shape[-1], patches.shape[-1])
        or patches.shape[-2] == 0
    ):
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (patches, activity, weight))
        raise ValueError(f"patches, activity and weight must be N×D, N×O and O×D with N > 0, not {shapes}")
    n, (o, d) = patches.shape[-2], weight.shape[-2:]
    mean_activity = activity.mT / n
    # Through ZᵀZ the reconstruction costs O²(N + D) products; directly, NOD.
    if ordered or o * (n + d) < n * d:
        overlap = product(mean_activity, activity)
        return product(mean_activity, patches) - product(torch.tril(overlap) if ordered else overlap, weight)
    return product(mean_activity, product(activity, weight).neg_().add_(patches))


def sparse_hpca_update(patches: Tensor, activity: Tensor, weight: Tensor) -> Tensor:
    """`hpca_update` for a Z that is mostly zeros, whose products it skips."""
    n, o = activity.shape
    d = weight.shape[1]
    # Records count `hpca_update`, which takes the cheaper of two routes. `sparse_product` counts the direct one.
    counting.add_skipped(o * min(0, o * (n + d) - n * d))
    residual = sparse_product(activity, weight).neg_().add_(patches)
    return sparse_product(activity.T.contiguous(), residual).div_(len(patches))


class Hpca(ActivityRule):
    """Hebbian PCA, the paper's equation 2: G = Zᵀ(P − ZW)/N."""

    reference = "Inoue et al. (2026), Front. Comput. Neurosci., doi 10.3389/fncom.2026.1943064"
    batched = True
    shared_options = *ActivityRule.shared_options, "ordered"

    ordered: bool = Field(False, description="Sanger's form, which orders the units")

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        patches, activity = views[0].rounded, self.activity_of(views[0].response)
        plain = patches.dtype == torch.float32 and patches.is_cpu and patches.ndim == 2
        if self.activity == "sparse" and plain and not self.ordered and kernels.take("sparse-products"):
            return sparse_hpca_update(patches, activity, weight), state
        update = hpca_update(patches, activity.to(patches.dtype), weight.to(patches.dtype), ordered=self.ordered)
        return update.to(weight.dtype), state
