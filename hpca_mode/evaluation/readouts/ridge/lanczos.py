"""Ridge's usual solver: block Lanczos iteration. The package's docstring defines the symbols.

Write S for the covariance XᵀwX, and R for the cross-covariance YᵀwX. The solution Wᵀ = R (S + λI)⁻¹ is close to a
combination of the rows of R, RS, RS², and so on, which span what is called a Krylov subspace. The solver builds an
orthonormal basis B of that subspace, one block of rows per pass over the features. Within the subspace the covariance
is the small matrix B S Bᵀ, which is cheap to decompose. The subspace does not depend on λ, so one serves all penalties.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpca_mode.evaluation.readouts.ridge.regression import MIN_DIRECTIONS_PER_PASS, Regression
from hpca_mode.evaluation.readouts.ridge.spectrum import Spectrum
from hpca_mode.evaluation.readouts.ridge.validation import PENALTIES, ValidationSet
from hpca_mode.fastpaths.products import matmul
from hpca_mode.support.seeding import make_generator

#: The iteration stops once the loss can fall by no more than this share of what it has fallen already.
TOLERANCE = 1e-4
#: The same for features that are costly to read. The bound is a pessimistic one, and this halves the number of passes.
COSTLY_TOLERANCE = 0.03
#: It also stops at this many directions, or four per class if that is more, which bounds its memory.
MAX_DIRECTIONS = 8192
#: The basis grows by this factor between two tests of convergence, since each test needs an eigendecomposition.
_GROWTH_FACTOR = 1.2


def max_directions(num_classes: int) -> int:
    """Return the largest number of rows that the basis may have."""
    return max(MAX_DIRECTIONS, 4 * num_classes)


class LanczosSolver:
    """Solves within a subspace of the features, which grows until the solution is accurate enough."""

    def __init__(self, regression: Regression) -> None:
        num_features = regression.data.num_features
        num_classes = regression.data.num_classes
        self._regression = regression
        self._max_size = min(num_features, max_directions(num_classes))
        #: R, which is C×D.
        self._cross_covariance = regression.cross_covariance()
        #: B, which is K×D.
        self._basis = self._cross_covariance.new_zeros(0, num_features)
        #: B S Bᵀ. Only its lower triangle is filled, which is all that `eigh` reads.
        self._projected_covariance = torch.zeros(0, 0, dtype=torch.float64)
        # With few classes, random directions fill up the first block, because they cost nothing more.
        num_random = max(0, MIN_DIRECTIONS_PER_PASS - num_classes)
        random_directions = torch.randn(num_random, num_features, generator=make_generator(0, "ridge"))
        #: The directions to add next. After the first block, they are the part of (last block) S outside the basis.
        self._next_block = torch.cat([self._cross_covariance, random_directions.to(regression.device)])
        self._grow_basis()
        self._spectrum = self._decompose()

    def solve(self, penalty: float) -> Tensor:
        """Return the C×D solution Wᵀ."""
        while not self._has_converged(penalty):
            self._refine()
        return self._spectrum.solve(penalty, self._regression.device)

    def select_penalty(self, validation: ValidationSet) -> float:
        """Return the penalty with the least squared error on the validation images.

        The subspace grows until the solution has converged for the penalty that is best within it.
        """
        projections = torch.zeros(len(validation.items), 0)
        while True:
            if self._regression.has_many_classes:
                penalty = self._spectrum.select_penalty(self._regression, validation)
            else:
                # The subspace is small, so the images' projections are kept, and only the new ones are computed.
                new_directions = self._basis[projections.shape[1] :]
                projections = torch.cat([projections, validation.project(self._regression, new_directions)], 1)
                penalty = self._select_penalty_from_projections(projections, validation)
            if self._has_converged(penalty):
                return penalty
            self._refine()

    def _select_penalty_from_projections(self, projections: Tensor, validation: ValidationSet) -> float:
        label_mean = self._regression.label_mean.cpu()

        def validation_error(penalty: float) -> float:
            coefficients = self._spectrum.basis_coefficients(penalty).float()
            return validation.squared_error(projections @ coefficients.T + label_mean)

        return min(PENALTIES.tolist(), key=validation_error)

    def _has_converged(self, penalty: float) -> bool:
        """Return whether the solution within the subspace is close enough to the true one.

        With the residual r = R − Wᵀ (S + λI), the loss can fall by at most ‖r‖² / λ more. S maps every block but the
        last into the subspace, so r comes from the last block alone, and needs no pass over the features.
        """
        if len(self._basis) == self._max_size:
            return True
        spectrum = self._spectrum
        eigen_coefficients = spectrum.projected_targets / (spectrum.eigenvalues + penalty)
        block_size = len(self._next_block)
        last_block_coefficients = eigen_coefficients @ spectrum.eigenvectors[-block_size:].T
        residual = last_block_coefficients.float().to(self._regression.device) @ self._next_block
        max_further_decrease = float(residual.square().sum()) / penalty
        decrease_so_far = float((eigen_coefficients * spectrum.projected_targets).sum())
        tolerance = COSTLY_TOLERANCE if self._regression.data.is_costly_to_read else TOLERANCE
        return max_further_decrease <= tolerance * decrease_so_far

    def _refine(self) -> None:
        del self._spectrum  # It is about to be outdated. Free its memory before the next one is made.
        self._grow_basis()
        self._spectrum = self._decompose()

    def _decompose(self) -> Spectrum:
        eigenvalues, eigenvectors = torch.linalg.eigh(self._projected_covariance)
        projected_targets = matmul(self._cross_covariance, self._basis.T).cpu().double() @ eigenvectors
        return Spectrum(self._basis, eigenvalues.clamp_min(0), eigenvectors, projected_targets)

    def _grow_basis(self) -> None:
        """Enlarge the basis by the growth factor, and by at least one block."""
        target_size = min(self._max_size, max(1, _GROWTH_FACTOR * len(self._basis)))
        while len(self._basis) < target_size:
            self._add_block()

    def _add_block(self) -> None:
        """Take one Lanczos step, which is one pass over the features."""
        old_size = len(self._basis)
        block = self._orthonormalise(self._next_block[: self._max_size - old_size])
        self._basis = torch.cat([self._basis, block])
        block_times_covariance = self._regression.multiply_by_covariance(block)
        self._next_block = self._remove_basis(block_times_covariance)
        self._projected_covariance = pad(self._projected_covariance, (0, len(block), 0, len(block)))
        self._projected_covariance[old_size:] = matmul(block_times_covariance, self._basis.T).cpu().double()

    def _orthonormalise(self, block: Tensor) -> Tensor:
        """Return as many orthonormal rows as the block has, which span it and are orthogonal to the basis."""
        # If the block's rows are linearly dependent, noise of the size of rounding errors supplies new directions.
        noise = torch.randn(block.shape, generator=make_generator(0, "ridge", len(self._basis))).to(block.device)
        block = block + noise * (1e-7 * block.square().mean().sqrt() + 1e-12)
        for _ in range(2):  # The second round removes the rounding errors of the first.
            columns = self._remove_basis(block).T.cpu()
            block = torch.linalg.qr(columns).Q.T.to(block.device)
        return block

    def _remove_basis(self, directions: Tensor) -> Tensor:
        """Return the part of each direction that is orthogonal to the basis."""
        return directions - matmul(matmul(directions, self._basis.T), self._basis)
