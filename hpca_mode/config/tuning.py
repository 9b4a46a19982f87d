"""The `tune` section of a study, which gives the values that tuning may try for each condition."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from hpca_mode.config.base import SettingsModel, setting
from hpca_mode.config.changes import parse_changes
from hpca_mode.errors import HpcaError

DEFAULT_TUNING_TRIALS = 12
_NUMERIC_SCALES = ("log", "linear", "int")
#: Tuning may choose neither its own data nor what is scored.
_UNTUNABLE_PREFIXES = ("data.", "benchmark")


class SearchRange(SettingsModel):
    """The values that tuning may try for one key."""

    scale: Literal["list", "log", "linear", "int"] = Field(
        description="Whether the values are listed, or form a logarithmic, linear or integer range."
    )
    values: tuple[Any, ...] = Field(min_length=1, description="The entries of the list, or the two ends of the range.")

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.scale == "list":
            return self
        low, high = self.values
        if not low < high < math.inf:
            raise ValueError("the ends must be in ascending order, and the upper one finite")
        if self.scale == "log" and low <= 0:
            raise ValueError("a logarithmic range must lie above 0")
        return self

    def parse_value(self, written: Any) -> Any:
        """Convert a value from a study to the type that trials hold, or return None if it is not in the range."""
        if self.scale == "list":
            return written if written in self.values else None
        number_type = int if self.scale == "int" else float
        try:
            number = TypeAdapter(number_type).validate_python(written)
        except ValidationError:
            return None
        low, high = self.values
        return number if low <= number <= high else None

    def to_fraction(self, value: float) -> float:
        """Return where a value lies on the scale of a numeric range, on which the ends are 0 and 1."""
        low, high = self.values
        if self.scale == "log":
            return (math.log(value) - math.log(low)) / (math.log(high) - math.log(low))
        return float((value - low) / (high - low))

    def from_fraction(self, fraction: float) -> float:
        """Invert `to_fraction`, to three significant digits. An integer is rounded away from the lower end."""
        low, high = self.values
        value = low * (high / low) ** fraction if self.scale == "log" else low + (high - low) * fraction
        if self.scale == "int":
            return math.ceil(value) if fraction > 0 else math.floor(value)
        return float(f"{value:.3g}")


#: The range of each key that is tuned.
SearchSpace = dict[str, SearchRange]


class TuningSettings(SettingsModel):
    """The `tune` section as it is written. A key that is None keeps the value of the extended study."""

    trials: Annotated[int, Field(gt=0, le=1000)] | None = setting(
        None, f"The number of trials for each tuned condition; by default {DEFAULT_TUNING_TRIALS}."
    )
    prune: bool | None = setting(
        None, "Whether trials first learn from a quarter of the images, and only the best continue; off by default."
    )
    widen: bool | None = setting(
        None, "Whether the last trials try values beyond the ends of the ranges; off by default."
    )
    conditions: dict[str, dict[str, Any]] = Field(
        default_factory=dict,
        description="For each condition, the keys to tune, each with a list of values or a range such as "
        "`{log: [0.001, 0.1]}`, `{linear: [0, 1]}` or `{int: [2, 8]}`.",
    )
    others: dict[str, Any] | None = setting(
        None, "The keys to tune for every listed condition that is no control and has no entry under `conditions`."
    )


def _numeric_scale(written: Any) -> Any:
    """Return the scale of a range that is written as `{scale: [low, high]}`, or None for anything else."""
    if isinstance(written, dict) and len(written) == 1:
        (key,) = written
        if key in _NUMERIC_SCALES:
            return key
    return None


def _parse_range(key: str, written: Any, origin: str) -> SearchRange:
    scale = _numeric_scale(written)
    try:
        if scale is None:
            values = tuple(written) if isinstance(written, list) else ()
            return SearchRange(scale="list", values=values)
        ends_type: Any = tuple[int, int] if scale == "int" else tuple[float, float]
        return SearchRange(scale=scale, values=TypeAdapter(ends_type).validate_python(written[scale]))
    except ValidationError as error:
        raise HpcaError(
            f"{origin}: {key} takes a list of values, or a range such as {{log: [0.001, 0.1]}}, "
            "{linear: [0, 1]} or {int: [2, 8]}, with the lower end first (above 0 for `log`)"
        ) from error


def _parse_ranges(written: dict[str, Any], origin: str, prefix: str = "") -> SearchSpace:
    space: SearchSpace = {}
    for name, value in written.items():
        key = f"{prefix}{name}"
        is_nested_section = isinstance(value, dict) and value and _numeric_scale(value) is None
        if is_nested_section:
            space |= _parse_ranges(value, origin, prefix=f"{key}.")
        else:
            space[key] = _parse_range(key, value, origin)
    return space


def parse_search_space(written: dict[str, Any], origin: str) -> SearchSpace:
    """Parse nested or dotted keys with their ranges, or raise an HpcaError whose message starts with `origin`."""
    space = _parse_ranges(written, origin)
    if not space:
        raise HpcaError(f"{origin}: name at least one key to tune")
    for key, search_range in space.items():
        parse_changes({key: search_range.values[0]}, origin)  # This rejects an unknown key.
        if key.startswith(_UNTUNABLE_PREFIXES):
            raise HpcaError(f"{origin}: {key} cannot be tuned, since every trial must be scored on the same task")
    return space
