"""Averaging a layer's output to a grid on an accelerator."""

from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import adaptive_avg_pool2d

from hpca_mode.learners import summary
from tests.helpers.placement import CUDA, pretend_gpu
from tests.helpers.samples import randn


def pool_as_on_mps(images, size):
    """Apple's GPUs have adaptive pooling only where the grid divides both sides."""
    assert images.shape[2] % size[0] == 0
    assert images.shape[3] % size[1] == 0
    return adaptive_avg_pool2d(images, size)


@given(height=st.integers(1, 9), width=st.integers(1, 9), rows=st.integers(1, 5), columns=st.integers(1, 5))
def test_any_grid_works_without_general_adaptive_pooling(height, width, rows, columns):
    images = randn(2, 3, height, width, dtype=torch.float32)
    with pretend_gpu(), patch.object(summary, "adaptive_avg_pool2d", pool_as_on_mps):
        averaged = summary.average_to_grid(images.to(CUDA), rows, columns).cpu()
    torch.testing.assert_close(averaged, adaptive_avg_pool2d(images, (rows, columns)))
