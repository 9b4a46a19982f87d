"""A study's `tune:`: the values that each condition may take."""

from math import ceil, floor, log
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from hpca_mode.config.base import SettingsModel
from hpca_mode.config.changes import changes
from hpca_mode.errors import HpcaError

_SCALES = "log", "linear", "int"
#: Tuning may choose neither its own data nor what is scored.
_FIXED = "data.", "benchmark"


class Range(SettingsModel):
    scale: Literal["list", "log", "linear", "int"]
    #: The list's entries, or the two ends.
    values: tuple[Any, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.scale != "list" and not (
            self.values[0] < self.values[1] and (self.scale != "log" or self.values[0] > 0)
        ):
            raise ValueError
        return self

    def member(self, written: Any) -> Any:
        """The value as a trial holds it, or None if it is not in the range."""
        if self.scale == "list":
            return written if written in self.values else None
        try:
            number = TypeAdapter(int if self.scale == "int" else float).validate_python(written)
        except ValidationError:
            return None
        return number if self.values[0] <= number <= self.values[1] else None

    def place_of(self, value: float) -> float:
        """On the range's own scale, where its ends are 0 and 1."""
        low, high, here = (log(one) if self.scale == "log" else one for one in (*self.values, value))
        return float((here - low) / (high - low))

    def value_at(self, place: float) -> float:
        """The inverse of `place_of`, to three digits."""
        low, high = self.values
        value = low * (high / low) ** place if self.scale == "log" else low + (high - low) * place
        if self.scale == "int":
            return int(ceil(value) if place > 0 else floor(value))
        return float(f"{value:.3g}")


Space = dict[str, Range]


class Tune(SettingsModel):
    trials: Annotated[int, Field(gt=0, le=1000)] | None = None
    prune: bool | None = None
    widen: bool | None = None
    conditions: dict[str, dict[str, Any]] = Field(default_factory=dict)
    #: The space of every listed condition that has a rule, and none above.
    others: dict[str, Any] | None = None


def _ranges(prefix: str, written: dict[str, Any], origin: str) -> Space:
    space: Space = {}
    for name, value in written.items():
        key = f"{prefix}{name}"
        scale = next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None
        if isinstance(value, dict) and value and scale not in _SCALES:
            space |= _ranges(f"{key}.", value, origin)
            continue
        try:
            if scale:
                ends: Any = TypeAdapter(tuple[int, int] if scale == "int" else tuple[float, float])
                space[key] = Range(scale=scale, values=ends.validate_python(value[scale]))
                TypeAdapter(Annotated[float, Field(allow_inf_nan=False)]).validate_python(space[key].values[1])
            else:
                space[key] = Range(scale="list", values=value if isinstance(value, list) else ())  # type: ignore[arg-type]
        except ValidationError as error:
            raise HpcaError(
                f"{origin}: {key} takes a list of values, or a range such as {{log: [0.001, 0.1]}}, "
                "{linear: [0, 1]} or {int: [2, 8]}, with the lower end first (above 0 for `log`)"
            ) from error
    return space


def space_of(written: dict[str, Any], origin: str) -> Space:
    space = _ranges("", written, origin)
    if not space:
        raise HpcaError(f"{origin}: name at least one key to tune")
    for key, one in space.items():
        changes({key: one.values[0]}, origin)
        if key.startswith(_FIXED):
            raise HpcaError(f"{origin}: {key} cannot be tuned, since every trial must be scored on the same task")
    return space
