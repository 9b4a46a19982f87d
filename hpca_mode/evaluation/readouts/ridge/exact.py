"""Ridge's solver for few images, with exact leave-one-out errors. The package's docstring defines the symbols."""

import torch
from torch import Tensor

from hpca_mode.evaluation.readouts.ridge.regression import Regression
from hpca_mode.evaluation.readouts.ridge.validation import PENALTIES
from hpca_mode.fastpaths.products import matmul


class ExactSolver:
    """Solves by decomposing the N×N Gram matrix of the images, in float64.

    With A = √w X and the targets T = √w Y, the solution is W = Aᵀ (AAᵀ + λI)⁻¹ T. The fitted values are HT, where H is
    called the hat matrix, so the residuals are (I − H) T. If AAᵀ = V diag(s) Vᵀ, then

        I − H = V diag(λ / (s + λ)) Vᵀ

    The residuals give both the solution, as W = Aᵀ (I − H) T / λ, and the errors of leave-one-out validation.
    """

    def __init__(self, regression: Regression) -> None:
        self._subjects = regression.data.validation_subjects
        self._features = regression.weighted_features()
        gram_matrix = matmul(self._features, self._features.T).cpu().double()
        self._eigenvalues, self._eigenvectors = torch.linalg.eigh(gram_matrix)
        root_weights = regression.sample_weights.sqrt().unsqueeze(1)
        targets = (regression.centred_targets(regression.labels) * root_weights).cpu().double()
        # The intercept is not penalised, so it fits the direction √w exactly. I − H has no part in that direction.
        intercept_direction = root_weights.cpu().double()
        self._eigenvectors -= intercept_direction * (intercept_direction.T @ self._eigenvectors)
        self._projected_targets = self._eigenvectors.T @ targets

    def _residual_shares(self, penalty: float) -> Tensor:
        """Return the eigenvalues of I − H, as a column."""
        return (penalty / (self._eigenvalues.clamp_min(0) + penalty)).unsqueeze(1)

    def _residuals(self, penalty: float) -> Tensor:
        """Return (I − H) T, which is N×C."""
        return self._eigenvectors @ (self._residual_shares(penalty) * self._projected_targets)

    def solve(self, penalty: float) -> Tensor:
        """Return the C×D solution Wᵀ."""
        image_coefficients = self._residuals(penalty) / penalty
        return matmul(image_coefficients.float().to(self._features.device).T, self._features)

    def select_penalty_by_leave_one_out(self) -> float:
        """Return the penalty with the least squared error when each image, or each subject, is left out in turn."""
        fold_of_image = torch.arange(len(self._features)) if self._subjects is None else self._subjects
        fold_tables = _group_folds_by_size(fold_of_image)
        return min(PENALTIES.tolist(), key=lambda penalty: self._leave_one_out_error(penalty, fold_tables))

    def _leave_one_out_error(self, penalty: float, fold_tables: list[Tensor]) -> float:
        """Return the total squared error of each fold under a fit to all the other folds, without fitting again.

        A fold's residuals under that fit are its residuals under the full fit, multiplied by the inverse of the
        fold's own block of I − H. For a single image this is the familiar rᵢ / (1 − Hᵢᵢ).
        """
        residual_shares = self._residual_shares(penalty)
        residuals = self._residuals(penalty)
        errors = []
        for folds in fold_tables:
            eigenvector_rows = self._eigenvectors[folds]  # folds × fold size × N
            blocks = (eigenvector_rows * residual_shares.T) @ eigenvector_rows.mT
            left_out_residuals = torch.linalg.solve(blocks, residuals[folds])
            errors.append(float(left_out_residuals.square().sum()))
        return sum(errors)


def _group_folds_by_size(fold_of_image: Tensor) -> list[Tensor]:
    """Return a table for each size of fold, with the indices of one fold's images in each row.

    The folds of one table can then be solved as a batch.
    """
    images = fold_of_image.argsort(stable=True)
    fold_sizes = fold_of_image.bincount()[fold_of_image[images]]
    return [images[fold_sizes == size].view(-1, size) for size in fold_sizes.unique().tolist()]
