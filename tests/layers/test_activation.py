"""The contrast normalization of a block's output. test_block.py covers the activations and the pooling."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.layers import IMAGE_SHAPE, build_layer, random_images
from tests.helpers.samples import relative

LAYER = {"channels": 8, "pool": "avg2"}


@pytest.mark.medium
@given(st.floats(0, 1))
def test_contrast_normalization_divides_each_position_by_a_power_of_its_length(power):
    images = random_images(3)
    unnormalized = build_layer(LAYER)(images)
    expected = unnormalized / unnormalized.norm(dim=1, keepdim=True) ** power

    block = build_layer(LAYER | {"contrast": power})
    assert relative(block(images), expected) < 1e-4
    assert relative(block.frozen_forward()(images), expected) < 1e-4


def test_contrast_normalization_leaves_a_blank_image_finite():
    block = build_layer(LAYER | {"contrast": 1})
    assert block.frozen_forward()(torch.zeros(1, *IMAGE_SHAPE)).isfinite().all()
