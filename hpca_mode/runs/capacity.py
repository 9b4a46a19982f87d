"""What a trial will need, so that work that cannot fit is refused before it starts."""

import shutil
from math import prod
from pathlib import Path
from typing import NamedTuple

import psutil

from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError
from hpca_mode.networks import geometry
from hpca_mode.preprocessing import check_zca_size
from hpca_mode.settings import Settings, at_layer
from hpca_mode.training.inputs import VIEWS

GIB = 2**30


class Needs(NamedTuple):
    #: Bytes of working memory at the peak, beside the data and the stored features.
    memory: int
    #: What would reduce it most.
    remedy: str
    #: Bytes of each feature store, in the order in which they are made.
    stores: list[int]
    #: Bytes of a saved model.
    model: int


def _learning(settings: Settings, shape: geometry.Shape, images: int) -> int:
    """Values held during a Hebbian step."""
    batch = min(settings.hebbian.batch_size, images)
    if settings.benchmark == "local":
        return 6 * batch * prod(shape) + 4 * 256 * settings.local.units
    values = 0
    for layer, (channels, height, width) in enumerate(geometry.layer_shapes(settings, shape)[:-1]):
        patch, outputs = (
            channels * at_layer(settings.network.kernel, layer) ** 2,
            settings.network.channels[layer],
        )
        if settings.hebbian.schedule == "patches":
            positions = min(images, settings.patches.images) * height * width
            held = 3 * positions * channels + min(positions, settings.patches.count) * patch + 6 * patch**2
            values = max(values, held + 4 * settings.hebbian.batch_size * (patch + outputs))
        else:
            values = max(values, batch * height * width * (3 * patch + 8 * outputs))
    return values


def estimate(settings: Settings, data: Dataset, precision: str) -> Needs:
    """`data` is the condition's selection. Raises if the network or the preprocessing cannot take its images."""
    shape, readout = data.train.shape, settings.readout
    geometry.check_shape(settings, shape)
    data.train.rows(settings.hebbian.images)
    labelled, pixels = len(data.train.rows("labelled")), prod(shape)
    width, weights = geometry.feature_count(settings, shape), sum(geometry.weight_counts(settings, shape))
    head = width * (readout.hidden or len(data.classes)) + readout.hidden * len(data.classes)
    fitted = fitting = 0
    if settings.preprocessing == "zca":
        check_zca_size(pixels)
        rank = min(pixels, labelled if settings.hebbian.images == "labelled" else len(data.train))
        fitted, fitting = pixels**2, 16 * rank * pixels + 16 * rank**2
    views = VIEWS.get(settings.augmentation, 0) * (not readout.input_dropout)
    learning = 4 * _learning(settings, shape, len(data.train))
    reading = 16 * head + 4 * width * (3 * min(readout.batch_size, 4 * labelled) + min(256, len(data.test)))
    # The stages come one after another. An update holds four copies of the weights; Winograd's kernels are six.
    stage = max(fitting, learning + 16 * weights, reading + (8 if settings.benchmark == "local" else 24) * weights)
    remedies = {
        f"reduce {'local.units' if settings.benchmark == 'local' else 'network.channels'}": 28 * weights,
        "reduce --image-size or hebbian.batch_size": learning,
        "reduce --image-size, or set preprocessing=common": 4 * fitted + fitting,
        "reduce --image-size, readout.hidden or readout.batch_size": reading,
    }
    return Needs(
        4 * (weights + fitted) + stage + GIB // 4,
        max(remedies, key=lambda remedy: remedies[remedy]),
        [rows * width * (4 if precision == "float32" else 2) for rows in (labelled * views, len(data.test))],
        4 * (weights + head + fitted),
    )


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
    memory = psutil.virtual_memory().available if local else float("inf")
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
