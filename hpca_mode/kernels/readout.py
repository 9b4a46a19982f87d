"""One step of a linear readout under Adam, by c/readout.c. Its equations are in measures/readout.py."""

import torch
from torch import Tensor, nn

from hpca_mode import kernels
from hpca_mode.kernels import compiled
from hpca_mode.kernels.rows import TASK_ROWS, Rows


def suits(rows: Rows, layer: nn.Linear, optimizer: torch.optim.Optimizer) -> bool:
    is_adam = type(optimizer) is torch.optim.Adam
    return is_adam and rows.shape[0] <= TASK_ROWS and rows.suits(layer.out_features) and kernels.take("readout")


def step(
    rows: Rows,
    labels: Tensor,
    layer: nn.Linear,
    optimizer: torch.optim.Optimizer,
    logits: Tensor,
    smoothing: float,
    floor: float,
) -> None:
    """Fills `logits`, and moves the layer and the optimiser's state as its own `step` would."""
    (count, width), classes, options = rows.shape, layer.out_features, optimizer.param_groups[0]
    assert labels.shape == (count,) and logits.shape == (count, classes) and logits.is_contiguous()
    trained: list[Tensor] = []
    for values in (layer.weight, layer.bias):
        if not (state := optimizer.state[values]):
            state |= {
                "step": torch.zeros(()),
                "exp_avg": torch.zeros_like(values),
                "exp_avg_sq": torch.zeros_like(values),
            }
        steps = float(state["step"].add_(1))
        trained += values, state["exp_avg"], state["exp_avg_sq"]
    beta1, beta2 = options["betas"]
    adam = beta1, beta2, options["eps"], options["lr"] / (1 - beta1**steps), (1 - beta2**steps) ** -0.5
    of_loss = labels.long().contiguous(), logits, compiled.buffer(classes, count), float(smoothing), float(floor)
    job, tasks, _ = rows.job(layer.weight, False, *trained, *of_loss, *adam)
    job.run("thin_dots", tasks, products=count * width * classes)
    job.run("readout_errors", 1)
    job.run("readout_update", tasks, products=count * width * classes)
