"""Estimating how long a trial takes.

The speeds are those of the machines that made the project's results, and may be off by a factor of three elsewhere.
"""

from dataclasses import dataclass
from typing import Self

import torch

from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import DEFAULT_GRID
from hpca_mode.config.settings import Settings
from hpca_mode.data.augmentation import COPIES_PER_EPOCH
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.loader import FIXED_VIEW_COUNTS
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.training.runtime import Runtime

#: The time in which a command's first trial imports the rest of torch.
STARTUP_SECONDS = 1.5
#: The time that any training step takes, however small it is.
_STEP_OVERHEAD_SECONDS = 1e-3
#: The passes that the verdict's ridge usually makes over the features of pair pooling.
_PAIR_RIDGE_PASSES = 12


@dataclass(frozen=True)
class Throughput:
    """The speed of a device."""

    #: Multiplications per second in matrix products.
    multiplications: float
    #: Values per second through elementwise operations.
    values: float


ONE_CPU_THREAD = Throughput(multiplications=6e10, values=4e8)
_GPU = Throughput(multiplications=1e13, values=5e10)


@dataclass(frozen=True)
class DataSizes:
    """The sizes of a data set, which are all that an estimate needs to know of it."""

    #: The C×H×W of an image.
    shape: Shape
    labelled: int
    unlabelled: int
    scored: int
    classes: int

    @classmethod
    def from_dataset(cls, data: Dataset) -> Self:
        """Return the sizes of a condition's selection of images."""
        labelled = len(data.train.find_rows("labelled"))
        return cls(
            shape=data.train.shape,
            labelled=labelled,
            unlabelled=len(data.train) - labelled,
            scored=len(data.test),
            classes=len(data.classes),
        )


def thread_speedup(threads: float, device_type: str) -> float:
    """Return how many times faster a trial runs with this many CPU threads than with one."""
    return threads**0.8 if device_type == "cpu" else 1


def _estimate_throughput(device: str) -> Throughput:
    device_type = torch.device(device).type
    base = _GPU if device_type == "cuda" else ONE_CPU_THREAD
    speedup = thread_speedup(torch.get_num_threads(), device_type)
    return Throughput(base.multiplications * speedup, base.values * speedup)


def _layer_seconds(summary: ModelSummary, throughput: Throughput) -> list[float]:
    """Return the time of each layer's forward pass for one image."""
    return [
        multiplications / throughput.multiplications + 3 * responses / throughput.values
        for multiplications, responses in zip(summary.multiplications, summary.response_counts, strict=True)
    ]


def _forward_seconds(summary: ModelSummary, throughput: Throughput, mirror: bool) -> float:
    """Return the time to compute the features of one image."""
    return sum(_layer_seconds(summary, throughput)) * (2 if mirror else 1)


def _augmented_copies(augmentation: str) -> int:
    """Return how many times an epoch shows each image."""
    return len(COPIES_PER_EPOCH[augmentation]) if augmentation in COPIES_PER_EPOCH else 1


def _learning_seconds(
    settings: Settings, sizes: DataSizes, summary: ModelSummary, runtime: Runtime, throughput: Throughput
) -> float:
    images = {"labelled": sizes.labelled, "unlabelled": sizes.unlabelled, "all": sizes.labelled + sizes.unlabelled}
    images_per_epoch = _augmented_copies(settings.augmentation) * images[settings.learning_images]
    estimate = runtime.estimate_cost(settings, sizes.shape, summary, images_per_epoch)
    layers = zip(estimate.forward_passes, _layer_seconds(summary, throughput), strict=False)
    seconds = sum(passes * layer_seconds for passes, layer_seconds in layers)
    seconds += estimate.steps * _STEP_OVERHEAD_SECONDS
    seconds += estimate.extra_multiplications / throughput.multiplications
    return 2 * seconds if settings.control == "blind" else seconds  # A blind control trains a second network too.


