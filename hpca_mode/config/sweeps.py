"""The `sweep` section of a study, which runs a condition with every combination of some settings' values.

Each combination is a *cell*. A cell is an ordinary condition whose reference is the swept one, and it gets no verdict.
"""

import re
from itertools import product
from math import isfinite, prod
from typing import Any

from hpca_mode.config.changes import parse_changes, to_dotted_keys
from hpca_mode.config.flat_settings import format_value
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import fingerprint

#: The limit on the cells of a study's sweeps, times its seeds.
MAX_SWEEP_TRIALS = 1000
_MAX_NAME_LENGTH = 80


def list_cells(written: dict[str, Any], origin: str) -> list[dict[str, Any]]:
    """Return every combination of the listed values, by dotted key. The last key changes fastest.

    Raises:
        HpcaError: If a key is unknown or has no list of distinct values, or if there are too many combinations.
    """
    grid: dict[str, list[Any]] = {}
    for outer_key, outer_value in written.items():
        for key, values in to_dotted_keys(outer_key, outer_value).items():
            if not isinstance(values, list) or not values:
                raise HpcaError(f"{origin}: {key} takes a list of values, such as [0.01, 0.1]")
            parse_changes({key: values[0]}, origin)  # This rejects an unknown key.
            if key in grid:
                raise HpcaError(f"{origin}: the key {key!r} is given twice")
            if len({format_value(to_typed_value(value)) for value in values}) < len(values):
                raise HpcaError(f"{origin}: {key} lists a value twice")
            grid[key] = values
    if not grid:
        raise HpcaError(f"{origin}: name at least one key to sweep")
    check_sweep_size(prod(map(len, grid.values())), seeds=1, origin=origin)
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def check_sweep_size(cells: int, seeds: int, origin: str) -> None:
    """Raise HpcaError if this many cells, each with this many seeds, are over the limit on trials."""
    if cells * seeds > MAX_SWEEP_TRIALS:
        size = f"{cells:,} combinations" if seeds == 1 else f"{cells:,} combinations with {seeds} seeds each"
        raise HpcaError(
            f"{origin}: {size} are over the limit of {MAX_SWEEP_TRIALS:,} trials; use fewer values or seeds"
        )


def to_typed_value(written: Any) -> Any:
    """Return a value as a table shows it: a number or a Boolean if it is one, and otherwise text.

    A study file's numbers are still text, and `1e-3` must give the same cell as `0.001`.
    """
    if isinstance(written, list | dict):
        return format_value(_parse_scalars(written))
    return _parse_scalars(written)


def _parse_scalars(written: Any) -> Any:
    if isinstance(written, list):
        return [_parse_scalars(item) for item in written]
    if isinstance(written, dict):
        return {key: _parse_scalars(item) for key, item in written.items()}
    if isinstance(written, bool) or written is None:
        return written
    if str(written).lower() in ("true", "false"):
        return str(written).lower() == "true"
    try:
        number = float(written)
    except (TypeError, ValueError):
        return str(written)
    if not isfinite(number):
        return str(written)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def name_cell(condition: str, values: dict[str, Any]) -> str:
    """Return a name such as `oja_rate-0.003`. It stays the same when the grid is extended."""
    parts = [condition]
    is_complete = True
    for key, written in sorted(values.items()):
        text = format_value(to_typed_value(written))
        safe_text = re.sub(r"[^a-z0-9.-]+", "-", text.lower()).strip("-")
        is_complete &= safe_text == text
        parts.append(f"{key.rpartition('.')[2]}-{safe_text}")
    name = re.sub(r"[^A-Za-z0-9._-]", "-", "_".join(parts))
    # The last dash must not introduce the suffix of a control, as it would in `oja_pool-none`.
    looks_like_a_control = name.rpartition("-")[2] in ("none", "matched", "blind", "plain", "shuffled")
    if is_complete and len(name) <= _MAX_NAME_LENGTH and not looks_like_a_control:
        return name
    suffix = fingerprint(condition, {key: to_typed_value(value) for key, value in values.items()})[:6]
    return f"{name[: _MAX_NAME_LENGTH - 7]}_{suffix}"
