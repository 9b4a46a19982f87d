"""The padding that CUDA uses for a repeatable gradient."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from hpca_mode.layers.padding import pad_with_slices
from tests.helpers.samples import randn


@given(margin=st.integers(0, 3), width=st.integers(4, 7), mode=st.sampled_from(["reflect", "replicate"]))
def test_padding_with_slices_has_the_values_and_the_gradient_of_torch(margin, width, mode):
    images = randn(2, 3, 5, width).requires_grad_()
    ours = pad_with_slices(images, margin, mode)
    expected = F.pad(images, (margin,) * 4, mode=mode)
    direction = randn(*expected.shape, seed=1)
    assert torch.equal(ours, expected)
    torch.testing.assert_close(
        torch.autograd.grad(ours, images, direction), torch.autograd.grad(expected, images, direction)
    )
