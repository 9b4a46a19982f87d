"""Ridge's solver for very many classes. The package's docstring defines the symbols."""

import torch
from torch import Tensor

from hpca_mode.evaluation.readouts.ridge.regression import MANY_CLASSES_BATCH_SIZE, Regression
from hpca_mode.evaluation.readouts.ridge.spectrum import Spectrum
from hpca_mode.evaluation.readouts.ridge.validation import ValidationSet
from hpca_mode.fastpaths.products import matmul


class DirectSolver:
    """Solves by decomposing the D×D covariance or the N×N Gram matrix, whichever is smaller.

    The labels enter only through sums over each class, so the cost hardly depends on the number of classes.
    """

    def __init__(self, regression: Regression) -> None:
        self._regression = regression
        if regression.num_images < regression.data.num_features:
            self._spectrum = _decompose_gram_matrix(regression)
        else:
            self._spectrum = _decompose_covariance(regression)

    def solve(self, penalty: float) -> Tensor:
        """Return the C×D solution Wᵀ."""
        return self._spectrum.solve(penalty, self._regression.device)

    def select_penalty(self, validation: ValidationSet) -> float:
        """Return the penalty with the least squared error on the validation images."""
        return self._spectrum.select_penalty(self._regression, validation)


def _decompose_covariance(regression: Regression) -> Spectrum:
    """Decompose XᵀwX = V diag(s) Vᵀ, so that Wᵀ = YᵀwX V diag(1 / (s + λ)) Vᵀ."""
    num_features = regression.data.num_features
    covariance = torch.zeros(num_features, num_features, dtype=torch.float64)
    cross_covariance = torch.zeros(regression.data.num_classes, num_features)
    for start in range(0, regression.num_images, MANY_CLASSES_BATCH_SIZE):
        batch = slice(start, start + MANY_CLASSES_BATCH_SIZE)
        features = regression.weighted_features(batch)
        covariance += matmul(features.T, features).cpu()
        _add_class_sums(cross_covariance, features, regression, batch)  # X is centred, so Y needs no centring.
    eigenvalues, eigenvectors = _eigendecompose(covariance)
    return Spectrum(None, eigenvalues, eigenvectors, matmul(cross_covariance, eigenvectors))


def _decompose_gram_matrix(regression: Regression) -> Spectrum:
    """Decompose AAᵀ = V diag(s) Vᵀ for A = √w X, so that Wᵀ = Yᵀ√w V diag(1 / (s + λ)) Vᵀ A.

    This is the same solution as the covariance gives, because (AᵀA + λI)⁻¹ Aᵀ = Aᵀ (AAᵀ + λI)⁻¹.
    """
    features = regression.weighted_features()
    eigenvalues, eigenvectors = _eigendecompose(matmul(features, features.T).cpu().double())
    projected_targets = torch.zeros(regression.data.num_classes, regression.num_images)
    _add_class_sums(projected_targets, eigenvectors, regression, slice(None))
    projected_targets -= regression.label_mean.cpu().outer(projected_targets.sum(0))  # This centres the labels.
    return Spectrum(features, eigenvalues, eigenvectors, projected_targets)


def _add_class_sums(total: Tensor, rows: Tensor, regression: Regression, batch: slice) -> None:
    """Add each image's row, times its √w, to its class's row of the total.

    That is the product with the transposed one-hot labels, without forming them.
    """
    root_weights = regression.sample_weights[batch].sqrt().unsqueeze(1)
    total.index_add_(0, regression.labels[batch].cpu(), rows.cpu() * root_weights.cpu())


def _eigendecompose(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues of a covariance or Gram matrix, with none below 0, and its eigenvectors in float32."""
    eigenvalues, eigenvectors = torch.linalg.eigh(matrix)
    return eigenvalues.clamp_min(0), eigenvectors.float()
