"""The elementwise parts of a Hebbian step, by c/learning.c. Their equations are in rules/."""

import torch
from torch import Tensor

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.compiled import Argument

#: Values that one task takes.
_VALUES = 2**15


def _matrix(values: Tensor) -> tuple[int, list[Argument]]:
    """The number of tasks, and the struct `Matrix`."""
    columns = values.shape[-1]
    rows, task_rows = values.numel() // columns, max(1, _VALUES // columns)
    return -(-rows // task_rows), [values.contiguous(), rows, columns, task_rows]


def signed_softmax(response: Tensor, temperature: float, floor: float) -> Tensor:
    (tasks, matrix), out = _matrix(response), compiled.buffer(*response.shape)
    compiled.TaskArguments(*matrix, out, float(temperature), float(floor)).run("signed_softmax", tasks)
    return out


def scaled_step(rate: float, update: Tensor, weight: Tensor, adaptive: bool) -> None:
    """Moves contiguous weights in place."""
    assert weight.is_contiguous() and weight.shape == update.shape
    tasks, matrix = _matrix(update)
    peaks = compiled.buffer(tasks)
    compiled.TaskArguments(*matrix, peaks).run("peaks", tasks)
    compiled.TaskArguments(*matrix, weight, float(rate / (peaks.max() + 1e-30)), adaptive).run("step", tasks)
    torch.autograd.graph.increment_version(weight)
