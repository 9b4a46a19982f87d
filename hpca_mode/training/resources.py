"""Estimates of the memory and the disk space that a trial needs, so that a run that cannot fit fails at its start.

Every size is in bytes. The coefficients are upper bounds, which `tools/peak.py` compares with measured peaks.
"""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from hpca_mode.config.evaluations import ACCURACY, FINETUNE, FINETUNE_BATCH_SIZE, EvalSpec
from hpca_mode.config.settings import ReadoutSettings, Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.loader import FIXED_VIEW_COUNTS, MAX_RESIDENT_BYTES
from hpca_mode.data.preprocessing import check_zca_size
from hpca_mode.data.split import Split
from hpca_mode.errors import HpcaError
from hpca_mode.learners.batches import check_class_order
from hpca_mode.learners.summary import ModelSummary, PooledLayer
from hpca_mode.support.memory import GIB, free_memory, limit_batch_size
from hpca_mode.support.precision import DTYPES
from hpca_mode.training.runtime import HOST_FEATURE_BYTES, Runtime

_FLOAT32_BYTES = 4
#: The libraries' own buffers, the memory that the allocator holds back, and the batches of images in transit.
_OVERHEAD_BYTES = 0.6 * GIB
#: The number of images whose features the ridge readout reads at once.
_RIDGE_BLOCK_SIZE = 1024
#: With more classes than this, it reads so many however wide they are.
_MAX_FEW_CLASSES = 128
#: The number of iterations that the ridge solver is expected to need at most.
_MAX_RIDGE_STEPS = 64
#: The same for the features of pair pooling, on which it stops sooner.
_MAX_PAIR_RIDGE_STEPS = 32


@dataclass(frozen=True)
class ResourceEstimate:
    """Upper bounds on what one trial of a condition needs."""

    #: The peak of the working memory. It leaves out the stored features and, on a CPU, the images.
    memory_bytes: int
    #: The advice that would reduce `memory_bytes` most.
    remedy: str
    #: The size of each store of features, in the order in which the stores are made.
    store_bytes: list[int]
    #: The size of a saved model.
    model_bytes: int
    #: The size of the training and test images.
    image_bytes: int


# Estimating.


def estimate_resources(
    settings: Settings, data: Dataset, runtime: Runtime, eval_specs: Sequence[EvalSpec] = ()
) -> ResourceEstimate:
    """Estimate what one trial needs, with these evaluations. `data` holds the images that the condition selects.

    Raises:
        HpcaError: If the network, ZCA or the order of the classes cannot work with these images.
    """
    check_class_order(settings, data.train)
    classes = len(data.classes)
    summary = runtime.summarize(settings, data.train.shape, classes)
    fixed_views = FIXED_VIEW_COUNTS.get(settings.augmentation, 1)
    labelled_images = len(data.train.find_rows("labelled"))
    readout_rows = labelled_images * fixed_views

    # What is held throughout the trial.
    needs_second_network = _needs_second_network(settings, eval_specs)
    weights = _FLOAT32_BYTES * sum(summary.matrix_sizes)
    weight_copies = summary.weight_copies * weights * (2 if needs_second_network else 1)
    zca_matrix, zca_fitting = _estimate_zca_bytes(settings, data.train)
    images_on_device = _estimate_image_bytes_on_device(data, runtime.device)

    # What each phase of the trial holds.
    largest_pass = max(readout_rows, len(data.train.find_rows(settings.learning_images)), len(data.test))
    forward_pass = _estimate_forward_bytes(summary, runtime, largest_pass)
    learning = _estimate_learning_bytes(settings, data.train, summary, runtime, fixed_views)
    head = _estimate_head_bytes(settings.readout, summary.feature_count(), classes)
    head_training = _estimate_head_training_bytes(settings.readout, summary.feature_count(), classes, readout_rows)
    evaluation = _estimate_evaluation_bytes(summary, data, eval_specs, forward_pass)
    drawing = _estimate_drawing_bytes(summary)

    # The phases come one after another, so only the largest counts. But a snapshot is evaluated during learning.
    learning_phase = learning + evaluation if needs_second_network else learning
    largest_phase = max(zca_fitting, forward_pass + max(learning_phase, head_training, drawing, evaluation + head))

    bytes_by_remedy = {
        f"reduce {summary.size_setting}": weight_copies,
        "reduce --image-size or hebbian.batch_size": learning + forward_pass,
        "reduce --image-size, or set preprocessing=common": zca_matrix + zca_fitting,
        "reduce --image-size, readout.hidden or readout.batch_size": head_training,
        "reduce --image-size, or give an evaluation a smaller grid or fewer images": evaluation,
    }
    # Under input dropout, the readout computes its features again in every epoch, so the views are not stored.
    stored_rows = labelled_images if settings.readout.input_dropout else readout_rows
    row_sizes = _count_stored_values(summary, eval_specs, settings.network.mirror)
    itemsize = DTYPES[runtime.precision].itemsize
    store_bytes = [rows * row_size * itemsize for row_size in row_sizes for rows in (stored_rows, len(data.test))]
    return ResourceEstimate(
        memory_bytes=int(weight_copies + zca_matrix + largest_phase + images_on_device + _OVERHEAD_BYTES),
        remedy=max(bytes_by_remedy, key=lambda remedy: bytes_by_remedy[remedy]),
        store_bytes=store_bytes,
        model_bytes=weights + head + zca_matrix,
        image_bytes=data.train.nbytes + data.test.nbytes,
    )


