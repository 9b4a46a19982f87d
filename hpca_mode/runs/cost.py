"""About how long a trial takes. The rates are those of the records' machines, and may be off by a factor of three."""

from operator import mul
from typing import NamedTuple

import torch

from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import GRID
from hpca_mode.config.settings import Settings
from hpca_mode.data.augmentation import COPIES
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.inputs import VIEWS
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.training.runtime import Runtime

#: For one CPU thread and for a GPU: products a second, and values a second through the elementwise steps.
_RATES = {"cpu": (6e10, 4e8), "cuda": (1e13, 5e10)}
#: Seconds that any step takes, however small.
_STEP = 1e-3
#: Seconds in which a command's first trial loads the rest of torch.
START = 1.5


def speed_up(threads: float, device: str) -> float:
    return threads**0.8 if device == "cpu" else 1


class _Rates(NamedTuple):
    """Multiplications per second in matrix products, and values per second through the elementwise steps."""

    products: float
    values: float


def _rates_of(machine: Runtime) -> _Rates:
    device = torch.device(machine.device).type
    products, values = _RATES.get(device, _RATES["cpu"])
    threads = speed_up(torch.get_num_threads(), device)
    return _Rates(products * threads, values * threads)


def _layer_seconds(outline: ModelSummary, rates: _Rates) -> list[float]:
    """For one image."""
    layers = zip(outline.products, outline.responses, strict=True)
    return [work / rates.products + 3 * size / rates.values for work, size in layers]


def trial_seconds(
    settings: Settings,
    shape: Shape,
    train: int,
    unlabelled: int,
    scored: int,
    classes: int,
    machine: Runtime,
    rates: _Rates | None = None,
) -> float:
    """Estimate a trial's seconds, by default at the rates of the machine's device and of torch's present threads."""
    rates = rates or _rates_of(machine)
    products, values = rates
    outline = machine.outline(settings, shape, classes)
    layers = _layer_seconds(outline, rates)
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


def seconds(settings: Settings, data: Dataset, machine: Runtime, rates: _Rates | None = None) -> float:
    labelled = len(data.train.rows("labelled"))
    sizes = labelled, len(data.train) - labelled, len(data.test), len(data.classes)
    return trial_seconds(settings, data.train.shape, *sizes, machine, rates)


def seconds_on_one_thread(settings: Settings, data: Dataset, machine: Runtime) -> float:
    return seconds(settings, data, machine, _Rates(*_RATES["cpu"]))


def representation_is_cheap(settings: Settings, data: Dataset, machine: Runtime, images: int) -> bool:
    """Return whether the `representation` measure would take under a tenth of a trial, or of a second.

    The answer decides what a record holds. So it is worked out for one CPU thread on every machine, and a condition
    and its controls get the same one.
    """
    untrained = settings.without_learning()
    images = min(images, len(data.test))
    rates = _Rates(*_RATES["cpu"])
    outline = machine.outline(untrained, data.train.shape, len(data.classes))
    forward = sum(_layer_seconds(outline, rates)) * (2 if settings.network.mirror else 1)
    width = sum(outline.width(outline.tap(layer + 1, GRID)) for layer in range(outline.depth))
    spectra = 4 * images**2 * width + 40 * outline.depth * images**3
    twins = max(outline.matrices) * sum(output[0] for output in outline.outputs)
    needed = images * forward + (spectra + twins) / rates.products + 30 * images * width / rates.values
    return needed < 0.1 * max(1.0, seconds_on_one_thread(untrained, data, machine))


def in_words(seconds: float) -> str:
    if seconds < 90:
        return "a second" if seconds < 1.5 else f"{seconds:.0f} seconds"
    if seconds < 5400:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 72 * 3600 else f"{seconds / 86400:.0f} days"
