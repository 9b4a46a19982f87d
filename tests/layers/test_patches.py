"""The products of patches that are never built are those of their matrix."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from hpca_mode.layers.patches import ImagePatches, PatchesWithBiasInput, WhitenedPatches
from tests.helpers.samples import randn


@given(st.booleans(), st.integers(1, 3), st.integers(0, 9))
def test_whitened_patches_with_a_bias_input_give_the_products_of_their_matrix(shared, side, seed):
    raw_patches = ImagePatches(randn(3, 4, 5, 2, seed=seed), (side, side), shared=shared)
    *positions, count, inputs = raw_patches.matrix.shape
    whitening = randn(*positions, inputs, inputs)
    weight = randn(*positions, 4, inputs + 1)
    activity = randn(*positions, count, 4)

    patches = PatchesWithBiasInput(WhitenedPatches(raw_patches, whitening))
    matrix = F.pad(raw_patches.matrix @ whitening, (0, 1), value=1)
    assert_close(patches.matrix, matrix)
    assert_close(patches.project(weight), matrix @ weight.mT)
    assert_close(patches.correlate(activity), activity.mT @ matrix)


@given(st.sampled_from([2, 32]), st.integers(1, 3), st.integers(1, 3), st.integers(1, 2))
def test_sums_of_patches_are_the_correlation_with_a_sparse_activity(channels, height, width, stride):
    patches = ImagePatches(randn(3, 6, 7, channels), (height, width), stride)
    rows = torch.tensor([5, 0, len(patches.matrix) - 1, 5])
    factors = randn(4)
    activity = torch.zeros(len(patches.matrix), 3, dtype=factors.dtype)
    activity[rows, [0, 0, 2, 2]] = factors
    assert_close(patches.sum_patches(rows, torch.tensor([0, 2, 2]), factors), activity.T @ patches.matrix)
