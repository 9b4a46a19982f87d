"""`LoadOptions`: the flags that say how to read a data source that could be read in several ways."""

import math
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from hpca_mode.config.base import SettingsModel
from hpca_mode.errors import HpcaError, describe_unknown_name

#: What `--split NAME=ROLE` can say that a folder, table or key is for. "class" says that it is not a split.
ROLES = ("train", "test", "validation", "unlabelled", "skip", "class")


class LoadOptions(SettingsModel):
    """The values of the flags that choose how a path is read. Run folders store them under these field names."""

    #: The values that mean black and white.
    pixel_range: tuple[float, float] | None = None
    #: The position of the channel axis in arrays.
    channels: Literal["first", "last"] | None = None
    #: Pairs of the name of a folder, file or key, and its role.
    splits: tuple[tuple[str, str], ...] = ()
    label_column: str | None = None
    image_column: str | None = None
    group_column: str | None = None
    #: Whether labels that are spelled nearly the same are one class.
    labels: Literal["merged", "as-written"] | None = None

    @model_serializer(mode="wrap")
    def _omit_unset_options(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave three options out when they are unset, since the names of existing run folders hash such a dump."""
        optional = ("image_column", "group_column", "labels")
        return {key: value for key, value in dump(self).items() if value or key not in optional}

    def to_flags(self) -> list[str]:
        """Return the flags of `hpca run` that give these options."""
        values = self.model_dump(exclude={"splits", "pixel_range"})
        if self.pixel_range:
            low, high = self.pixel_range
            values["pixel_range"] = f"{low:.12g}:{high:.12g}"
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in values.items() if value]
        return flags + [f"--split={name}={role}" for name, role in self.splits]


def parse_load_options(
    pixel_range: str | tuple[float, float] | None = None,
    channels: str | None = None,
    splits: list[str] | None = None,
    label_column: str | None = None,
    image_column: str | None = None,
    group_column: str | None = None,
    labels: str | None = None,
) -> LoadOptions:
    """Build the options from the values of the flags, as the user wrote them.

    `pixel_range` is "LOW:HIGH" or a pair of numbers, and each entry of `splits` is "NAME=ROLE".

    Raises:
        HpcaError: If a value is invalid. The message names the flag.
    """
    values: dict[str, Any] = {"channels": channels, "labels": labels}
    values["pixel_range"] = None if pixel_range is None else _parse_pixel_range(pixel_range)
    _check_choice("--channels", channels, ("first", "last"))
    _check_choice("--labels", labels, ("merged", "as-written"))
    values["splits"] = sorted(map(_parse_split, splits or []))
    columns = {"label_column": label_column, "image_column": image_column, "group_column": group_column}
    for key, column in columns.items():
        if column is not None:
            values[key] = str(column)  # A column without a header has a number for its name.
    return LoadOptions.model_validate(values)


def _parse_pixel_range(pixel_range: str | tuple[float, float]) -> tuple[float, float]:
    message = f"--pixel-range {pixel_range} is invalid; write LOW:HIGH, the values of black and white, as in 0:4095"
    parts = pixel_range.split(":") if isinstance(pixel_range, str) else pixel_range
    try:
        low, high = map(float, parts)
    except (ValueError, TypeError):
        raise HpcaError(message) from None
    if not -math.inf < low < high < math.inf:
        raise HpcaError(message)
    return low, high


def _parse_split(text: str) -> tuple[str, str]:
    name, _, role = text.rpartition("=")
    name = name.strip("/")
    if not name or role not in ROLES:
        raise HpcaError(f"--split takes NAME=ROLE, where ROLE is one of {', '.join(ROLES)}; got {text!r}")
    return name, role


def _check_choice(flag: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise HpcaError(describe_unknown_name(flag, value, choices))
