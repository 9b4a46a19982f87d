"""Products with `LazyRows` are those with the materialized rows."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.fastpaths.products import matmul
from hpca_mode.fastpaths.rows import LazyRows
from tests.helpers.fastpaths import SIZES, SMALL_OR_LARGE_SIZES, fast_and_plain, guarded_randn, random_lazy_rows

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.medium
@pytest.mark.parametrize("rows_on_left", [True, False])
@settings(max_examples=60)
@given(SIZES, SMALL_OR_LARGE_SIZES, st.integers(1, 16), st.booleans(), st.booleans())
@example(count=1, width=1, outputs=2, scaled=False, dropped=False)
def test_rows_are_selected_scaled_and_dropped_as_they_are_read(rows_on_left, count, width, outputs, scaled, dropped):
    rows = random_lazy_rows(count, width, scaled, dropped)
    factors = (rows, guarded_randn(width, outputs)) if rows_on_left else (guarded_randn(outputs, count), rows)
    fast, plain = fast_and_plain(lambda: matmul(*factors), "thin-product")
    assert_close(fast, plain, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("index", [-1, 9])
def test_an_index_outside_the_table_raises_an_error(index):
    rows = LazyRows(guarded_randn(9, 4), torch.tensor([0, index]))
    with pytest.raises(IndexError, match="table of 9 rows"):
        matmul(rows, guarded_randn(4, 2))
