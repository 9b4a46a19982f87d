"""The C routines for the signed softmax and for the weight step agree with the plain equations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.rules.activity import signed_softmax
from hpca_mode.rules.step import take_step
from tests.helpers.fastpaths import SIZES, fast_and_plain, guarded_randn

pytestmark = pytest.mark.usefixtures("instruction_set")


@given(SIZES, SIZES, st.sampled_from([0.25, 1, 300]), st.booleans())
def test_the_signed_softmax_is_the_plain_one_even_with_ties(count, units, temperature, with_ties):
    response = guarded_randn(count, units)
    if with_ties:
        response.round_()
    fast, plain = fast_and_plain(lambda: signed_softmax(response, temperature), "softmax")
    assert_close(fast, plain, rtol=1e-4, atol=0)


@pytest.mark.medium
@given(
    units=SIZES,
    inputs=SIZES | st.just(3000),
    method=st.sampled_from(["scaled", "adaptive"]),
    case=st.sampled_from(["random", "all zeros", "one NaN"]),
)
def test_the_weight_step_is_the_plain_one(units, inputs, method, case):
    update = guarded_randn(units, inputs, seed=1)
    if case == "all zeros":
        update.zero_()
    elif case == "one NaN":
        update[0, 0] = torch.nan

    def weight_after_step():
        weight = guarded_randn(units, inputs)
        take_step(method, 0.3, update, weight)
        return weight

    fast, plain = fast_and_plain(weight_after_step, "step")
    assert_close(fast, plain, equal_nan=True, rtol=1e-4, atol=1e-5)
