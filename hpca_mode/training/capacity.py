"""What a trial will need, so that work that cannot fit is refused before it starts."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.inputs import RESIDENT, VIEWS
from hpca_mode.data.preprocessing import check_zca_size
from hpca_mode.errors import HpcaError
from hpca_mode.learners.batches import check_order
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.support.memory import GIB, free_memory
from hpca_mode.support.precision import DTYPES
from hpca_mode.training.runtime import Runtime

#: The libraries' own buffers, what the allocator holds back, and the batches of images in transit.
_OVERHEAD = 0.6 * GIB
#: The images that a probe reads at once.
_BLOCK = 1024
#: The steps that ridge is expected to need at most.
_RIDGE_STEPS = 64


class Needs(NamedTuple):
    #: Bytes of working memory at the peak, beside the stored features and, on a CPU, the images.
    memory: int
    #: What would reduce it most.
    remedy: str
    #: Bytes of each feature store, in the order in which they are made.
    stores: list[int]
    #: Bytes of a saved model, and of the images.
    model: int
    images: int


def ridge_bytes(labelled: int, scored: int, width: int, classes: int) -> int:
    """Return a bound on the bytes that ridge holds beside the stored features."""
    directions = 0 if labelled <= _BLOCK else min(width, labelled, _RIDGE_STEPS * max(16, classes))
    basis = 2 * directions * width
    eigendecomposition = 8 * directions**2
    blocks_of_images = 2 * min(_BLOCK, max(labelled, scored)) * width
    # The solution, a step's directions and their copies; and each class's float64 coefficients and scores.
    of_classes = 8 * classes * (width + max(directions, _BLOCK))
    return 4 * (basis + eigendecomposition + blocks_of_images + of_classes)


def _evaluating(outline: ModelSummary, data: Dataset, points: Sequence[EvalSpec]) -> tuple[int, list[int]]:
    """Bytes held by the verdict's ridge or the most demanding evaluation, and the width of each further tap."""
    points = [point for point in points if point.measure == ACCURACY]
    widths = {tap: outline.width(tap) for tap in {None, *(outline.tap(point.layer, point.grid) for point in points)}}
    held = ridge_bytes(len(data.train.rows("labelled")), len(data.test), max(widths.values()), len(data.classes))
    return held, [width for tap, width in widths.items() if tap]


def _measuring(outline: ModelSummary, data: Dataset, points: Sequence[EvalSpec]) -> int:
    """Bytes held by the measures of layers: their tables of features, those compared with, and three Gram matrices."""
    points, most = [point for point in points if point.measure != ACCURACY], 0
    for count in {point.images for point in points}:
        alike, images = (
            [point for point in points if point.images == count],
            min(count or len(data.test), len(data.test)),
        )
        widths = list(map(outline.width, {outline.tap(point.layer, point.grid) for point in alike}))
        copies = 1 + any(point.to for point in alike) + any(point.code or point.measure == "tsne" for point in alike)
        most = max(most, 4 * copies * images * sum(widths) + 24 * min(images, max(widths)) ** 2)
    return most


def _whitening(settings: Settings, data: Dataset) -> tuple[int, int]:
    """Bytes of ZCA's matrix, and of fitting it."""
    if settings.preprocessing != "zca":
        return 0, 0
    pixels = data.train.pixels
    check_zca_size(pixels)
    rank = min(pixels, len(data.train.rows("labelled" if settings.learning_images == "labelled" else "all")))
    return 4 * pixels**2, 16 * rank * pixels + 40 * rank**2


