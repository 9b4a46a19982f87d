import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad
from torch.testing import assert_close

from hpca_mode.config.settings import Settings
from hpca_mode.data import augmentation
from hpca_mode.data.dataset import Split
from hpca_mode.data.preprocessing import compute_damping, compute_zca_matrix, make_preprocessing
from hpca_mode.errors import HpcaError
from tests.helpers.samples import randn, split


def fitted(kind, images, **settings):
    preprocessing = make_preprocessing(Settings(preprocessing=kind, **settings), images[0].numel())
    preprocessing.fit(Split(images.numpy(), np.zeros(len(images))))
    return preprocessing


def test_zca_by_hand():
    rows = torch.tensor([[1.0, 1], [-1, -1]], dtype=torch.float64)
    assert_close(rows.float() @ compute_zca_matrix([rows], 2, 2, 0.1, math.inf), 0.493865 * rows.float())
    # The one variance is 4, and 4/(4 + δ) is a quarter at δ = 12.
    assert_close(rows.float() @ compute_zca_matrix([rows], 2, 2, 0.1, 0.25), rows.float() / 4)


@given(st.integers(2, 40), st.sampled_from([0, 10]))
def test_zca_is_its_formula_with_fewer_or_more_images_than_pixels(count, zca_images):
    images = torch.from_numpy(split(count, side=4, channels=1).images)
    rows = images.flatten(1).double() / 255
    rows = (rows - rows.mean(0)) / (rows.std(0) + 1e-3).clamp_min(count**-0.5 if zca_images else 0)
    values, vectors = torch.linalg.eigh(rows.T.cov())
    delta = compute_damping(values.clamp_min(0), 1e-3, count / zca_images) if zca_images else 1e-3
    wanted = rows @ vectors @ (values + delta).rsqrt().diag() @ vectors.T
    assert_close(fitted("zca", images, zca_images=zca_images)(images).flatten(1), wanted.float(), atol=2e-3, rtol=0)


@given(st.lists(st.floats(0, 1e4), min_size=1, max_size=30), st.floats(0.1, 40))
def test_the_damping_is_the_least_that_keeps_to_the_directions(variances, directions):
    delta = compute_damping(torch.tensor(variances, dtype=torch.float64), 1e-3, directions)
    whitened = sum(variance / (variance + delta) for variance in variances)
    assert whitened <= directions if delta == 1e-3 else delta > 1e-3 and whitened == pytest.approx(directions)


def smooth_images(count, seed):
    """Like photographs, they vary far more in some directions than in others."""
    return 0.5 + randn(count, 3, 8, 8, seed=seed, dtype=torch.float32).cumsum(2).cumsum(3) / 50


@pytest.mark.parametrize("count", [60, 192, 250])
def test_zca_of_few_images_leaves_new_ones_about_as_large_as_the_fitted_ones(count):
    seen, new = smooth_images(count, 0), smooth_images(500, 1)

    def growth(zca):
        return float(zca(new).std() / zca(seen).std())

    assert growth(fitted("zca", seen)) < 1.2 < 1.5 < growth(fitted("zca", seen, zca_images=0))


def test_zca_of_few_images_does_not_blow_up_a_pixel_that_they_left_dark():
    images = smooth_images(101, 0)
    images[..., 0, 0] = 0
    images[100, 0, 0, 0] = 1
    sizes = fitted("zca", images[:100])(images).flatten(1).norm(dim=1)
    assert sizes[100] < 5 * sizes[:100].max()


def test_ten_images_a_value_give_the_papers_zca():
    images = smooth_images(1920, 0)
    assert torch.equal(fitted("zca", images).matrix, fitted("zca", images, zca_images=0).matrix)


def test_common_is_its_formula():
    images = torch.from_numpy(split(20).images)
    rows = images.flatten(1).double() / 255
    rows = rows - rows.mean(1, keepdim=True)
    rows = rows / (rows.square().mean(1, keepdim=True) + 1e-8).sqrt()
    rows = (rows - rows.mean(0)) / (rows.var(0, correction=0) + 1e-5).sqrt()
    assert_close(fitted("common", images)(images).flatten(1), (rows / (rows.norm(dim=1, keepdim=True) + 1e-8)).float())


@pytest.mark.parametrize("kind", ["common", "zca"])
@pytest.mark.parametrize("value", [0.1, 0.0])
def test_constant_pixels_give_zeros(kind, value):
    images = torch.full((3, 3, 5, 7), value)
    assert not fitted(kind, images)(images).any()


def test_a_huge_zca_is_refused_before_allocating():
    with pytest.raises(HpcaError, match=r"181 GB.*--image-size"):
        make_preprocessing(Settings(preprocessing="zca"), 224 * 224 * 3)


@given(st.integers(-4, 4), st.integers(-4, 4))
def test_a_shift_is_a_crop_of_the_reflected_image(down, right):
    images = randn(1, 2, 6, 7)
    wanted = pad(images, (4,) * 4, mode="reflect")[..., 4 + down : 10 + down, 4 + right : 11 + right]
    assert torch.equal(augmentation.shift(images, torch.tensor([[down, right]])), wanted)


def test_rotation_turns_and_wraps():
    images = randn(1, 2, 6, 6, dtype=torch.float32)
    assert_close(augmentation.rotate(images, torch.tensor([math.pi / 2])), images.rot90(1, (2, 3)))
    assert_close(augmentation.rotate(torch.ones(1, 1, 6, 6), torch.tensor([0.7])), torch.ones(1, 1, 6, 6))


def test_four_distinct_copies_centred_and_at_unit_length():
    images = randn(1, 3, 8, 8, dtype=torch.float32).repeat(4, 1, 1, 1)
    copies = augmentation.fourfold(images, torch.arange(4), torch.full((4,), 0.3), torch.ones(4, 2).long())
    assert_close(copies[1], copies[0].flip(2))
    assert_close(copies.flatten(1).norm(dim=1), torch.ones(4))
    assert copies.flatten(1).mean(1).abs().max() < 1e-7 and torch.pdist(copies.flatten(1)).min() > 0.3
