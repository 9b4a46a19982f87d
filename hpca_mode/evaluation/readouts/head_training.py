"""The training loop of a `ReadoutHead`: cross-entropy with Adam, resumable after any step.

The loop takes many cheap steps, so their overhead matters. It avoids copying the features, and uses a C routine for
the whole step of a linear readout where it can.
"""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.loader import ImageLoader
from hpca_mode.errors import DivergenceError
from hpca_mode.evaluation.accuracy import percent_correct
from hpca_mode.evaluation.readouts.head import ReadoutHead, is_memory_bound
from hpca_mode.evaluation.readouts.schedules import learning_rate, sgd_switch_epoch
from hpca_mode.fastpaths import readout as fused_readout
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.layers.population import CPU_CHUNK_SIZE
from hpca_mode.support import console
from hpca_mode.support.seeding import make_generator
from hpca_mode.support.tensors import get_optimizer_state, load_optimizer_state
from hpca_mode.training.checkpoint import Checkpoint

#: A function from the indices of training items, and a generator for their augmentation, to their features. The
#: caller may overwrite the tensor that `materialize()` returns for those rows.
FeatureSource = Callable[[Tensor, torch.Generator], LazyRows]

#: The test accuracy is measured after about this many of the epochs.
_NUM_TEST_SCORES = 10
#: In the gradient, a logit counts as at most this far below the largest. Smaller probabilities would become denormal
#: numbers, which are very slow on a CPU.
_MIN_RELATIVE_LOGIT = -30
_LOGITS_KEY = "(logits)"
_GENERATOR_KEY = "(generator)"


@dataclass
class ReadoutHistory:
    """A readout's learning curves, with one value per epoch. Accuracies are in percent."""

    loss: list[float] = field(default_factory=list)
    train_accuracy: list[float] = field(default_factory=list)
    #: The test accuracy, or None for an epoch that was not scored. Training never uses it to choose anything.
    accuracy: list[float | None] = field(default_factory=list)
    #: The time of all the epochs together.
    seconds: float = 0.0

    def to_curves(self) -> dict[str, list[float | None]]:
        """Return the loss and the accuracies as a record holds them, to four decimals."""
        curves = asdict(self)
        del curves["seconds"]
        for name, values in curves.items():
            curves[name] = [None if value is None else round(value, 4) for value in values]
        return curves


@dataclass
class EpochProgress:
    """What an unfinished epoch needs in order to continue, besides the head and its optimizer."""

    steps_done: int
    #: The logits of the epoch's items, in their order. Those of the steps to come are 0.
    logits: Tensor
    #: The random stream of dropout and augmentation.
    generator: torch.Generator

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the logits and the generator's state, under their names in a checkpoint."""
        return {_LOGITS_KEY: self.logits, _GENERATOR_KEY: self.generator.get_state()}


