"""The augmentations, compared with torch's own operations."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad
from torch.testing import assert_close

from hpca_mode.data.augmentation import FLIPPED, ORIGINAL, fourfold, rotate, shift
from tests.helpers.samples import randn


@pytest.mark.medium
@given(down=st.integers(-4, 4), right=st.integers(-4, 4))
def test_a_shift_is_a_crop_of_the_reflection_padded_image(down, right):
    images = randn(1, 2, 6, 7)
    expected = pad(images, (4, 4, 4, 4), mode="reflect")[..., 4 + down : 10 + down, 4 + right : 11 + right]
    assert torch.equal(shift(images, torch.tensor([[down, right]])), expected)


def test_a_quarter_turn_is_rot90():
    images = randn(1, 2, 6, 6, dtype=torch.float32)
    assert_close(rotate(images, torch.tensor([math.pi / 2])), images.rot90(1, (2, 3)))


def test_rotation_leaves_no_empty_corners():
    images = torch.ones(1, 1, 6, 6)
    assert_close(rotate(images, torch.tensor([0.7])), images)


def test_fourfold_makes_four_distinct_copies_with_zero_mean_and_unit_length():
    images = randn(1, 3, 8, 8, dtype=torch.float32).repeat(4, 1, 1, 1)
    copies = fourfold(images, torch.arange(4), angles=torch.full((4,), 0.3), offsets=torch.ones(4, 2).long())
    rows = copies.flatten(1)
    assert_close(copies[FLIPPED], copies[ORIGINAL].flip(2))
    assert_close(rows.norm(dim=1), torch.ones(4))
    assert rows.mean(1).abs().max() < 1e-7
    assert torch.pdist(rows).min() > 0.3
