"""About how long a trial takes. The rates are those of the records' machines, and may be off by a factor of three."""

from operator import mul

import torch

from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import GRID
from hpca_mode.config.settings import Settings
from hpca_mode.data.augmentation import COPIES
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.inputs import VIEWS
from hpca_mode.learners.outline import Outline
from hpca_mode.training.machine import Machine

#: For one CPU thread and for a GPU: products a second, and values a second through the elementwise steps.
_RATES = {"cpu": (6e10, 4e8), "cuda": (1e13, 5e10)}
#: Seconds that any step takes, however small.
_STEP = 1e-3
#: Seconds in which a command's first trial loads the rest of torch.
START = 1.5


def speed_up(threads: float, device: str) -> float:
    return threads**0.8 if device == "cpu" else 1


def _rates(device: str) -> tuple[float, float]:
    products, values = _RATES.get(device, _RATES["cpu"])
    threads = speed_up(torch.get_num_threads(), device)
    return products * threads, values * threads


def _layer_seconds(outline: Outline, device: str) -> list[float]:
    """For one image."""
    products, values = _rates(device)
    return [work / products + 3 * size / values for work, size in zip(outline.products, outline.responses, strict=True)]


def trial_seconds(
    settings: Settings, shape: Shape, train: int, unlabelled: int, scored: int, classes: int, machine: Machine
) -> float:
    device, outline = torch.device(machine.device).type, machine.outline(settings, shape, classes)
    (products, values), layers = _rates(device), _layer_seconds(outline, device)
    readout, forward = settings.readout, sum(layers) * (2 if settings.network.mirror else 1)
    copies, pools = len(COPIES.get(settings.augmentation, [0])), {"labelled": train, "unlabelled": unlabelled}
    epoch, seen = copies * train, copies * pools.get(settings.learning_images, train + unlabelled)
    effort = machine.effort(settings, shape, outline, seen)
    learning = sum(map(mul, effort.passes, layers)) + effort.steps * _STEP + effort.products / products
    stored = settings.augmentation in VIEWS and not readout.input_dropout
    passes = train * VIEWS[settings.augmentation] if stored else epoch * readout.epochs
    width = outline.width()
    step = 2 * width * (readout.hidden or classes) / products + width / values + _STEP / readout.batch_size
    return (
        learning * (2 if settings.control == "blind" else 1)
        + (passes + scored) * forward
        + epoch * readout.epochs * step
    )


def seconds(settings: Settings, data: Dataset, machine: Machine) -> float:
    labelled = len(data.train.rows("labelled"))
    sizes = labelled, len(data.train) - labelled, len(data.test), len(data.classes)
    return trial_seconds(settings, data.train.shape, *sizes, machine)


def representation_is_cheap(settings: Settings, data: Dataset, machine: Machine, images: int) -> bool:
    """Whether it takes under a tenth of a trial, or of a second. A condition and its controls get the same answer."""
    untrained, images = settings.without_learning(), min(images, len(data.test))
    outline, (products, values) = machine.outline(untrained, data.train.shape, len(data.classes)), _rates("cpu")
    forward = sum(_layer_seconds(outline, torch.device(machine.device).type)) * (2 if settings.network.mirror else 1)
    width = sum(outline.width(outline.tap(layer + 1, GRID)) for layer in range(outline.depth))
    spectra = 4 * images**2 * width + 40 * outline.depth * images**3
    twins = max(outline.matrices) * sum(output[0] for output in outline.outputs)
    needed = images * forward + (spectra + twins) / products + 30 * images * width / values
    return needed < 0.1 * max(1.0, seconds(untrained, data, machine))


def in_words(seconds: float) -> str:
    if seconds < 90:
        return "a second" if seconds < 1.5 else f"{seconds:.0f} seconds"
    if seconds < 5400:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 72 * 3600 else f"{seconds / 86400:.0f} days"