def train_head(
    head: ReadoutHead,
    source: FeatureSource,
    loader: ImageLoader,
    score: Callable[[], float],
    settings: ReadoutSettings,
    checkpoint: Checkpoint,
    on_epoch: Callable[[ReadoutHistory], None] | None = None,
) -> ReadoutHistory:
    """Train the head in place, and return its learning curves.

    Args:
        head: The classifier.
        source: Gives the features of the training items.
        loader: Gives their order in each epoch, and their labels.
        score: Returns the head's current test accuracy.
        settings: The readout's settings.
        checkpoint: Training resumes from it if it holds a state, and offers it the state after every step.
        on_epoch: A function that gets the curves so far after every epoch.

    Raises:
        DivergenceError: If the loss or the weights stop being finite.
    """
    history, optimizer, interrupted = _start_or_resume(head, settings, checkpoint)
    first_epoch = len(history.loss)

    def after_step(progress: EpochProgress, batch_size: int) -> None:
        advance(batch_size)
        if checkpoint.is_due():
            seconds = history.seconds + time.perf_counter() - start_time
            metadata = {"history": vars(history) | {"seconds": seconds}, "steps": progress.steps_done}
            checkpoint.save_if_due(lambda: training_state(head, optimizer) | progress.to_tensors(), metadata)

    with console.task("Readout", (settings.epochs - first_epoch) * loader.epoch_size) as advance:
        for epoch in range(first_epoch, settings.epochs):
            start_time = time.perf_counter()
            switch_epoch = sgd_switch_epoch(settings, history.loss)
            if switch_epoch is None:
                optimizer.param_groups[0]["lr"] = learning_rate(settings, epoch)
            elif switch_epoch == epoch and not interrupted:
                optimizer = _make_optimizer(head, settings, use_sgd=True)

            loss, train_accuracy = train_epoch(
                head, optimizer, source, loader, settings, epoch, after_step, interrupted
            )
            interrupted = None
            if not (math.isfinite(loss) and all(parameter.isfinite().all() for parameter in head.parameters())):
                rate = optimizer.param_groups[0]["lr"]
                raise DivergenceError(f"the readout is not finite after epoch {epoch + 1} at learning rate {rate:g}")

            history.loss.append(loss)
            history.train_accuracy.append(train_accuracy)
            history.accuracy.append(score() if _is_scored(epoch, settings.epochs) else None)
            history.seconds += time.perf_counter() - start_time
            checkpoint.save_if_due(partial(training_state, head, optimizer), {"history": vars(history)})
            if on_epoch:
                on_epoch(history)
    return history


