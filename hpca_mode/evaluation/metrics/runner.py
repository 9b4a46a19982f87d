"""Calls a measure, builtin or a user's, and checks the numbers that it returns."""

import inspect
import math
import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.builtin_names import is_user_code
from hpca_mode.config.evaluations import ACCURACY
from hpca_mode.errors import HpcaError, catch_user_errors
from hpca_mode.evaluation.metrics.arguments import MeasureArguments
from hpca_mode.plugins.measures import find_measure
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.seeding import seed_global_generators

#: The name of a result is used unchanged in tables and file names, so it is restricted.
_MAX_NAME_LENGTH = 60
_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*")
#: A result may be a list of numbers for a plot. The trial's record holds it, so it is kept short.
_MAX_LIST_LENGTH = 10_000


def run_measure(arguments: MeasureArguments, name: str, registry: Registry) -> dict[str, Any]:
    """Call a measure, and return its results as the fields `values` and `lists` of a `Measurement`.

    Args:
        arguments: Everything that the measure may ask for.
        name: The name of a builtin measure, or `file.py:function`.
        registry: Finds a user's function.

    Raises:
        HpcaError: If a user's measure raises an error, or returns anything but numbers with valid names.
    """
    function, attribute_names = find_measure(name, registry)
    is_user_measure = is_user_code(name)
    call = inspect.signature(function).bind_partial()
    for parameter, attribute in attribute_names.items():
        value = getattr(arguments, attribute)
        if is_user_measure and isinstance(value, Tensor):
            value = value.clone()  # Then an in-place operation cannot change what the next measure reads.
        call.arguments[parameter] = value
    with (
        catch_user_errors(f"the measure {name}") if is_user_measure else nullcontext(),
        seed_global_generators(arguments.seed, "measure", device=torch.device("cpu")),
        torch.enable_grad(),
    ):
        return _to_measurement_fields(function(*call.args, **call.kwargs), name)


def _to_measurement_fields(results: Any, measure_name: str) -> dict[str, Any]:
    """Sort the results into single numbers and lists. A number that is not finite becomes None."""
    if not isinstance(results, Mapping):
        results = {_default_result_name(measure_name): results}
    values: dict[str, float | None] = {}
    lists: dict[str, list[float | None]] = {}
    for result_name, result in results.items():
        _check_result_name(result_name, measure_name)
        numbers = _to_array(result, result_name, measure_name)
        if numbers.ndim == 0:
            values[result_name] = float(numbers) if math.isfinite(numbers) else None
        else:
            # Four significant digits are enough for a plot.
            lists[result_name] = [float(f"{item:.4g}") if math.isfinite(item) else None for item in numbers.tolist()]
    return {"values": values, "lists": lists}


def _default_result_name(measure_name: str) -> str:
    """Return the function's own name, without the characters that a result's name cannot have."""
    _, _, function_name = measure_name.rpartition(":")
    cleaned = re.sub(r"^[^A-Za-z]+|\W", "", function_name, flags=re.ASCII)
    return cleaned[:_MAX_NAME_LENGTH] or "value"


def _check_result_name(name: Any, measure_name: str) -> None:
    is_well_formed = isinstance(name, str) and len(name) <= _MAX_NAME_LENGTH and _NAME_PATTERN.fullmatch(name)
    if not is_well_formed or name == ACCURACY:
        raise HpcaError(
            f"the measure {measure_name} returned the name {name!r}; a name must start with a letter, have at most "
            f"{_MAX_NAME_LENGTH} letters, digits, '.', '_' and '-', and not be {ACCURACY!r}"
        )


def _to_array(result: Any, result_name: str, measure_name: str) -> np.ndarray:
    if isinstance(result, Tensor):
        result = result.detach().cpu().double()
    numbers = np.asarray(result)
    is_real = numbers.dtype.kind in "biuf"  # Booleans, signed and unsigned integers, and floats.
    if not is_real or numbers.ndim > 1 or numbers.size > _MAX_LIST_LENGTH:
        raise HpcaError(
            f"the result {result_name} of the measure {measure_name} must be a number, "
            f"or a list of up to {_MAX_LIST_LENGTH:,} numbers"
        )
    return numbers
