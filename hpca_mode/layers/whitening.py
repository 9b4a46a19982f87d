"""The matrix A = (C + ε)^−½ that whitens patches with the covariance C. Both are D×D, or stacks of such matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor

from hpca_mode.errors import DivergenceError
from hpca_mode.rules.online import decorrelate


def compute_by_eigendecomposition(covariance: Tensor, epsilon: float) -> Tensor:
    """Return E (Λ + ε)^−½ Eᵀ, from the covariance's eigenvalues Λ and eigenvectors E. This is not a local rule."""
    # Apple's mps device has no `eigh`.
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance if covariance.is_cuda else covariance.cpu())
    gains = (eigenvalues.clamp_min(0) + epsilon).rsqrt().unsqueeze(-2)
    return (eigenvectors * gains @ eigenvectors.mT).to(covariance.device)


def learn_by_decorrelation(
    covariance: Tensor, epsilon: float, tolerance: float = 0.02, max_steps: int = 20_000
) -> Tensor:
    """Learn the whitening matrix by anti-Hebbian decorrelation, whose fixed point is (C + ε)^−½.

    Units with lateral weights M settle at y = M⁻¹(x + noise of variance ε). Each weight changes according to the
    activity at its two ends alone: ΔM = η (⟨y yᵀ⟩ − I). One step here averages over all the patches and the noise at
    once, by ⟨y yᵀ⟩ = M⁻¹ (C + ε) M⁻¹, and a matrix inverse stands in for the settling.

    Raises:
        DivergenceError: If ‖⟨y yᵀ⟩ − I‖/‖I‖ does not fall below `tolerance` within `max_steps` steps.
    """
    if covariance.ndim > 2:
        return torch.stack([learn_by_decorrelation(matrix, epsilon, tolerance, max_steps) for matrix in covariance])
    identity = torch.eye(len(covariance), device=covariance.device)
    noisy_covariance = covariance + epsilon * identity
    lateral = identity * (1 + epsilon) ** 0.5
    rate = 0.5 * epsilon**0.5  # A rate is stable if it is below M's smallest eigenvalue, which ends above √ε.
    for _ in range(max_steps):
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(lateral))
        error = inverse @ noisy_covariance @ inverse - identity
        if torch.linalg.matrix_norm(error) < tolerance * len(error) ** 0.5:
            return inverse
        lateral += rate * (error + error.T) / 2
    raise DivergenceError(f"the learned whitening did not converge in {max_steps} steps; increase patches.epsilon")


#: The function behind each value of a layer's setting `whitening`, except "none".
METHODS = {"eigen": compute_by_eigendecomposition, "learned": learn_by_decorrelation}


def learn_from_stream(batches: Iterable[Tensor], epsilon: float, steps: int) -> tuple[Tensor, Tensor]:
    """Learn a mean μ and a whitening matrix A from `steps` batches of N×D samples, none of which is kept.

    μ is a running mean. With y = A(x − μ), A follows the anti-Hebbian rule ΔA = α (I − y yᵀ − √ε A) of `hpca-online`.
    Along an axis of variance λ it settles near λ^−½ if λ is large, and near ε^−½ if λ is small, as (C + ε)^−½ does.

    The rule is stable if α is below λ^−½ for the largest λ. The mean squared length of the samples is larger than any
    λ, so α starts from its inverse root, and then falls linearly to 0.
    """
    mean = energy = matrix = torch.zeros(())
    for step, samples in enumerate(batches):
        share = 1 / (step + 1)
        mean = mean + share * (samples.mean(0) - mean)
        centred = samples - mean
        batch_energy = centred.square().sum(1).mean()
        energy = energy + share * (batch_energy - energy)
        stable_rate = (torch.maximum(energy, batch_energy) + epsilon).rsqrt()
        if step == 0:
            matrix = torch.zeros(len(mean), len(mean), device=samples.device)
        rate = 0.5 * stable_rate * (1 - step / steps)
        matrix = decorrelate(matrix, centred @ matrix, rate, decay=epsilon**0.5)
    return mean, matrix


def rescale_to_keep_energy(whitening: Tensor, covariance: Tensor) -> Tensor:
    """Scale a whitening matrix so that it preserves the patches' mean squared length.

    The same options of a rule then suit both raw and whitened patches.
    """
    raw_energy = _trace(covariance)
    whitened_energy = _trace(whitening @ covariance @ whitening)
    return whitening * (raw_energy / whitened_energy).sqrt().where(whitened_energy > 0, 1)


def _trace(matrices: Tensor) -> Tensor:
    """Return the trace of each matrix, with the shape …×1×1."""
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
