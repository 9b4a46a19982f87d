"""Where the windows of pair pooling lie."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.config.pairs import PairWindows


@pytest.mark.parametrize(
    ("side", "count", "span", "size", "starts"),
    [
        (8, 2, 0.625, 5, (0, 3)),
        (8, 3, 0.5, 4, (0, 2, 4)),
        (7, 2, 0.625, 5, (0, 2)),
        (25, 4, 0.28, 7, (0, 6, 12, 18)),
        (8, 1, 0.5, 8, (0,)),  # One window must cover the map.
        (8, 3, 1, 8, (0,)),  # Three would all be the same.
        (1, 3, 0.5, 1, (0,)),
    ],
)
def test_the_windows_of_a_square_map(side, count, span, size, starts):
    assert PairWindows.cover((side, side), count, span) == (size, size, starts, starts)


@given(st.integers(1, 60), st.integers(1, 12), st.floats(0.01, 1))
def test_the_windows_are_distinct_and_cover_the_map_exactly(height, count, span):
    windows = PairWindows.cover((height, 5), count, span)
    rows = {top + row for top in windows.tops for row in range(windows.height)}
    assert rows == set(range(height))
    assert len(set(windows.tops)) == len(windows.tops)
    assert len(windows.tops) <= count
