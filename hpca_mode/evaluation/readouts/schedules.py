"""The learning rate schedules of a condition's own readout, which the setting `readout.schedule` names."""

import math

from hpca_mode.config.settings import ReadoutSettings

#: The `switch` schedule counts an epoch as progress if its loss is below this share of the best loss so far.
_PROGRESS_FACTOR = 0.99


def learning_rate(settings: ReadoutSettings, epoch: float) -> float:
    """Return Adam's learning rate in an epoch, counted from 0.

    The `smooth` schedule changes at every step, so its epoch has a fractional part.
    """
    if settings.schedule in ("linear", "smooth"):
        return settings.rate * (1 - epoch / settings.epochs)
    if settings.schedule == "modular":
        num_halvings = max(0, (epoch - 10) // 2)
        return settings.rate * 0.5**num_halvings
    if settings.schedule == "softhebb":
        num_halvings = sum(epoch >= milestone for milestone in _softhebb_milestones(settings.epochs))
        return settings.rate * 0.5**num_halvings
    return settings.rate


def _softhebb_milestones(num_epochs: int) -> list[int]:
    """Return the epochs at which SoftHebb halves the learning rate."""
    if num_epochs < 20:
        return []
    percents = (20, 35, 50, 60, 70, 80, 90) if num_epochs >= 50 else (50, 75)
    return [num_epochs * percent // 100 for percent in percents]


def sgd_switch_epoch(settings: ReadoutSettings, losses: list[float]) -> int | None:
    """Return the first epoch that the `switch` schedule trains with SGD, or None if Adam is still in use.

    SGD takes over after `settings.patience` epochs in a row in which the training loss fell by less than 1%.

    Args:
        settings: The readout's settings. Other schedules never switch.
        losses: The training loss of each epoch so far.
    """
    if settings.schedule != "switch":
        return None
    best_loss = math.inf
    epochs_without_progress = 0
    for epoch, loss in enumerate(losses):
        if loss < _PROGRESS_FACTOR * best_loss:
            best_loss = loss
            epochs_without_progress = 0
        else:
            epochs_without_progress += 1
        if epochs_without_progress == settings.patience:
            return epoch + 1
    return None
