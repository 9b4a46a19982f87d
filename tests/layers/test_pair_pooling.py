"""Pair pooling against its equations, and the two ways of whitening for it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.config.pairs import PairWindows
from hpca_mode.layers.pair_pooling import PairPooling, pool_pairs
from tests.helpers.samples import randn

WINDOWS = PairWindows.cover((4, 4), count=2, span=0.75)


def literal_pairs(view, windows):
    """Return M/‖M‖ of one H×W×d map, as rows×columns×pairs, from one outer product at a time."""
    channels = view.shape[2]
    upper = tuple(torch.triu_indices(channels, channels))
    pooled = []
    for top in windows.tops:
        for left in windows.lefts:
            positions = view[top : top + windows.height, left : left + windows.width].flatten(0, 1)
            moments = sum(torch.outer(u, u) for u in positions)
            pooled.append((moments / moments.square().sum().sqrt())[upper])
    return torch.stack(pooled).view(len(windows.tops), len(windows.lefts), -1)


@pytest.mark.medium
@given(
    height=st.integers(1, 6),
    width=st.integers(1, 6),
    channels=st.sampled_from([1, 2, 7, 64, 65, 131]),  # The larger ones take several bands.
    views=st.integers(1, 2),
    count=st.integers(1, 3),
    needs_gradient=st.booleans(),
)
def test_the_pooling_follows_its_equations(height, width, channels, views, count, needs_gradient):
    windows = PairWindows.cover((height, width), count, span=0.6)
    maps = randn(2, views, height, width, channels).requires_grad_(needs_gradient)
    expected = [sum(literal_pairs(view, windows) for view in image) / views for image in maps]
    assert_close(pool_pairs(maps, windows), torch.stack(expected))


def test_the_gradient_is_the_true_one():
    maps = randn(1, 2, 4, 4, 3).requires_grad_()
    assert torch.autograd.gradcheck(lambda maps: pool_pairs(maps, WINDOWS), maps)


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_the_scale_of_the_map_does_not_matter(scale):
    maps = randn(2, 1, 4, 4, 5).float()
    assert_close(pool_pairs(scale * maps, WINDOWS), pool_pairs(maps, WINDOWS))


def test_a_map_whose_products_overflow_does_not_pass_for_a_blank_one():
    assert pool_pairs(1e25 * randn(1, 1, 4, 4, 5).float(), WINDOWS).isnan().all()


def test_a_blank_map_gives_zeros_and_a_finite_gradient():
    maps = torch.zeros(1, 1, 4, 4, 3, requires_grad=True)
    pairs = pool_pairs(maps, WINDOWS)
    (gradient,) = torch.autograd.grad(pairs.sum(), maps)
    assert not pairs.any()
    assert gradient.isfinite().all()


def correlated_samples(count, scale=1.0):
    """Return samples of four channels, with a mean of 3 and principal SDs from 1 to 5, all times `scale`."""
    rotation = torch.linalg.qr(randn(4, 4, seed=1)).Q
    return (scale * (3 + randn(count, 4) * torch.tensor([1, 2, 3, 5]) @ rotation)).float()


def test_the_whitening_is_the_inverse_root_of_the_covariance_plus_epsilon():
    samples = correlated_samples(500)
    pooling = PairPooling(4, WINDOWS)
    pooling.fit_by_eigendecomposition(samples.split(64), epsilon=2)
    regularised = samples.T.cov(correction=0) + 2 * torch.eye(4)
    assert_close(pooling.mean, samples.mean(0))
    assert_close(pooling.matrix @ regularised @ pooling.matrix, torch.eye(4), atol=1e-4, rtol=0)


@pytest.mark.medium
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_the_online_whitening_reaches_its_fixed_point_at_any_scale(scale):
    samples = correlated_samples(64_000, scale)
    decay = 0.5 * scale
    pooling = PairPooling(4, WINDOWS)
    pooling.fit_online(samples.split(64), epsilon=decay**2, steps=1000)
    matrix = pooling.matrix
    assert_close(pooling.mean, samples.mean(0), atol=0, rtol=1e-3)
    assert_close(matrix @ samples.T.cov() @ matrix + decay * matrix, torch.eye(4), atol=0.05, rtol=0)