def _needs_second_network(settings: Settings, eval_specs: Sequence[EvalSpec]) -> bool:
    """Return whether the trial also holds a blind control's twin, a snapshot, or another condition's network."""
    if settings.control == "blind" or settings.by_class:
        return True
    return any(spec.at is not None or spec.to for spec in eval_specs)


def _estimate_zca_bytes(settings: Settings, train: Split) -> tuple[int, int]:
    """Return the size of the ZCA matrix, and the memory that fitting it takes."""
    if settings.preprocessing != "zca":
        return 0, 0
    check_zca_size(train.values_per_image)
    subset = "labelled" if settings.learning_images == "labelled" else "all"
    rank = min(train.values_per_image, len(train.find_rows(subset)))
    matrix = _FLOAT32_BYTES * train.values_per_image**2
    fitting = 16 * rank * train.values_per_image + 40 * rank**2
    return matrix, fitting


def _estimate_image_bytes_on_device(data: Dataset, device: str) -> int:
    """Return the size of the images that stay on an accelerator. Learning and the readout each hold a training set."""
    if device == "cpu":
        return 0
    return 2 * min(data.train.nbytes, MAX_RESIDENT_BYTES) + min(data.test.nbytes, MAX_RESIDENT_BYTES)


def _estimate_forward_bytes(summary: ModelSummary, runtime: Runtime, images: int) -> int:
    chunk_size = max(summary.cpu_chunk_size, summary.chunk_size(torch.device(runtime.device), runtime.memory_budget))
    return min(chunk_size, images) * summary.bytes_per_image


def _estimate_learning_bytes(
    settings: Settings, train: Split, summary: ModelSummary, runtime: Runtime, fixed_views: int
) -> int:
    cost = runtime.estimate_cost(settings, train.shape, summary, images=len(train) * fixed_views)
    networks = 2 if settings.control == "blind" else 1
    return networks * _FLOAT32_BYTES * cost.step_values


def _estimate_head_bytes(readout: ReadoutSettings, features: int, classes: int) -> int:
    if readout.hidden:
        return _FLOAT32_BYTES * (features * readout.hidden + readout.hidden * classes)
    return _FLOAT32_BYTES * features * classes


def _estimate_head_training_bytes(readout: ReadoutSettings, features: int, classes: int, rows: int) -> int:
    """Return the memory that training the condition's readout takes, with `rows` rows of features in an epoch."""
    parameters_and_optimizer = 7 * _estimate_head_bytes(readout, features, classes)
    batches = _FLOAT32_BYTES * features * (4 * min(readout.batch_size, rows) + 256)
    targets_and_scores = 16 * rows * (classes + 4)
    return parameters_and_optimizer + batches + targets_and_scores


def _estimate_drawing_bytes(summary: ModelSummary) -> int:
    """Return the memory for the pictures of a layer's units: six values for each response to each of 25 images."""
    return _FLOAT32_BYTES * 25 * 6 * sum(summary.response_counts)


