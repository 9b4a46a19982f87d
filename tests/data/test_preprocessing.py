"""The preprocessings, compared with their formulas."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import load_study
from hpca_mode.data.preprocessing import build_preprocessing, compute_damping, compute_zca_matrix
from hpca_mode.data.split import Split
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import Registry
from tests.helpers.samples import randn, split

EPSILON = 1e-3


def fit(method, images, zca_images=10):
    preprocessing = build_preprocessing(method, images[0].numel(), zca_epsilon=EPSILON, zca_images=zca_images)
    preprocessing.fit(Split(images.numpy(), np.zeros(len(images))))
    return preprocessing


def make_smooth_images(count, seed):
    """Return 3×8×8 images that, like photographs, vary far more in some directions than in others."""
    return 0.5 + randn(count, 3, 8, 8, seed=seed, dtype=torch.float32).cumsum(2).cumsum(3) / 50


@pytest.mark.parametrize(
    ("max_directions", "gain"),
    [
        (math.inf, 0.493865),  # The only variance is 4, and δ = ε, so the gain is (4 + 0.1)^−½.
        (0.25, 0.25),  # 4/(4 + δ) is a quarter at δ = 12, so the gain is (4 + 12)^−½.
    ],
)
def test_the_zca_matrix_of_two_rows_worked_out_by_hand(max_directions, gain):
    rows = torch.tensor([[1.0, 1], [-1, -1]], dtype=torch.float64)
    matrix = compute_zca_matrix([rows], count=2, size=2, epsilon=0.1, max_directions=max_directions)
    assert_close(rows.float() @ matrix, gain * rows.float())


@pytest.mark.medium
@given(count=st.integers(2, 40), zca_images=st.sampled_from([0, 10]))
def test_zca_follows_its_formula_with_fewer_or_more_images_than_pixels(count, zca_images):
    images = torch.from_numpy(split(count, side=4, channels=1).images)
    rows = images.flatten(1).double() / 255
    min_scale = count**-0.5 if zca_images else 0
    rows = (rows - rows.mean(0)) / (rows.std(0) + EPSILON).clamp_min(min_scale)
    values, vectors = torch.linalg.eigh(rows.T.cov())
    delta = compute_damping(values.clamp_min(0), EPSILON, count / zca_images) if zca_images else EPSILON
    expected = rows @ vectors @ (values + delta).rsqrt().diag() @ vectors.T
    assert_close(fit("zca", images, zca_images)(images).flatten(1), expected.float(), atol=2e-3, rtol=0)


@pytest.mark.medium
@given(variances=st.lists(st.floats(0, 1e4), min_size=1, max_size=30), max_directions=st.floats(0.1, 40))
def test_the_damping_is_the_least_that_meets_the_limit_on_directions(variances, max_directions):
    delta = compute_damping(torch.tensor(variances, dtype=torch.float64), EPSILON, max_directions)
    directions = sum(variance / (variance + delta) for variance in variances)
    assert delta >= EPSILON
    if delta == EPSILON:
        assert directions <= max_directions
    else:
        assert directions == pytest.approx(max_directions)


@pytest.mark.parametrize("count", [60, 192, 250])
def test_zca_of_few_images_leaves_new_images_about_as_large_as_the_training_ones(count):
    train = make_smooth_images(count, seed=0)
    new = make_smooth_images(500, seed=1)

    def measure_growth(zca):
        return float(zca(new).std() / zca(train).std())

    assert measure_growth(fit("zca", train)) < 1.2
    assert measure_growth(fit("zca", train, zca_images=0)) > 1.5


def test_zca_of_few_images_does_not_magnify_a_pixel_that_is_dark_in_all_of_them():
    images = make_smooth_images(101, seed=0)
    images[..., 0, 0] = 0
    images[100, 0, 0, 0] = 1
    norms = fit("zca", images[:100])(images).flatten(1).norm(dim=1)
    assert norms[100] < 5 * norms[:100].max()


def test_with_ten_images_per_value_zca_is_the_papers():
    images = make_smooth_images(1920, seed=0)
    assert torch.equal(fit("zca", images).matrix, fit("zca", images, zca_images=0).matrix)


def test_common_follows_its_formula():
    images = torch.from_numpy(split(20).images)
    rows = images.flatten(1).double() / 255
    rows = rows - rows.mean(1, keepdim=True)
    rows = rows / (rows.square().mean(1, keepdim=True) + 1e-8).sqrt()
    rows = (rows - rows.mean(0)) / (rows.var(0, correction=0) + 1e-5).sqrt()
    rows = rows / (rows.norm(dim=1, keepdim=True) + 1e-8)
    assert_close(fit("common", images)(images).flatten(1), rows.float())


@pytest.mark.parametrize("method", ["common", "zca"])
@pytest.mark.parametrize("value", [0.1, 0.0])
def test_constant_pixels_give_zeros(method, value):
    images = torch.full((3, 3, 5, 7), value)
    assert not fit(method, images)(images).any()


def test_a_huge_zca_raises_before_it_allocates():
    with pytest.raises(HpcaError, match=r"181 GB.*--image-size"):
        build_preprocessing("zca", 224 * 224 * 3, zca_epsilon=EPSILON, zca_images=10)


@pytest.mark.parametrize("count", [40, 3000])
def test_the_floor_keeps_one_grey_level_in_an_unlit_border_small(count):
    images = torch.nn.functional.pad(torch.rand(count, 1, 4, 4, generator=torch.Generator().manual_seed(0)), (1,) * 4)

    def measure_change(floor):
        zca = build_preprocessing("zca", 36, zca_epsilon=EPSILON, zca_images=0, zca_floor=floor)
        zca.fit(Split(images.numpy(), np.zeros(count)))
        return (zca(images + 1 / 255) - zca(images)).norm() / zca(images).norm()

    assert measure_change(floor=0) > 10
    assert measure_change(floor=0.5) < 0.05


def test_the_floor_changes_nothing_where_all_pixels_vary_alike():
    images = torch.rand(500, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    floored = build_preprocessing("zca", 16, zca_epsilon=EPSILON, zca_images=10, zca_floor=0.5)
    floored.fit(Split(images.numpy(), np.zeros(500)))
    assert torch.equal(floored(images), fit("zca", images)(images))


@pytest.mark.parametrize(
    ("dataset", "quick", "floor"),
    [("mnist", False, 0), ("cifar10", True, 0), ("mnist", True, 0.5), ("mine", False, 0.5)],
)
def test_only_the_papers_rows_and_its_photographs_have_no_floor(dataset, quick, floor):
    context = ResolveContext(Registry(), quick=quick, dataset=dataset)
    assert load_study("modular").resolve("modular-bcm", context).settings.zca_floor == floor
