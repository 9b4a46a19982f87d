"""The functions that our patch files make the upstreams call.

A checkout keeps the patch files that were applied to it. So this module's path, and the names and arguments of
`convolution_update`, `describe_data` and `loaders`, must not change. Neither may the keys that `describe_data` stores.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.settings import DataSettings, Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.preprocessing import fit_or_reuse_preprocessing
from hpca_mode.data.sources import load_dataset
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.plugins.registry import Registry
from hpca_mode.rules.hpca import hpca_update
from hpca_mode.rules.step import peak_magnitude

_PREPROCESSING_NAMES = ("none", "common", "zca")
#: The number of training images in each of SoftHebb's data sets. A preset that asks for fewer means a subset.
_TRAINING_SET_SIZES = {
    "MNIST": 60_000,
    "FashionMNIST": 60_000,
    "CIFAR10": 50_000,
    "CIFAR100": 50_000,
    "STL10": 5000,
    "ImageNet": 1_281_167,
}


def convolution_update(
    layer: Any, images: Tensor, activity: Tensor, weight: Tensor, padding: int | tuple[int, int] = 0
) -> Tensor:
    """Return the HPCA update of a convolution, O×C×k×k, divided by its largest magnitude.

    Args:
        layer: The upstream's layer. Its `kernel_size`, `dilation` and `stride` are read.
        images: The layer's input, B×C×H×W.
        activity: Its activity, B×O×H′×W′.
        weight: Its weights, O×C×k×k.
        padding: The zero padding that `images` still needs.
    """
    patches = nn.functional.unfold(images, layer.kernel_size, layer.dilation, padding, layer.stride)
    with torch.no_grad():
        patch_rows = patches.mT.flatten(0, 1)
        activity_rows = activity.flatten(2).mT.flatten(0, 1)
        update = hpca_update(patch_rows, activity_rows, weight.flatten(1))
        return (update / peak_magnitude(update)).view(weight.shape)


def describe_data(config: dict[str, Any], source: str | None, preprocessing: str | None) -> None:
    """Change one of SoftHebb's data configurations, in place, so that it describes the data that we load.

    It gets the sizes of our data, and the entry `hpca`, which holds keyword arguments for `loaders`. Nothing is changed
    if neither a source nor a preprocessing is given.

    Args:
        config: The upstream's configuration of a data set.
        source: The name or path of the data. By default it is the data set that the configuration names.
        preprocessing: `none`, `common` or `zca`.
    """
    if not source and not preprocessing:
        return
    source = source or config["name"].lower()
    count = _subset_size(config)
    classes = None if isinstance(config["training_class"], str) else config["training_class"]
    data = _load_subset(source, config["validation"], count, classes)
    channels, height, width = data.train.shape
    config.update(channels=channels, height=height, width=width)
    config.update(out_channels=len(data.classes), training_sample=len(data.train))
    config["hpca"] = {
        "source": source,
        "preprocessing": preprocessing or "none",
        "augmentation": _augmentation_name(config),
        "noise_sd": config["noise_std"] or None,
        "images": "unlabelled" if config.get("split") == "unlabeled" else "labelled",
        "validation": config["validation"],
        "count": count,
        "classes": classes,
    }


def _subset_size(config: dict[str, Any]) -> int | None:
    """Return the number of training images that SoftHebb's configuration asks for, or None if it asks for all."""
    requested = config["training_sample"]
    if config["validation"]:
        requested += config.get("val_sample", 0)
    is_subset = requested < _TRAINING_SET_SIZES.get(config["name"], 0)
    return config["training_sample"] if is_subset else None


def _augmentation_name(config: dict[str, Any]) -> str:
    """Return our name for the augmentation that SoftHebb applies under this configuration."""
    if not config["augmentation"]:
        return "none"
    if config["name"] != "MNIST":
        return "crop-flip"
    return "noise" if config["noise_std"] else "none"


