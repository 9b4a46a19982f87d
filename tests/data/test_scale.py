"""Inferring the values of black and white."""

import numpy as np
import pytest

from hpca_mode.data.pixels import to_unit_range
from tests.helpers.image_files import PIXELS, ROOT, load
from tests.helpers.samples import save_image, save_npz


def save_flat_tiffs(values, dtype):
    """Write a training class with one flat image for each value, and a test image with the first value."""
    for label, value in enumerate(values):
        save_image(ROOT / f"train/{label}/1.tif", np.full((4, 4), value, dtype))
    save_image(ROOT / "test/0/1.tif", np.full((4, 4), values[0], dtype))
    return ROOT


def test_a_bright_split_and_a_dark_split_share_one_scale():
    train = PIXELS.astype("u2") * 257
    train[0] = 200
    test = np.full((30, 12, 12, 3), 200, "u2")
    data = load(save_npz("a.npz", x_train=train, x_test=test))
    assert data.train.images[0].max() == pytest.approx(200 / 65535)
    assert data.test.images.max() == pytest.approx(200 / 65535)


def test_float_files_share_one_scale():
    data = load(save_flat_tiffs([0.9, 9, 200], "f4"))
    assert to_unit_range(data.train.images)[:, 0, 0, 0] * 255 == pytest.approx([0.9, 9, 200])


@pytest.mark.medium
@pytest.mark.parametrize(("low", "high", "dtype"), [(-1000, 300_000, "i4"), (0, 3000, "f4")])
def test_values_on_no_usual_scale_need_the_pixel_range_flag(low, high, dtype, hpca):
    root = save_flat_tiffs([low, high], dtype)
    message = hpca("data", root).refusal()
    assert f"from {low} to {high}" in message
    assert "--pixel-range" in message
    assert hpca("data", root, f"--pixel-range={low}:{high}", "--json").json()["mean"] == 0.5


@pytest.mark.medium
def test_bytes_of_only_0_and_1_get_a_note_that_names_the_flag(hpca):
    path = save_npz("a.npz", x_train=PIXELS // 128, x_test=PIXELS[:30] // 128)
    assert "--pixel-range 0:1" in hpca("data", path).out
    assert hpca("data", path, "--pixel-range=0:1", "--json").json()["mean"] > 0.4