def estimate(settings: Settings, data: Dataset, machine: Runtime, points: Sequence[EvalSpec] = ()) -> Needs:
    """An upper bound. `data` is the condition's selection. Raises if the learner or ZCA cannot take its images."""
    check_order(settings, data.train)
    readout, classes, on_cpu = settings.readout, len(data.classes), machine.device == "cpu"
    outline, views = machine.outline(settings, data.train.shape, classes), VIEWS.get(settings.augmentation, 1)
    learnable, labelled = len(data.train.rows(settings.learning_images)), len(data.train.rows("labelled"))
    width, epoch = outline.width(), labelled * views
    has_twin = settings.control == "blind" or settings.by_class or any(one.at is not None or one.to for one in points)
    twins = 2 if has_twin else 1
    # All of these are bytes. The stages come one after another, so only the largest counts.
    weights, head = 4 * sum(outline.matrices), 4 * (width * (readout.hidden or classes) + readout.hidden * classes)
    matrix, fitting = _whitening(settings, data)
    chunk = max(outline.cpu_chunk, outline.chunk(torch.device(machine.device), machine.room))
    frozen = min(chunk, max(epoch, learnable, len(data.test))) * outline.bytes_an_image
    learning = 4 * machine.effort(settings, data.train.shape, outline, len(data.train) * views).values
    if settings.control == "blind":
        learning *= 2
    evaluating, tapped = _evaluating(outline, data, points)
    evaluating = max(evaluating, _measuring(outline, data, points))
    if any(point.attack for point in points):  # A backward pass keeps every layer's values.
        evaluating += outline.depth * frozen
    reading = 7 * head + 4 * width * (4 * min(readout.batch_size, epoch) + 256) + 16 * epoch * (classes + 4)
    drawing = 4 * 25 * 6 * sum(outline.responses)
    stage = max(fitting, frozen + max(learning + evaluating * (twins - 1), reading, drawing, evaluating + head))
    copies = outline.copies * twins * weights
    resident = 0 if on_cpu else 2 * min(data.train.nbytes, RESIDENT) + min(data.test.nbytes, RESIDENT)
    remedies = {
        f"reduce {outline.size_key}": copies,
        "reduce --image-size or hebbian.batch_size": learning + frozen,
        "reduce --image-size, or set preprocessing=common": matrix + fitting,
        "reduce --image-size, readout.hidden or readout.batch_size": reading,
        "reduce --image-size, or give an evaluation a smaller grid or fewer images": evaluating,
    }
    stored_rows = labelled if readout.input_dropout else epoch
    size = DTYPES[machine.precision].itemsize
    return Needs(
        memory=int(copies + matrix + stage + resident + _OVERHEAD),
        remedy=max(remedies, key=lambda remedy: remedies[remedy]),
        stores=[rows * columns * size for columns in (width, *tapped) for rows in (stored_rows, len(data.test))],
        model=weights + head + matrix,
        images=data.train.nbytes + data.test.nbytes,
    )


def free_on(device: torch.device, workers: int = 1) -> float:
    """Bytes for each of the workers."""
    if device.type in ("cpu", "mps"):  # A Mac's GPU shares the machine's memory.
        return free_memory() / workers
    module = torch.get_device_module(device)
    module.empty_cache()
    return float(module.mem_get_info(device)[0] / -(-workers // torch.accelerator.device_count()))


def room_in(free: float) -> int:
    """Bytes for a frozen pass on an accelerator: a power of two, so that it seldom changes with what is free."""
    return 2 ** (max(1, int(free / 6)).bit_length() - 1)


def feature_budget(needs: Needs, wanted: float, free: float) -> float:
    """Features stay in memory up to the wanted size, and never crowd out the work itself."""
    return max(0.0, min(wanted, 0.9 * free - needs.memory))


def check_memory(name: str, needs: Needs, free: float, jobs: int = 1) -> None:
    if needs.memory * jobs > free:
        remedy = "use fewer --jobs" if needs.memory <= free else needs.remedy
        raise HpcaError(
            f"{name} needs about {needs.memory * jobs / GIB:.1f} GiB of memory, and {free / GIB:.1f} GiB is free; "
            f"{remedy}"
        )


def check_capacity(
    needs: dict[str, Needs], models: dict[str, int], wanted: float, jobs: int, folder: Path, local: bool
) -> None:
    """`models` counts the models kept for each condition. A cluster's nodes (not `local`) check their own memory."""
    memory = free_memory() if local else float("inf")
    disk = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    kept = sum(needs[name].model * count for name, count in models.items())
    for name, need in needs.items():
        check_memory(name, need, memory, jobs)
        budget, spilled = feature_budget(need, wanted, memory / jobs), 0
        for store in need.stores:
            budget, spilled = (budget - store, spilled) if store <= budget else (budget, spilled + store)
        total = kept + jobs * (spilled + 3 * need.model)  # Checkpoints hold Adam's moments too.
        if total > disk:
            raise HpcaError(
                f"{name} needs about {total / GIB:.1f} GiB of disk for features, checkpoints and models, "
                f"and {folder} has {disk / GIB:.1f} GiB free; "
                "give --out a larger disk, or reduce --image-size or data.train_images"
            )
