"""What a pixel's value means. It is settled once for a data set, and stored with every model trained on it."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from hpca_mode.config.base import SettingsModel
from hpca_mode.data.store import spans
from hpca_mode.errors import HpcaError

#: Fractional values that end between 1 and this are as likely 0–1 with overshoot as a dark 0–255.
_AMBIGUOUS_BELOW = 8
_FLAG = "--pixel-range LOW:HIGH"


class Extent(NamedTuple):
    name: str
    #: uint8, integer or float.
    kind: str
    low: float
    high: float
    fractional: bool
    #: 16-bit data: an array of uint16, or (2) an image file, whose header says that it uses all 16 bits.
    deep: int = 0


def extent_of(values: np.ndarray, name: str, from_file: bool = False) -> Extent:
    if values.dtype.kind not in "buif":
        raise HpcaError(f"{name} must hold numbers, not {values.dtype}")
    kind = "uint8" if values.dtype == np.uint8 else "integer" if values.dtype.kind in "ui" else "float"
    low, high, fractional = np.inf, -np.inf, False
    for part in (values[span] for span in spans(len(values), values[0].size)):
        least, most = float(part.min()), float(part.max())
        if not np.isfinite(least + most):
            raise HpcaError(f"{name} has NaN or infinite pixels")
        low, high = min(low, least), max(high, most)
        fractional = fractional or (part.dtype.kind == "f" and bool((part != part.round()).any()))
    deep = 2 if from_file and kind == "integer" else int(values.dtype.kind == "u" and values.itemsize == 2)
    return Extent(name, kind, low, high, fractional, deep)


def _white(extents: list[Extent]) -> float:
    """1, 255 or 65535, for values of one kind."""
    darkest, brightest = min(extents, key=lambda one: one.low), max(extents, key=lambda one: one.high)
    low, high, deep = darkest.low, brightest.high, max(one.deep for one in extents)
    if low < -1e-6 or high > (65535 if deep else 255.001):
        raise HpcaError(
            f"{(darkest if low < -1e-6 else brightest).name} runs from {low:g} to {high:g}; give raw pixels on 0–1 or "
            f"0–255, not standardised ones, or name the values of black and white with {_FLAG}"
        )
    if brightest.kind != "float":
        return 65535 if high > 255 or deep == 2 else 255
    if 1 + 1e-6 < high < _AMBIGUOUS_BELOW and any(one.fractional for one in extents):
        raise HpcaError(f"{brightest.name} runs up to {high:g}, which may mean 0–1 or 0–255; say which with {_FLAG}")
    return 1 if high <= 1 + 1e-6 else 255


class Scale(SettingsModel):
    #: Kind of number → the value of white. Black is 0.
    whites: dict[str, float] = {}  # noqa: RUF012
    #: The user's black and white, for numbers of every kind. Values beyond them are clipped.
    given: tuple[float, float] | None = None

    @classmethod
    def settle(cls, extents: Iterable[Extent], given: tuple[float, float] | None = None) -> Self:
        by_kind: dict[str, list[Extent]] = {}
        for extent in [] if given else extents:
            by_kind.setdefault(extent.kind, []).append(extent)
        return cls(whites={kind: _white(found) for kind, found in by_kind.items()}, given=given)

    def ends(self, extent: Extent) -> tuple[float, float] | None:
        """None for numbers that are not on this scale: those of another kind, or beyond its ends."""
        white = self.whites.get(extent.kind, 255 if extent.kind == "uint8" else None)
        fits = white is not None and extent.low >= -1e-6 and extent.high <= white * (1 + 4e-6)
        return self.given or ((0, white) if white and fits else None)

    def ends_of_one(self, extent: Extent) -> tuple[float, float]:
        """An image that is not on this scale is judged by itself, so that no other image can change its reading."""
        return self.ends(extent) or (0, _white([extent]))

    def __str__(self) -> str:
        ends = [self.given] if self.given else sorted({(0, white) for white in self.whites.values()}) or [(0, 255)]
        return " and ".join(f"{low:g} to {high:g}" for low, high in ends)
