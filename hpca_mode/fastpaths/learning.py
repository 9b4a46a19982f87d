"""The elementwise parts of a Hebbian step, computed by c/learning.c.

The plain equations are in rules/activity.py and rules/step.py.
"""

import torch
from torch import Tensor

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.compiled import StructField, TaskArguments, ceil_div

#: With fewer weights, calling the C routine for a step costs more than it saves.
MIN_STEP_VALUES = 2**14
_VALUES_PER_TASK = 2**15


def _split_into_tasks(values: Tensor) -> tuple[int, list[StructField]]:
    """Share the rows among tasks. Return the number of tasks, and the fields of the C struct `Matrix`."""
    columns = values.shape[-1]
    rows = values.numel() // columns
    rows_per_task = max(1, _VALUES_PER_TASK // columns)
    return ceil_div(rows, rows_per_task), [values.contiguous(), rows, columns, rows_per_task]


def signed_softmax(response: Tensor, temperature: float, floor: float) -> Tensor:
    """Return the softmax of each row, negated except at its largest value. Exponents are clamped at `floor`."""
    tasks, matrix = _split_into_tasks(response)
    activity = compiled.allocate(*response.shape)
    TaskArguments(*matrix, activity, float(temperature), float(floor)).run("signed_softmax", tasks)
    return activity


def take_scaled_step(rate: float, update: Tensor, weight: Tensor, adaptive: bool) -> None:
    """Apply a `scaled` or an `adaptive` step to contiguous weights, in place."""
    assert weight.is_contiguous()
    assert weight.shape == update.shape
    tasks, matrix = _split_into_tasks(update)
    peaks = compiled.allocate(tasks)
    TaskArguments(*matrix, peaks).run("peaks", tasks)
    scaled_rate = float(rate / (peaks.max() + 1e-30))
    TaskArguments(*matrix, weight, scaled_rate, adaptive).run("step", tasks)
    torch.autograd.graph.increment_version(weight)  # Autograd cannot see that the C code changed the weights.
