"""One step of a linear readout under Adam, by c/readout.c. Its equations are in measures/readout.py."""

import torch
from torch import Tensor, nn

from hpca_mode import fastpaths as kernels
from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.rows import Rows


def suits(rows: Rows, layer: nn.Linear, optimizer: torch.optim.Optimizer) -> bool:
    return type(optimizer) is torch.optim.Adam and rows.suits(layer.out_features) and kernels.take("readout")


class ReadoutStep:
    """Of a batch of `count` rows, which may come in parts. The last part moves the layer and the optimiser's state."""

    def __init__(
        self, layer: nn.Linear, optimizer: torch.optim.Optimizer, count: int, smoothing: float, floor: float
    ) -> None:
        self.layer, self.optimizer, self.count, self.taken = layer, optimizer, count, 0
        self.loss = float(smoothing), float(floor)
        #: Of the weights and the bias, from the parts so far.
        self.gradients: list[Tensor | None] = [None, None]

    def add(self, rows: Rows, labels: Tensor, logits: Tensor) -> None:
        """Fills `logits`."""
        (count, width), classes, options = rows.shape, self.layer.out_features, self.optimizer.param_groups[0]
        assert labels.shape == (count,) and logits.shape == (count, classes) and logits.is_contiguous()
        parameters, first, self.taken = (self.layer.weight, self.layer.bias), not self.taken, self.taken + count
        last, trained = self.taken == self.count, list[Tensor | None]()
        if first and not last:
            self.gradients = list(map(torch.zeros_like, parameters))
        for values, gradient in zip(parameters, self.gradients, strict=True):
            if not (state := self.optimizer.state[values]):
                state |= {"step": torch.zeros(())} | {
                    key: torch.zeros_like(values) for key in ("exp_avg", "exp_avg_sq")
                }
            steps = float(state["step"].add_(1)) if last else 1
            trained += values, state["exp_avg"], state["exp_avg_sq"], gradient
        beta1, beta2 = options["betas"]
        adam = beta1, beta2, options["eps"], options["lr"] / (1 - beta1**steps), (1 - beta2**steps) ** -0.5
        of_loss = labels.long().contiguous(), logits, compiled.buffer(classes, count), self.count, last, *self.loss
        job, tasks, _ = rows.job(self.layer.weight, False, count, *trained, *of_loss, *adam)
        job.run("thin_dots", tasks, products=count * width * classes)
        job.run("readout_errors", 1)
        job.run("readout_update", tasks, products=count * width * classes)