def loaders(
    source: str,
    preprocessing: str,
    batch_size: int,
    augmentation: str = "none",
    images: str = "labelled",
    validation: bool = False,
    seed: int | None = None,
    noise_sd: float | None = None,
    count: int | None = None,
    classes: list[int] | None = None,
) -> tuple[DataLoader[Any], DataLoader[Any]]:
    """Return a training and a test loader, which give batches of N×C×H×W images and their labels.

    Args:
        source: The name or path of the data.
        preprocessing: `none`, `common` or `zca`. It is fitted on the training images.
        batch_size: The number of images in a batch.
        augmentation: The setting `augmentation`, for the training images.
        images: Which training images to use: `labelled` or `unlabelled`.
        validation: Whether the second loader gives the validation split in place of the test split.
        seed: The seed of the shuffling. By default it comes from torch's global generator.
        noise_sd: The standard deviation of the augmentation `noise`.
        count: The number of training images to sample. By default all are used.
        classes: The classes to train on. By default all are used.
    """
    if preprocessing not in _PREPROCESSING_NAMES:
        raise HpcaError(describe_unknown_name("preprocessing", preprocessing, _PREPROCESSING_NAMES))
    data = _load_subset(source, validation, count, classes)
    settings = _make_settings(preprocessing, augmentation, noise_sd)
    fitted_preprocessing = fit_or_reuse_preprocessing(
        settings.preprocessing,
        data.train,
        zca_epsilon=settings.zca_epsilon,
        zca_images=settings.zca_images,
        zca_floor=settings.zca_floor,
        labelled_only=settings.learning_images == "labelled",
    )
    make_image_loader = partial(
        ImageLoader,
        preprocessing=fitted_preprocessing,
        augmentation=settings.augmentation,
        noise_sd=settings.noise_sd,
        stratified=settings.stratified,
        seed=0,
        device=torch.device("cpu"),
    )
    train_images = make_image_loader(data.train, subset=images, augment=True)
    test_images = make_image_loader(data.test, subset="labelled", augment=False)
    train_split = "unlabeled" if images == "unlabelled" else "train"
    return (
        _as_data_loader(train_images, batch_size, shuffle=True, seed=seed, split_name=train_split),
        _as_data_loader(test_images, batch_size, shuffle=False, seed=seed, split_name="train"),
    )


def _make_settings(preprocessing: str, augmentation: str, noise_sd: float | None) -> Settings:
    """Check these values, and return them with the default benchmark's values for all other settings."""
    values: dict[str, Any] = {"preprocessing": preprocessing, "augmentation": augmentation}
    if noise_sd is not None:
        values["noise_sd"] = noise_sd
    return resolve_settings([parse_changes(values, "loaders")], Registry()).settings


def _load_subset(source: str, validation: bool, count: int | None, classes: list[int] | None) -> Dataset:
    """Load the data, and keep a sample of `count` training images from the given classes."""
    data = load_dataset(source).select(DataSettings(split="validation" if validation else "test"))
    train = data.train
    if classes is not None:
        missing_classes = set(classes) - set(train.labels.tolist())
        if missing_classes:
            raise HpcaError(f"the preset trains on class {min(missing_classes)}, and {data.name} has no images of it")
        train = train[np.flatnonzero(np.isin(train.labels, classes))]
    return replace(data, train=train.sample(count))


def _as_data_loader(
    images: ImageLoader, batch_size: int, *, shuffle: bool, seed: int | None, split_name: str
) -> DataLoader[Any]:
    """Return a DataLoader over the images' indices, whose `collate_fn` loads a whole batch at once."""

    def load_batch(rows: list[tuple[Tensor]]) -> tuple[Tensor, Tensor]:
        indices = torch.stack([index for (index,) in rows])
        return images.load(indices), images.labels[indices]

    dataset = TensorDataset(torch.arange(images.num_images))
    vars(dataset)["split"] = split_name  # SoftHebb reads this attribute to see whether there are labels.
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    return DataLoader(dataset, batch_size, shuffle=shuffle, collate_fn=load_batch, generator=generator)
