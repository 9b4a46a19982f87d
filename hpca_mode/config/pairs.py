"""Where the windows of pair pooling lie on a map."""

from math import ceil
from typing import NamedTuple, Self


class PairWindows(NamedTuple):
    """A grid of equal windows, which may overlap, and which together cover a map."""

    height: int
    width: int
    #: The first row of each row of windows.
    tops: tuple[int, ...]
    #: The first column of each column of windows.
    lefts: tuple[int, ...]

    @classmethod
    def cover(cls, map_size: tuple[int, int], count: int, span: float) -> Self:
        """Spread count×count windows evenly over a map of this height and width.

        A window's side is the fraction `span` of the map's, rounded up, or more if the windows would leave gaps. A
        map that is too small for so many different windows gets fewer.
        """
        height, tops = _cover_side(map_size[0], count, span)
        width, lefts = _cover_side(map_size[1], count, span)
        return cls(height, width, tops, lefts)


def _cover_side(length: int, count: int, span: float) -> tuple[int, tuple[int, ...]]:
    """Return the size of the windows along one side of a map, and where each starts."""
    if length < 1:
        return 0, ()
    # Rounding first keeps a product such as 0.28 × 25 = 7.000000000000001 from becoming 8.
    size = max(ceil(round(span * length, 6)), ceil(length / count))
    last_start = length - size
    steps = min(count - 1, last_start)
    if steps == 0:
        return size, (0,)
    return size, tuple(round(step * last_start / steps) for step in range(steps + 1))
