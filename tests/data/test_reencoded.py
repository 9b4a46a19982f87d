"""Copies of a picture that were saved in a lossy format."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from hpca_mode.data.split import Split

pytestmark = pytest.mark.medium
COUNT = 60


def make_photos():
    """Return N×H×W×C images that are smooth, with a little grain."""
    generator = np.random.RandomState(0)
    smooth = gaussian_filter(generator.normal(size=(COUNT, 32, 32, 3)), (0, 3, 3, 1))
    return (128 + 50 * smooth / smooth.std() + generator.normal(0, 4, smooth.shape)).clip(0, 255).astype(np.uint8)


def reencode(photo, file_format, quality):
    file = io.BytesIO()
    Image.fromarray(photo).save(file, file_format, quality=quality)
    return np.asarray(Image.open(file).convert("RGB"))


@pytest.mark.parametrize(("file_format", "quality"), [("JPEG", 95), ("JPEG", 75), ("WEBP", 80)])
def test_each_copy_joins_its_own_original_and_no_other(file_format, quality):
    photos = make_photos()
    copies = np.stack([reencode(photo, file_format, quality) for photo in photos])
    images = np.concatenate([photos, copies]).transpose(0, 3, 1, 2).copy()
    assert np.abs(photos.astype(int) - copies).max((1, 2, 3)).min() > 4  # None is within the limit for noise.
    assert Split(images, np.zeros(2 * COUNT, int)).duplicate_groups.tolist() == [*range(COUNT)] * 2


@pytest.mark.parametrize("width", [32, 30])
def test_a_mirrored_copy_joins_its_original(width):
    photos = make_photos()[:, :, :width]
    copies = np.stack([reencode(photo[:, ::-1], "JPEG", 90) for photo in photos])
    images = np.concatenate([photos, copies]).transpose(0, 3, 1, 2).copy()
    assert Split(images, np.zeros(2 * COUNT, int)).duplicate_groups.tolist() == [*range(COUNT)] * 2