def training_state(head: ReadoutHead, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Return the tensors of a checkpoint: the head's parameters and the optimizer's state."""
    return head.state_dict() | get_optimizer_state(optimizer)


def _make_optimizer(head: ReadoutHead, settings: ReadoutSettings, use_sgd: bool) -> torch.optim.Optimizer:
    if use_sgd:
        return torch.optim.SGD(head.parameters(), settings.sgd_rate, momentum=0.9)
    return torch.optim.Adam(head.parameters(), settings.rate, fused=True)


def _start_or_resume(
    head: ReadoutHead, settings: ReadoutSettings, checkpoint: Checkpoint
) -> tuple[ReadoutHistory, torch.optim.Optimizer, EpochProgress | None]:
    """Load any checkpoint into the head, and return the history so far, the optimizer and any unfinished epoch."""
    saved = checkpoint.load()
    if saved is None:
        return ReadoutHistory(), _make_optimizer(head, settings, use_sgd=False), None
    tensors, metadata = saved
    history = ReadoutHistory(**metadata["history"])
    is_within_epoch = "steps" in metadata
    # The saved optimizer is that of the last epoch that began, and was chosen before that epoch's loss was known.
    earlier_losses = history.loss if is_within_epoch else history.loss[:-1]
    had_switched = sgd_switch_epoch(settings, earlier_losses) is not None
    optimizer = _make_optimizer(head, settings, use_sgd=had_switched)
    head.load_state_dict({name: tensors[name] for name in head.state_dict()})
    load_optimizer_state(optimizer, tensors)
    if not is_within_epoch:
        return history, optimizer, None

    device = head.output.weight.device
    generator = torch.Generator(device)
    # Another kind of device has another kind of generator, and so could not have continued exactly anyway.
    if generator.get_state().shape == tensors[_GENERATOR_KEY].shape:
        generator.set_state(tensors[_GENERATOR_KEY])
    return history, optimizer, EpochProgress(metadata["steps"], tensors[_LOGITS_KEY].to(device), generator)


def _is_scored(epoch: int, num_epochs: int) -> bool:
    """Return whether to measure the test accuracy after this epoch. The first and the last are always scored."""
    stride = math.ceil(num_epochs / _NUM_TEST_SCORES)
    epochs_left = num_epochs - 1 - epoch
    return epoch == 0 or epochs_left % stride == 0


def train_epoch(
    head: ReadoutHead,
    optimizer: torch.optim.Optimizer,
    source: FeatureSource,
    loader: ImageLoader,
    settings: ReadoutSettings,
    epoch: int,
    after_step: Callable[[EpochProgress, int], None],
    progress: EpochProgress | None = None,
) -> tuple[float, float]:
    """Train for one epoch, and return its mean loss and its accuracy in percent. Both are measured with dropout.

    `after_step` gets the epoch's progress and the size of each batch. Given that `progress`, the epoch continues there.
    """
    batch_size = settings.batch_size
    order = loader.epoch_order("readout", epoch, multiple_of=batch_size if settings.drop_last else 1)
    labels = loader.get_labels(order)
    part_size = CPU_CHUNK_SIZE if is_memory_bound(settings, head.output.in_features, loader.device) else batch_size
    if progress is None:
        # One table holds the whole epoch's logits. A small tensor kept from each step would stop the allocator from
        # reusing the large ones that were freed around it, and the heap would grow by gigabytes.
        progress = EpochProgress(
            steps_done=0,
            logits=torch.zeros(len(order), head.output.out_features, device=loader.device),
            generator=make_generator(loader.seed, "dropout", epoch, device=loader.device),
        )
    logits = progress.logits
    generator = progress.generator

    def read(items: Tensor) -> LazyRows:
        return head.output_layer_input(source(items, generator), generator)

    batches = zip(order.split(batch_size), labels.split(batch_size), logits.split(batch_size), strict=True)
    for step, (items, batch_labels, batch_logits) in islice(enumerate(batches), progress.steps_done, None):
        if settings.schedule == "smooth":
            optimizer.param_groups[0]["lr"] = learning_rate(settings, epoch + step * batch_size / len(order))
        train_batch(head, optimizer, read, items, batch_labels, batch_logits, part_size)
        progress.steps_done += 1
        after_step(progress, len(items))
    loss = cross_entropy(logits, labels, label_smoothing=settings.smoothing or 0)
    return float(loss), percent_correct(logits.argmax(1) == labels)


def train_batch(
    head: ReadoutHead,
    optimizer: torch.optim.Optimizer,
    read: Callable[[Tensor], LazyRows],
    items: Tensor,
    labels: Tensor,
    out_logits: Tensor,
    part_size: int,
) -> None:
    """Take one optimizer step on a batch.

    Args:
        head: The classifier.
        optimizer: Its optimizer.
        read: A function from items to the input of the head's output layer.
        items: The indices of the batch's N items.
        labels: Their classes.
        out_logits: An N×classes tensor, which is filled with the logits from before the step.
        part_size: The number of items that are read at once. The gradient is summed over these parts.
    """
    batch_size = len(items)
    smoothing = head.settings.smoothing or 0
    fused_step = None
    for start in range(0, batch_size, part_size):
        part = slice(start, start + part_size)
        rows = read(items[part])
        if start == 0:
            if head.hidden is None and fused_readout.try_use(rows, head.output, optimizer):
                fused_step = fused_readout.FusedReadoutStep(
                    head.output, optimizer, batch_size, smoothing, floor=_MIN_RELATIVE_LOGIT
                )
            else:
                optimizer.zero_grad()
        if fused_step is not None:
            fused_step.add_part(rows, labels[part], out_logits[part])  # The last part also updates the weights.
        else:
            logits = head.apply_output_layer(rows)
            out_logits[part].copy_(logits.detach())
            logits.backward(_cross_entropy_gradient(out_logits[part], labels[part], smoothing, batch_size))
    if fused_step is None:
        optimizer.step()


def _cross_entropy_gradient(logits: Tensor, labels: Tensor, smoothing: float, batch_size: int) -> Tensor:
    """Return the gradient of the batch's mean cross-entropy with respect to these logits.

    It is (softmax(logits) − target) / batch_size, where target = (1 − smoothing) one_hot(label) + smoothing / classes.
    """
    num_classes = logits.shape[1]
    true_class = labels.unsqueeze(1)
    gradient = (logits - logits.amax(1, keepdim=True)).clamp_min_(_MIN_RELATIVE_LOGIT).softmax(1)
    gradient.scatter_(1, true_class, gradient.gather(1, true_class) - (1 - smoothing))
    return gradient.sub_(smoothing / num_classes).div_(batch_size)
