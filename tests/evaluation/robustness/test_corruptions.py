"""Image corruptions."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.config.evaluations import NEUTRAL_STRENGTHS, Attacks, Corruptions
from hpca_mode.evaluation.robustness.corruptions import CORRUPTIONS, add_noise, blur, occlude, reduce_contrast
from hpca_mode.support.seeding import make_generator
from tests.helpers.samples import randn


def random_images(*shape):
    return randn(*shape).sigmoid().float()


def test_the_settings_name_exactly_the_corruptions_that_exist():
    assert set(Corruptions.model_fields) == set(CORRUPTIONS)
    assert set(NEUTRAL_STRENGTHS) == {*CORRUPTIONS, *Attacks.model_fields}


@given(st.sampled_from(list(CORRUPTIONS)), st.floats(0, 1), st.sampled_from([(3, 9, 14), (1, 1, 5)]))
def test_a_corruption_returns_new_images_of_the_same_shape_and_range(name, strength, shape):
    images = random_images(4, *shape)
    corrupted = CORRUPTIONS[name](images, strength, make_generator(0, "test"))
    assert corrupted.shape == images.shape
    assert corrupted.min() >= 0
    assert corrupted.max() <= 1
    assert images.equal(random_images(4, *shape))


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize("shape", [(3, 9, 14), (1, 1, 5)])
def test_the_neutral_strength_changes_nothing(name, shape):
    images = random_images(4, *shape)
    torch.testing.assert_close(CORRUPTIONS[name](images, NEUTRAL_STRENGTHS[name], make_generator(0, "test")), images)


def test_noise_has_the_given_standard_deviation():
    grey = torch.full((50, 3, 20, 40), 0.5)
    assert add_noise(grey, 0.05, make_generator(0, "test")).std() == pytest.approx(0.05, rel=0.02)


def test_the_given_share_of_the_contrast_remains():
    images = random_images(50, 3, 20, 40)
    torch.testing.assert_close(
        reduce_contrast(images, 0.3, make_generator(0, "test")).std((2, 3)), 0.3 * images.std((2, 3))
    )


def test_occlusion_covers_the_given_share_at_varying_positions():
    images = random_images(50, 3, 20, 40)
    is_covered = occlude(images, 0.25, make_generator(0, "test")) != images
    assert is_covered.flatten(1).float().mean(1).tolist() == [0.25] * 50
    assert len(is_covered.unique(dim=0)) > 40


def test_blur_spreads_a_dot_by_the_given_deviation_within_its_own_channel():
    images = torch.zeros(2, 2, 21, 21)
    images[0, 0, 10, 10] = 1
    blurred = blur(images, 1.5, make_generator(0, "test"))
    variance = blurred[0, 0].sum(0) @ torch.arange(-10.0, 11) ** 2
    assert variance == pytest.approx(1.5**2, rel=0.01)
    assert not blurred[0, 1].any()
    assert not blurred[1].any()
