"""The C routine for the locally connected layer agrees with the plain forward pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.helpers.fastpaths import SIZES, fast_and_plain, guarded_randn
from tests.helpers.layers import build_layer

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.medium
@given(SIZES, st.integers(1, 150), st.integers(1, 5), st.sampled_from([0, 1, 3, 16]))
def test_the_fused_features_are_the_plain_ones(batch_size, units, grid, pool_size):
    layer = {"kind": "population", "channels": units, "kernel": 3, "grid": grid, "group": pool_size}
    population = build_layer(layer, shape=(2, 7, 6), rule="hpca-mean")
    images = guarded_randn(batch_size, 2, 7, 6)
    fast, plain = fast_and_plain(lambda: population.frozen_forward()(images), "population")
    assert_close(fast, plain, rtol=1e-4, atol=2e-5)
