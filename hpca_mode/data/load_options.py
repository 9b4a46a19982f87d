"""The flags that settle what a source leaves ambiguous."""

import math
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from hpca_mode.config.base import SettingsModel
from hpca_mode.errors import HpcaError, unknown

ROLES = "train", "test", "validation", "unlabelled", "skip", "class"
TABLES = ".csv", ".tsv", ".jsonl", ".ndjson", ".txt"


class LoadOptions(SettingsModel):
    #: The values that mean black and white.
    pixel_range: tuple[float, float] | None = None
    channels: Literal["first", "last"] | None = None
    #: Pairs of a folder, file or key, and its role.
    splits: tuple[tuple[str, str], ...] = ()
    label_column: str | None = None
    image_column: str | None = None
    group_column: str | None = None
    labels: Literal["merged", "as-written"] | None = None

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A default run folder is named after this, so a flag that is not given must add nothing."""
        optional = "image_column", "group_column", "labels"
        return {key: value for key, value in dump(self).items() if value or key not in optional}


def reading_from(
    pixel_range: str | tuple[float, float] | None = None,
    channels: str | None = None,
    splits: list[str] | None = None,
    label_column: str | None = None,
    image_column: str | None = None,
    group_column: str | None = None,
    labels: str | None = None,
) -> LoadOptions:
    ends = None
    if pixel_range is not None:
        try:
            low, high = map(float, pixel_range.split(":") if isinstance(pixel_range, str) else pixel_range)
        except (ValueError, TypeError):
            low = high = 0
        if not -math.inf < low < high < math.inf:
            raise HpcaError(f"--pixel-range {pixel_range}: write LOW:HIGH, the values of black and white, as in 0:4095")
        ends = low, high
    if channels not in (None, "first", "last"):
        raise HpcaError(unknown("--channels", channels, ("first", "last")))
    if labels not in (None, "merged", "as-written"):
        raise HpcaError(unknown("--labels", labels, ("merged", "as-written")))
    pairs = [(name.strip("/"), role) for name, _, role in (one.rpartition("=") for one in splits or [])]
    for name, role in pairs:
        if not name or role not in ROLES:
            raise HpcaError(f"--split takes NAME=ROLE, where ROLE is one of {', '.join(ROLES)}, and not {role!r}")
    values = {"pixel_range": ends, "channels": channels, "splits": sorted(pairs), "labels": labels}
    columns = {"label_column": label_column, "image_column": image_column, "group_column": group_column}
    return LoadOptions.model_validate(values | {key: str(name) for key, name in columns.items() if name is not None})
