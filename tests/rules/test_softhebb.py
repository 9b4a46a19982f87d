"""The SoftHebb rule."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.rules.softhebb import SoftHebb
from hpca_mode.rules.view import View
from tests.helpers.samples import randn

SIZES = st.integers(1, 12)


@pytest.mark.medium
@given(SIZES, SIZES, SIZES)
def test_the_update_is_the_sum_of_the_updates_for_single_samples(count, units, inputs):
    patches = randn(count, inputs)
    weight = randn(units, inputs, seed=1)
    responses = patches @ weight.T
    expected = torch.zeros_like(weight)
    for patch, response in zip(patches, responses, strict=True):
        for unit, probability in enumerate((0.65 * response).softmax(0)):
            sign = 1 if unit == response.argmax() else -1
            expected[unit] += sign * probability * (patch - response[unit] * weight[unit])

    view = View(PatchMatrix(patches), lambda: responses, None, None, None, step=0, rate=1, images=count)
    update, _ = SoftHebb(temperature=0.65).update([view], weight, state={})
    assert_close(update, expected)
