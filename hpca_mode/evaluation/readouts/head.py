"""The supervised stage: a small classifier on frozen features."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, gelu

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.inputs import Inputs
from hpca_mode.errors import Diverged
from hpca_mode.evaluation.readouts.dropout import dropped, dropped_in_place, is_one_bit
from hpca_mode.fastpaths import readout as fused
from hpca_mode.fastpaths.products import TrainedProduct, product
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.layers.population import CPU_IMAGES
from hpca_mode.support import console
from hpca_mode.support.seeding import stream
from hpca_mode.support.tensors import moments_of, restore_moments
from hpca_mode.training.checkpoint import Checkpoint

#: (items, generator) → their features. Once those are written out, the caller may overwrite them.
Source = Callable[[Tensor, torch.Generator], Rows]
_MODULAR_START = 0.110485
_CURVE_POINTS = 10
_LARGE_BATCH = 2**26
#: Logits further below the largest count as this far, so that the gradient's vanishing tails never go denormal.
_FLOOR = -30


def in_parts(settings: ReadoutSettings, features: int, device: torch.device) -> bool:
    """Whether a batch is so large, and its arithmetic so little, that memory and the dropout's draws take the time.

    Its gradient is then summed over parts that fit in the processor's cache.
    """
    large = settings.batch_size > CPU_IMAGES and settings.batch_size * features >= _LARGE_BATCH
    return large and not settings.hidden and device.type == "cpu"


class Head(nn.Module):
    """dropout → linear, or linear → GELU → dropout → linear."""

    def __init__(self, settings: ReadoutSettings, features: int, classes: int, seed: int) -> None:
        super().__init__()
        self.settings, generator = settings, stream(seed, "readout")
        self.hidden = self._linear(features, settings.hidden, generator) if settings.hidden else None
        self.output = self._linear(settings.hidden or features, classes, generator)
        if settings.start == "modular":
            nn.init.uniform_(self.output.weight, 0, _MODULAR_START, generator)
        elif settings.start == "glorot":
            for layer in filter(None, (self.hidden, self.output)):
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                nn.init.zeros_(layer.bias)

    @staticmethod
    def _linear(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
        layer: nn.Linear = nn.utils.skip_init(nn.Linear, inputs, outputs)
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
        return layer

    def _through(self, layer: nn.Linear, rows: Rows) -> Tensor:
        multiply = TrainedProduct.apply if torch.is_grad_enabled() else product
        return multiply(rows.for_products(layer.out_features), layer.weight.T) + layer.bias

    def last_inputs(self, rows: Rows, generator: torch.Generator | None = None) -> Rows:
        """What the output layer reads. Dropout applies where there is a generator, and may overwrite the rows."""
        share = self.settings.dropout
        if self.hidden is not None:
            rows = Rows(gelu(self._through(self.hidden, rows)))
        if generator is None or not share:
            return rows
        if in_parts(self.settings, rows.shape[1], rows.table.device):
            return Rows(dropped_in_place(rows.written(), share, generator))
        return (
            rows.halved(generator) if is_one_bit(share, rows.table) else Rows(dropped(rows.written(), share, generator))
        )

    def logits(self, last_inputs: Rows) -> Tensor:
        return self._through(self.output, last_inputs)

    def forward(self, features: Tensor | Rows) -> Tensor:
        return self.logits(self.last_inputs(features if isinstance(features, Rows) else Rows(features)))


def rate_at(settings: ReadoutSettings, epoch: float) -> float:
    """Adam's rate in an epoch, counted from 0. Only `smooth` is asked for it within an epoch."""
    halvings, epochs = 0.0, settings.epochs
    if settings.schedule in ("linear", "smooth"):
        return settings.rate * (1 - epoch / epochs)
    if settings.schedule == "modular":
        halvings = max(0, (epoch - 10) // 2)
    elif settings.schedule == "softhebb" and epochs >= 20:
        percents = (20, 35, 50, 60, 70, 80, 90) if epochs >= 50 else (50, 75)
        halvings = sum(epoch >= epochs * percent // 100 for percent in percents)
    return settings.rate * 0.5**halvings


def switch_epoch(settings: ReadoutSettings, losses: list[float]) -> int | None:
    """The first epoch under SGD: the one after `patience` epochs in which the training loss fell by under 1%."""
    if settings.schedule == "switch":
        best, since = math.inf, 0
        for epoch, loss in enumerate(losses):
            best, since = (loss, 0) if loss < 0.99 * best else (best, since + 1)
            if since == settings.patience:
                return epoch + 1
    return None


@dataclass
class History:
    """A value an epoch. The held-out accuracy is taken at about ten of them, and chooses nothing."""

    loss: list[float] = field(default_factory=list)
    train_accuracy: list[float] = field(default_factory=list)
    accuracy: list[float | None] = field(default_factory=list)
    seconds: float = 0.0


def _optimizer(head: Head, settings: ReadoutSettings, switched: bool) -> torch.optim.Optimizer:
    if switched:
        return torch.optim.SGD(head.parameters(), settings.sgd_rate, momentum=0.9)
    return torch.optim.Adam(head.parameters(), settings.rate, fused=True)


def train_batch(
    head: Head,
    optimizer: torch.optim.Optimizer,
    read: Callable[[Tensor], Rows],
    items: Tensor,
    labels: Tensor,
    outputs: Tensor,
    part: int,
) -> None:
    """Fills `outputs` with the batch's logits."""
    spread, count = head.settings.smoothing or 0, len(items)
    in_one_pass: fused.ReadoutStep | None = None
    for start in range(0, count, part):
        rows, targets, kept = (
            read(items[start : start + part]),
            labels[start : start + part],
            outputs[start : start + part],
        )
        if not start and head.hidden is None and fused.suits(rows, head.output, optimizer):
            in_one_pass = fused.ReadoutStep(head.output, optimizer, count, spread, _FLOOR)
        if in_one_pass:
            in_one_pass.add(rows, targets, kept)
            continue
        if not start:
            optimizer.zero_grad()
        logits, targets = head.logits(rows), targets.unsqueeze(1)
        kept.copy_(logits.detach())
        shares = (kept - kept.amax(1, keepdim=True)).clamp_min_(_FLOOR).softmax(1)
        shares.scatter_(1, targets, shares.gather(1, targets) - (1 - spread))
        logits.backward(shares.sub_(spread / shares.shape[1]).div_(count))  # The cross-entropy's gradient.
    if not in_one_pass:
        optimizer.step()


def train_epoch(
    head: Head,
    optimizer: torch.optim.Optimizer,
    source: Source,
    inputs: Inputs,
    settings: ReadoutSettings,
    epoch: int,
    advance: Callable[[int], None],
) -> tuple[float, float]:
    """Returns the mean loss, and the accuracy in percent, under dropout."""
    order = inputs.epoch("readout", epoch, drop_to=settings.batch_size if settings.drop_last else 1)
    labels, spread = inputs.labels_of(order), settings.smoothing or 0
    generator = stream(inputs.seed, "dropout", epoch, device=inputs.device)
    # One table for the epoch. A small tensor kept from each step would pin the large ones freed around it,
    # and the heap would grow by gigabytes.
    outputs = torch.empty(len(order), head.output.out_features, device=inputs.device)
    part = CPU_IMAGES if in_parts(settings, head.output.in_features, inputs.device) else settings.batch_size

    def read(items: Tensor) -> Rows:
        return head.last_inputs(source(items, generator), generator)

    batches = zip(*(rows.split(settings.batch_size) for rows in (order, labels, outputs)), strict=True)
    for step, (items, targets, logits) in enumerate(batches):
        if settings.schedule == "smooth":
            optimizer.param_groups[0]["lr"] = rate_at(settings, epoch + step * settings.batch_size / len(order))
        train_batch(head, optimizer, read, items, targets, logits, part)
        advance(len(items))
    loss = cross_entropy(outputs, labels, label_smoothing=spread)
    return float(loss), 100 * int((outputs.argmax(1) == labels).sum()) / len(labels)


def _state(head: Head, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    return head.state_dict() | moments_of(optimizer)


def train_readout(
    head: Head,
    source: Source,
    inputs: Inputs,
    score: Callable[[], float],
    settings: ReadoutSettings,
    checkpoint: Checkpoint,
) -> History:
    saved = checkpoint.load()
    history = History(**saved[1]["history"]) if saved else History()
    optimizer = _optimizer(head, settings, switch_epoch(settings, history.loss[:-1]) is not None)
    if saved:
        head.load_state_dict({name: saved[0][name] for name in head.state_dict()})
        restore_moments(optimizer, saved[0])
    with console.task("Readout", (settings.epochs - len(history.loss)) * inputs.epoch_size) as advance:
        for epoch in range(len(history.loss), settings.epochs):
            began, switch = time.perf_counter(), switch_epoch(settings, history.loss)
            if switch is None:
                optimizer.param_groups[0]["lr"] = rate_at(settings, epoch)
            elif switch == epoch:
                optimizer = _optimizer(head, settings, switched=True)
            loss, accuracy = train_epoch(head, optimizer, source, inputs, settings, epoch, advance)
            if not (math.isfinite(loss) and all(values.isfinite().all() for values in head.parameters())):
                rate = optimizer.param_groups[0]["lr"]
                raise Diverged(f"the readout is not finite after epoch {epoch + 1} at rate {rate:g}")
            scored = epoch == 0 or (settings.epochs - 1 - epoch) % -(-settings.epochs // _CURVE_POINTS) == 0
            history.loss.append(loss)
            history.train_accuracy.append(accuracy)
            history.accuracy.append(score() if scored else None)
            history.seconds += time.perf_counter() - began
            checkpoint.offer(partial(_state, head, optimizer), {"history": vars(history)})
    return history
