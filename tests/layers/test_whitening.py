"""The whitening of patches."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode.errors import DivergenceError
from hpca_mode.layers.whitening import compute_by_eigendecomposition, learn_by_decorrelation
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.layers import patch_matrix
from tests.helpers.samples import layered, randn, relative, split

EPSILON = 0.05


@pytest.fixture
def covariance():
    rotation = torch.linalg.qr(randn(8, 8, dtype=torch.float32)).Q
    samples = randn(500, 8, dtype=torch.float32) * torch.linspace(0.1, 3, 8) @ rotation
    return samples.T @ samples / len(samples)


def test_the_computed_matrix_whitens_the_regularized_covariance(covariance):
    whitening = compute_by_eigendecomposition(covariance, EPSILON)
    regularized = covariance + EPSILON * torch.eye(8)
    assert_close(whitening @ regularized @ whitening, torch.eye(8), atol=1e-4, rtol=0)


def test_the_learned_matrix_converges_to_the_computed_one(covariance):
    computed = compute_by_eigendecomposition(covariance, EPSILON)
    assert relative(learn_by_decorrelation(covariance, EPSILON), computed) < 0.02


def test_learning_that_does_not_converge_raises_an_error(covariance):
    with pytest.raises(DivergenceError, match=r"patches\.epsilon"):
        learn_by_decorrelation(covariance, EPSILON, max_steps=2)


def test_a_layers_whitened_patches_are_uncorrelated_and_as_long_as_the_raw_ones():
    settings = layered({"channels": 4, "whiten": True, "epsilon": 1e-6}, rule="none")
    train = split(60)
    encoder, _ = learn_encoder(settings, train, 0, Runtime())
    block = encoder.learner.layers[0]
    raw = patch_matrix(block, torch.from_numpy(train.images) / 255, training=True)
    whitened = raw @ block.whitening
    assert_close(whitened.T @ whitened / len(whitened), raw.square().mean() * torch.eye(27), atol=0.05, rtol=0)
