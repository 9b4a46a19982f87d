"""An eigendecomposition from which ridge's solution follows for any penalty.

The package's docstring defines X, Y, w and W.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.evaluation.readouts.ridge.regression import MANY_CLASSES_BATCH_SIZE, Regression
from hpca_mode.evaluation.readouts.ridge.validation import PENALTIES, ValidationSet
from hpca_mode.fastpaths.products import matmul
from hpca_mode.fastpaths.rows import LazyRows


class Spectrum(NamedTuple):
    """The factors of the solution Wᵀ = P diag(1 / (s + λ)) Vᵀ B, none of which depends on the penalty λ.

    The solution is a combination of the K rows of B. The solver has decomposed a K×K matrix as V diag(s) Vᵀ, and P is
    the right-hand side of its equations in the coordinates of those eigenvectors. All but B are on the CPU.
    """

    #: B, which is K×D. None stands for the identity matrix.
    basis: Tensor | None
    #: s, whose K values are never negative.
    eigenvalues: Tensor
    #: V, which is K×K, with an eigenvector in each column.
    eigenvectors: Tensor
    #: P, which is C×K.
    projected_targets: Tensor

    def basis_coefficients(self, penalty: float) -> Tensor:
        """Return the solution as C×K coefficients of the basis's rows."""
        denominators = (self.eigenvalues + penalty).to(self.projected_targets.dtype)
        return matmul(self.projected_targets / denominators, self.eigenvectors.T)

    def solve(self, penalty: float, device: torch.device) -> Tensor:
        """Return the C×D solution Wᵀ."""
        coefficients = self.basis_coefficients(penalty).float().to(device)
        return coefficients if self.basis is None else matmul(coefficients, self.basis)

    def select_penalty(self, regression: Regression, validation: ValidationSet) -> float:
        """Return the penalty with the least squared error on the validation images.

        It reads those images once and never forms their scores, which would be costly with many classes. Here X, Y
        and w are those of the validation images. With their projections Z = X Bᵀ V and the gains g = 1 / (s + λ), the
        scores are Z diag(g) Pᵀ. Expanding the square shows that the error is a constant plus

            gᵀ (ZᵀwZ ∘ PᵀP) g − 2 gᵀ diag(ZᵀwYP)

        where ∘ multiplies elementwise. Only g depends on the penalty, so the matrix of the quadratic term and the
        vector of the linear term are summed over the images once.
        """
        eigenvectors = self.eigenvectors.float()
        projected_targets = self.projected_targets.float()
        mean_target = regression.label_mean.cpu() @ projected_targets
        all_labels = validation.labels.cpu()
        all_weights = validation.sample_weights.cpu()
        quadratic_term = torch.zeros_like(eigenvectors)
        linear_term = torch.zeros_like(self.eigenvalues)
        for start in range(0, len(validation.items), MANY_CLASSES_BATCH_SIZE):
            batch = slice(start, start + MANY_CLASSES_BATCH_SIZE)
            coordinates = self._to_basis(validation.read(validation.items[batch]), regression.feature_mean)
            projections = matmul(coordinates.cpu(), eigenvectors)
            weighted_projections = projections * all_weights[batch].unsqueeze(1)
            quadratic_term += matmul(weighted_projections.T, projections)
            # An image's row of YP is its class's row of P, minus the mean of those rows.
            linear_term += (weighted_projections * (projected_targets[all_labels[batch]] - mean_target)).sum(0)
        quadratic_term *= matmul(projected_targets.T, projected_targets)
        gains = 1 / (self.eigenvalues + PENALTIES.unsqueeze(1))
        errors = ((gains.float() @ quadratic_term - 2 * linear_term) * gains).sum(1)
        return float(PENALTIES[errors.argmin()])

    def _to_basis(self, features: Tensor | LazyRows, feature_mean: Tensor) -> Tensor:
        """Return X Bᵀ for a batch of standardised features."""
        if isinstance(features, LazyRows):
            features = features.materialize()
        features = features - feature_mean
        return features if self.basis is None else matmul(features, self.basis.T)