def _estimate_evaluation_bytes(
    summary: ModelSummary, data: Dataset, eval_specs: Sequence[EvalSpec], forward_pass: int
) -> int:
    """Return the memory of the verdict's ridge readout or of the most demanding evaluation, whichever is larger."""
    ridge = estimate_ridge_bytes(
        labelled_images=len(data.train.find_rows("labelled")),
        test_images=len(data.test),
        features=max(summary.feature_count(pooled_layer) for pooled_layer in _list_readout_layers(summary, eval_specs)),
        classes=len(data.classes),
        max_steps=_MAX_RIDGE_STEPS if summary.pair_map is None else _MAX_PAIR_RIDGE_STEPS,
    )
    largest = max(ridge, _estimate_measure_bytes(summary, len(data.test), eval_specs))
    if any(spec.readout == FINETUNE for spec in eval_specs):
        # The copy's weights have a gradient and Adam's two moments. The factor 2 allows for a mirror image.
        weights = 5 * _FLOAT32_BYTES * (sum(summary.matrix_sizes) + summary.feature_count() * len(data.classes))
        largest = max(largest, weights + 2 * FINETUNE_BATCH_SIZE * summary.depth * summary.bytes_per_image)
    if any(spec.attack for spec in eval_specs):
        largest += summary.depth * forward_pass  # A backward pass keeps the values of every layer.
    return largest


def _list_readout_layers(summary: ModelSummary, eval_specs: Sequence[EvalSpec]) -> list[PooledLayer | None]:
    """Return the distinct pooled layers that readouts are fitted on, with the default features first."""
    specs = [spec for spec in eval_specs if spec.measure == ACCURACY and spec.readout != FINETUNE]
    pooled_layers = [summary.pooled_layer(spec.layer, spec.grid) for spec in specs]
    return list(dict.fromkeys([None, *pooled_layers]))


def estimate_ridge_bytes(
    labelled_images: int, test_images: int, features: int, classes: int, max_steps: int = _MAX_RIDGE_STEPS
) -> int:
    """Return an upper bound on the memory that the ridge readout takes, besides the stored features."""
    directions = 0
    block_size = _RIDGE_BLOCK_SIZE
    if labelled_images > _RIDGE_BLOCK_SIZE:
        directions = min(features, labelled_images, max_steps * max(16, classes))
        if classes <= _MAX_FEW_CLASSES:
            block_size = limit_batch_size(block_size, features)
    basis = 2 * directions * features
    eigendecomposition = 8 * directions**2
    feature_blocks = 2 * min(block_size, max(labelled_images, test_images)) * features
    # The solution, one step's directions and their copies, and each class's float64 coefficients and scores.
    per_class_values = 8 * classes * (features + max(directions, _RIDGE_BLOCK_SIZE))
    return _FLOAT32_BYTES * (basis + eigendecomposition + feature_blocks + per_class_values)


def _estimate_measure_bytes(summary: ModelSummary, test_images: int, eval_specs: Sequence[EvalSpec]) -> int:
    """Return the memory of the measures of layers. Those with the same number of images share their features."""
    specs_by_image_count: dict[int | None, list[EvalSpec]] = {}
    for spec in eval_specs:
        if spec.measure != ACCURACY:
            specs_by_image_count.setdefault(spec.images, []).append(spec)

    largest = 0
    for image_count, specs in specs_by_image_count.items():
        images = min(image_count or test_images, test_images)
        pooled_layers = {summary.pooled_layer(spec.layer, spec.grid) for spec in specs}
        feature_counts = [summary.feature_count(pooled_layer) for pooled_layer in pooled_layers]
        copies = 1
        if any(spec.to for spec in specs):
            copies += 1  # The features of the condition that it is compared with.
        if any(spec.code or spec.measure == "tsne" for spec in specs):
            copies += 1  # A user's measure and t-SNE work on a copy.
        features = _FLOAT32_BYTES * copies * images * sum(feature_counts)
        gram_matrices = 3 * 8 * min(images, max(feature_counts)) ** 2  # Three of them, in float64.
        largest = max(largest, features + gram_matrices)
    return largest


def _count_stored_values(summary: ModelSummary, eval_specs: Sequence[EvalSpec], mirror: bool) -> list[int]:
    """Return the least number of values per image that must be stored for each pooled layer, the default first."""
    counts = [summary.feature_count(pooled_layer) for pooled_layer in _list_readout_layers(summary, eval_specs)]
    if summary.pair_map is not None:
        counts[0] = min(counts[0], summary.compact_feature_count(mirror))
    return counts


