"""The products of patches that are never built are those of their matrix."""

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
