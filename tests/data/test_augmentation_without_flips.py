"""The augmentations that replace flipping ones never mirror an image."""

import pytest
import torch

from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.preprocessing import Preprocessing
from tests.helpers.samples import CPU, split


@pytest.mark.parametrize("augmentation", ["crop", "threefold"])
def test_a_spot_on_the_left_moves_but_stays_on_the_left(augmentation):
    images = split(40, side=32)
    images.stored[:] = 0
    images.stored[:, :, 14:18, 6:10] = 255
    loader = ImageLoader(
        images,
        Preprocessing(),
        subset="all",
        augmentation=augmentation,
        augment=True,
        noise_sd=0.1,
        stratified=False,
        seed=0,
        device=CPU,
    )
    augmented = loader.load(loader.epoch_order("test"), torch.Generator().manual_seed(0))
    brightest_columns = augmented.sum((1, 2)).argmax(1)
    assert brightest_columns.max() < 16
    assert len(brightest_columns.unique()) > 3