# Dividing the free memory.


def measure_free_memory(device: torch.device, workers: int = 1) -> float:
    """Return each worker's share of the device's free memory."""
    if device.type in ("cpu", "mps"):  # A Mac's GPU shares the host's memory.
        return free_memory() / workers
    device_module = torch.get_device_module(device)
    device_module.empty_cache()
    free_bytes, _ = device_module.mem_get_info(device)
    workers_per_device = math.ceil(workers / torch.accelerator.device_count())
    return float(free_bytes / workers_per_device)


def choose_memory_budget(free_bytes: float) -> int:
    """Return the memory for one forward pass on an accelerator: at most a sixth of what is free.

    It is a power of two, so that it seldom changes with the free memory.
    """
    limit = max(1, int(free_bytes / 6))
    return 2 ** (limit.bit_length() - 1)


def choose_feature_limit(requested_gib: float | None, device: torch.device) -> float:
    """Return the most bytes of features to keep in memory. By default, a GPU may fill the memory that is its own."""
    if requested_gib is not None:
        return requested_gib * GIB
    return HOST_FEATURE_BYTES if device.type in ("cpu", "mps") else math.inf


def choose_feature_budget(estimate: ResourceEstimate, max_feature_bytes: float, free_bytes: float) -> float:
    """Return the memory for stored features: up to `max_feature_bytes`, but never what the trial needs for its work."""
    return max(0.0, min(max_feature_bytes, 0.9 * free_bytes - estimate.memory_bytes))


# Checking.


def check_memory(name: str, estimate: ResourceEstimate, free_bytes: float, workers: int = 1) -> None:
    """Raise HpcaError unless this many trials fit in memory at the same time. The message calls them `name`."""
    needed_bytes = estimate.memory_bytes * workers
    if needed_bytes <= free_bytes:
        return
    remedy = "use fewer --jobs" if estimate.memory_bytes <= free_bytes else estimate.remedy
    raise HpcaError(
        f"{name} needs about {needed_bytes / GIB:.1f} GiB of memory, but {free_bytes / GIB:.1f} GiB is free; {remedy}"
    )


def check_resources(
    estimates: dict[str, ResourceEstimate],
    kept_models: dict[str, int],
    max_feature_bytes: float,
    workers: int,
    folder: Path,
    check_host_memory: bool,
) -> None:
    """Raise HpcaError if a condition's trials do not fit in memory, or on the disk of the run folder.

    Args:
        estimates: The estimate of each condition.
        kept_models: The number of models that are saved for each condition.
        max_feature_bytes: The features that a trial may keep in memory.
        workers: The number of trials that run at the same time.
        folder: The run folder, which need not exist yet.
        check_host_memory: False if the trials run on a cluster's nodes or an accelerator, which check for themselves.
    """
    free_bytes = free_memory() if check_host_memory else math.inf
    existing_folder = next(path for path in (folder, *folder.parents) if path.exists())
    free_disk_bytes = shutil.disk_usage(existing_folder).free
    model_bytes = sum(estimates[name].model_bytes * count for name, count in kept_models.items())

    for name, estimate in estimates.items():
        check_memory(name, estimate, free_bytes, workers)
        feature_budget = choose_feature_budget(estimate, max_feature_bytes, free_bytes / workers)
        spilled_bytes = _count_spilled_bytes(estimate.store_bytes, feature_budget)
        checkpoint_bytes = 3 * estimate.model_bytes  # A checkpoint also holds Adam's two moments.
        disk_bytes = model_bytes + workers * (spilled_bytes + checkpoint_bytes)
        if disk_bytes > free_disk_bytes:
            raise HpcaError(
                f"{name} needs about {disk_bytes / GIB:.1f} GiB of disk space for features, checkpoints and models, "
                f"but {folder} has {free_disk_bytes / GIB:.1f} GiB free; "
                "put --out on a larger disk, or reduce --image-size or data.train_images"
            )


def _count_spilled_bytes(store_bytes: list[int], budget: float) -> int:
    """Return the total size of the stores that go to disk. Each store stays in memory if it still fits as a whole."""
    spilled_bytes = 0
    for size in store_bytes:
        if size <= budget:
            budget -= size
        else:
            spilled_bytes += size
    return spilled_bytes
