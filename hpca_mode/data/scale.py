"""Which pixel values mean black and white.

The scale is inferred once for a data set, and is stored with every model that is trained on it.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

import numpy as np

from hpca_mode.config.base import SettingsModel
from hpca_mode.data.allocation import chunk_slices
from hpca_mode.errors import HpcaError

NumberType = Literal["uint8", "integer", "float"]

#: Fractional values whose maximum lies between 1 and this could be 0–1 with overshoot, or a dark 0–255.
_AMBIGUOUS_BELOW = 8
#: How far rounding may carry a value below 0 or above 1.
_TOLERANCE = 1e-6
_FLAG = "--pixel-range LOW:HIGH"


class ValueRange(NamedTuple):
    """The lowest and highest values in an array or an image file, and the type of its numbers."""

    #: The name of the array or file, for messages.
    name: str
    number_type: NumberType
    low: float
    high: float
    has_fractions: bool = False
    #: True for an array of uint16, which may hold either 8-bit or 16-bit pixels.
    is_uint16: bool = False
    #: True for an image file whose header says that it uses all 16 bits.
    is_16_bit_file: bool = False


def _get_number_type(dtype: np.dtype) -> NumberType:
    if dtype == np.uint8:
        return "uint8"
    return "integer" if dtype.kind in "ui" else "float"


def measure_range(images: np.ndarray, name: str, from_file: bool = False) -> ValueRange:
    """Return the range of the values in an array, which is read in chunks along its first axis.

    Raises:
        HpcaError: If the array holds anything but finite numbers.
    """
    if images.dtype.kind not in "buif":
        raise HpcaError(f"{name} must hold numbers, not {images.dtype}")
    low = np.inf
    high = -np.inf
    has_fractions = False
    for rows in chunk_slices(len(images), images[0].size):
        chunk = images[rows]
        chunk_low = float(chunk.min())
        chunk_high = float(chunk.max())
        if not np.isfinite(chunk_low + chunk_high):
            raise HpcaError(f"{name} has NaN or infinite pixels")
        low = min(low, chunk_low)
        high = max(high, chunk_high)
        if chunk.dtype.kind == "f" and not has_fractions:
            has_fractions = bool((chunk != chunk.round()).any())
    number_type = _get_number_type(images.dtype)
    return ValueRange(
        name,
        number_type,
        low,
        high,
        has_fractions=has_fractions,
        is_uint16=images.dtype.kind == "u" and images.itemsize == 2,
        is_16_bit_file=from_file and number_type == "integer",
    )


def _infer_white(ranges: list[ValueRange]) -> float:
    """Return the value of white (1, 255 or 65535) for ranges that all have the same number type."""
    darkest = min(ranges, key=lambda value_range: value_range.low)
    brightest = max(ranges, key=lambda value_range: value_range.high)
    high = brightest.high
    has_16_bit_file = any(value_range.is_16_bit_file for value_range in ranges)
    allows_16_bits = has_16_bit_file or any(value_range.is_uint16 for value_range in ranges)

    is_negative = darkest.low < -_TOLERANCE
    if is_negative or high > (65535 if allows_16_bits else 255.001):
        name = darkest.name if is_negative else brightest.name
        raise HpcaError(
            f"{name} has values from {darkest.low:g} to {high:g}; give raw pixels in the range 0–1 or 0–255 rather "
            f"than standardised ones, or state the values of black and white with {_FLAG}"
        )
    if brightest.number_type != "float":
        return 65535 if high > 255 or has_16_bit_file else 255
    if high <= 1 + _TOLERANCE:
        return 1
    if high < _AMBIGUOUS_BELOW and any(value_range.has_fractions for value_range in ranges):
        raise HpcaError(
            f"{brightest.name} has values up to {high:g}, which may mean 0–1 or 0–255; state the range with {_FLAG}"
        )
    return 255


class PixelScale(SettingsModel):
    """The values of black and white in a data set. The field names are stored in models and in the cache."""

    #: The value of white for each `NumberType` in the data. Black is 0.
    whites: dict[str, float] = {}  # noqa: RUF012
    #: Black and white as given by `--pixel-range`, for every number type. Values beyond them are clipped.
    given: tuple[float, float] | None = None

    @classmethod
    def infer(cls, ranges: Iterable[ValueRange], pixel_range: tuple[float, float] | None = None) -> Self:
        """Return the scale of a data set with these ranges of values, unless the user's `pixel_range` states it.

        Raises:
            HpcaError: If the values fit none of the usual scales, or more than one.
        """
        if pixel_range:
            return cls(whites={}, given=pixel_range)
        ranges_by_type: dict[str, list[ValueRange]] = {}
        for value_range in ranges:
            ranges_by_type.setdefault(value_range.number_type, []).append(value_range)
        whites = {number_type: _infer_white(same_type) for number_type, same_type in ranges_by_type.items()}
        return cls(whites=whites, given=None)

    def find_limits(self, value_range: ValueRange) -> tuple[float, float] | None:
        """Return black and white for these values, or None if their type or their range does not fit this scale."""
        if self.given:
            return self.given
        default_white = 255 if value_range.number_type == "uint8" else None
        white = self.whites.get(value_range.number_type, default_white)
        if white and value_range.low >= -_TOLERANCE and value_range.high <= white * (1 + 4e-6):
            return 0, white
        return None

    def find_or_infer_limits(self, value_range: ValueRange) -> tuple[float, float]:
        """Return black and white for one image or array.

        If it does not fit this scale, they are inferred from its own values, so that no other image affects them.
        """
        return self.find_limits(value_range) or (0, _infer_white([value_range]))

    def __str__(self) -> str:
        if self.given:
            return f"{self.given[0]:g} to {self.given[1]:g}"
        whites = sorted(set(self.whites.values())) or [255]
        return " and ".join(f"0 to {white:g}" for white in whites)
