"""Converting arrays to stored pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.data.pixels import apply_scale, channels_first, resize
from hpca_mode.data.scale import PixelScale
from tests.helpers.image_files import PIXELS


@given(
    dtype=st.sampled_from(["u1", "i8", "u2", "f2", "f4", "f8", ">f4"]),
    in_unit_range=st.booleans(),
    is_channels_first=st.booleans(),
    channels=st.sampled_from([1, 3]),
)
def test_the_same_pixels_in_any_form_give_the_same_array(dtype, in_unit_range, is_channels_first, channels):
    pixels = PIXELS[..., :channels]
    values = pixels / 255 if in_unit_range and "f" in dtype else pixels
    values = values.astype(dtype)
    if is_channels_first:
        values = values.transpose(0, 3, 1, 2)
    stored = apply_scale(channels_first(values, "x"), PixelScale(), "x")
    assert stored.dtype == np.uint8
    assert np.array_equal(stored, pixels.transpose(0, 3, 1, 2))


def test_shrinking_averages_by_area():
    images = np.random.RandomState(0).rand(1, 1, 9, 9).astype(np.float32)
    block_means = images.reshape(3, 3, 3, 3).mean((1, 3))
    assert resize(images, 3, 3)[0, 0] == pytest.approx(block_means, abs=1e-6)
