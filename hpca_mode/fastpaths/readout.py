"""One Adam step of a linear classifier on the cross-entropy loss, computed by c/readout.c.

The plain equations are in evaluation/readouts/head_training.py.
"""

import torch
from torch import Tensor, nn

from hpca_mode import fastpaths
from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.compiled import StructField
from hpca_mode.fastpaths.rows import LazyRows


def try_use(rows: LazyRows, layer: nn.Linear, optimizer: torch.optim.Optimizer) -> bool:
    """Return whether `FusedReadoutStep` may train the layer on these rows, and if so record its use."""
    if type(optimizer) is not torch.optim.Adam:
        return False
    return rows.try_thin_product(layer.out_features) and fastpaths.try_use("readout")


class FusedReadoutStep:
    """The forward pass, the backward pass and Adam's update for one batch, which may arrive in several parts.

    Args:
        layer: The classifier. Its parameters change in place when the last part is added.
        optimizer: The classifier's Adam optimizer, whose state changes as it would in `optimizer.step()`.
        batch_size: The number of rows in all the parts together.
        smoothing: The label smoothing.
        floor: The lower limit on a logit, relative to the largest one in its row.
    """

    def __init__(
        self, layer: nn.Linear, optimizer: torch.optim.Optimizer, batch_size: int, smoothing: float, floor: float
    ) -> None:
        self._layer = layer
        self._optimizer = optimizer
        self._batch_size = batch_size
        self._smoothing = float(smoothing)
        self._floor = float(floor)
        self._rows_added = 0
        # The gradients of the earlier parts. A batch that comes in one part never stores its gradients.
        self._weight_gradient: Tensor | None = None
        self._bias_gradient: Tensor | None = None

    def add_part(self, rows: LazyRows, labels: Tensor, logits: Tensor) -> None:
        """Process the next rows of the batch, and write their logits into `logits` (rows×classes)."""
        layer = self._layer
        row_count, width = rows.shape
        classes = layer.out_features
        assert labels.shape == (row_count,)
        assert logits.shape == (row_count, classes)
        assert logits.is_contiguous()

        is_first = self._rows_added == 0
        self._rows_added += row_count
        is_last = self._rows_added == self._batch_size
        if is_first and not is_last:
            self._weight_gradient = torch.zeros_like(layer.weight)
            self._bias_gradient = torch.zeros_like(layer.bias)

        weight_fields = self._parameter_fields(layer.weight, self._weight_gradient)
        bias_fields = self._parameter_fields(layer.bias, self._bias_gradient)
        step_number = self._advance_step_counters() if is_last else 1  # Only the last part applies Adam's update.
        errors = compiled.allocate(classes, row_count)
        call = rows.prepare_call(
            layer.weight,
            *weight_fields,
            *bias_fields,
            labels.long().contiguous(),
            logits,
            errors,
            self._batch_size,
            is_last,
            self._smoothing,
            self._floor,
            *self._adam_fields(step_number),
            sum_over_rows=False,
            rows_per_task=row_count,
        )
        multiplications = row_count * width * classes
        call.arguments.run("thin_dots", call.tasks, multiplications)
        call.arguments.run("readout_errors", tasks=1)
        call.arguments.run("readout_update", call.tasks, multiplications)

    def _parameter_fields(self, parameter: Tensor, gradient: Tensor | None) -> list[StructField]:
        """Return the fields of the C struct `Trained`. On the first step, create Adam's state as torch does."""
        state = self._optimizer.state[parameter]
        if not state:
            state["step"] = torch.zeros(())
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        return [parameter, state["exp_avg"], state["exp_avg_sq"], gradient]

    def _advance_step_counters(self) -> float:
        """Add 1 to Adam's step count of both parameters, and return the new count."""
        self._optimizer.state[self._layer.weight]["step"].add_(1)
        return float(self._optimizer.state[self._layer.bias]["step"].add_(1))

    def _adam_fields(self, step_number: float) -> list[StructField]:
        options = self._optimizer.param_groups[0]
        beta1, beta2 = options["betas"]
        step_size = options["lr"] / (1 - beta1**step_number)
        second_moment_correction = (1 - beta2**step_number) ** -0.5
        return [beta1, beta2, options["eps"], step_size, second_moment_correction]
