"""The search for each row's largest value."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.fastpaths.winners import find_winners
from tests.helpers.fastpaths import fast_and_plain


@given(st.integers(1, 70), st.booleans(), st.sampled_from([0, torch.nan, torch.inf]))
def test_it_agrees_with_torch_on_ties_and_on_values_that_are_not_finite(units, transposed, special):
    values = torch.randint(3, (2, 2100, units), generator=torch.Generator().manual_seed(units)).float()
    values[0, ::5, units // 2] = special
    if transposed:
        values = values.mT.contiguous().mT
    fast, plain = fast_and_plain(lambda: tuple(find_winners(values)), "winners")
    assert_close(fast, plain, rtol=0, atol=0, equal_nan=True)