def _feature_seconds(settings: Settings, sizes: DataSizes, summary: ModelSummary, throughput: Throughput) -> float:
    features_are_stored = settings.augmentation in FIXED_VIEW_COUNTS and not settings.readout.input_dropout
    if features_are_stored:
        training_passes = sizes.labelled * FIXED_VIEW_COUNTS[settings.augmentation]
    else:
        training_passes = _augmented_copies(settings.augmentation) * sizes.labelled * settings.readout.epochs
    return (training_passes + sizes.scored) * _forward_seconds(summary, throughput, settings.network.mirror)


def _readout_seconds(settings: Settings, sizes: DataSizes, summary: ModelSummary, throughput: Throughput) -> float:
    readout = settings.readout
    features = summary.feature_count()
    seconds_per_image = 2 * features * (readout.hidden or sizes.classes) / throughput.multiplications
    seconds_per_image += features / throughput.values
    seconds_per_image += _STEP_OVERHEAD_SECONDS / readout.batch_size
    return _augmented_copies(settings.augmentation) * sizes.labelled * readout.epochs * seconds_per_image


def _pair_seconds(settings: Settings, sizes: DataSizes, summary: ModelSummary, throughput: Throughput) -> float:
    """Return the time in which the readout and the ridge compute the features of pair pooling again, in every pass."""
    if summary.pair_map is None:
        return 0
    passes = _augmented_copies(settings.augmentation) * settings.readout.epochs + _PAIR_RIDGE_PASSES
    return passes * sizes.labelled * summary.feature_count() / throughput.values


def estimate_trial_seconds(
    settings: Settings, sizes: DataSizes, runtime: Runtime, throughput: Throughput | None = None
) -> float:
    """Estimate a trial's time, by default on the runtime's device with torch's current number of threads."""
    throughput = throughput or _estimate_throughput(runtime.device)
    summary = runtime.summarize(settings, sizes.shape, sizes.classes)
    return (
        _learning_seconds(settings, sizes, summary, runtime, throughput)
        + _feature_seconds(settings, sizes, summary, throughput)
        + _readout_seconds(settings, sizes, summary, throughput)
        + _pair_seconds(settings, sizes, summary, throughput)
    )


def estimate_seconds_on_one_thread(settings: Settings, data: Dataset, runtime: Runtime) -> float:
    """Estimate a trial's time on one CPU thread, whatever the runtime's device is."""
    return estimate_trial_seconds(settings, DataSizes.from_dataset(data), runtime, ONE_CPU_THREAD)


def representation_is_cheap(settings: Settings, data: Dataset, runtime: Runtime, images: int) -> bool:
    """Return whether the `representation` measure of so many images takes under a tenth of a trial, or under 0.1 s.

    The answer decides what a record holds. So it is worked out for one CPU thread on every machine, and for the
    untrained network, which gives a condition and its controls the same answer.
    """
    untrained = settings.without_learning()
    images = min(images, len(data.test))
    summary = runtime.summarize(untrained, data.train.shape, len(data.classes))
    layers = [summary.pooled_layer(number, DEFAULT_GRID) for number in range(1, summary.depth + 1)]
    features = sum(summary.feature_count(layer) for layer in layers)
    # The multiplications for each layer's Gram matrix and its eigenvalues, and for comparing every pair of kernels.
    for_spectra = 4 * images**2 * features + 40 * summary.depth * images**3
    for_kernel_pairs = max(summary.matrix_sizes, default=0) * sum(shape[0] for shape in summary.output_shapes)

    seconds = images * _forward_seconds(summary, ONE_CPU_THREAD, settings.network.mirror)
    seconds += (for_spectra + for_kernel_pairs) / ONE_CPU_THREAD.multiplications
    seconds += 30 * images * features / ONE_CPU_THREAD.values
    return seconds < 0.1 * max(1.0, estimate_seconds_on_one_thread(untrained, data, runtime))


def format_duration(seconds: float) -> str:
    """Return a rough duration in words, such as "20 seconds" or "2.5 hours"."""
    minutes = seconds / 60
    hours = seconds / 3600
    if seconds < 1.5:
        return "a second"
    if seconds < 90:
        return f"{seconds:.0f} seconds"
    if minutes < 90:
        return f"{minutes:.0f} minutes"
    if hours < 72:
        return f"{hours:.1f} hours"
    return f"{hours / 24:.0f} days"
