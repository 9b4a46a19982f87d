"""What the patched upstreams call. Checkouts keep their applied patches, so their calls must go on working."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from hpca_mode.config.changes import changes
from hpca_mode.config.settings import DataSettings
from hpca_mode.config.tree import resolve
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.data.inputs import Inputs
from hpca_mode.data.preprocessing import fit_preprocessing
from hpca_mode.data.sources import load
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.rules.hpca import hpca_update
from hpca_mode.rules.step import peak

PREPROCESSING = ("none", "common", "zca")
#: Training images of SoftHebb's data sets. A preset that asks for fewer means a subset.
_WHOLE = {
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
    """S(G) of `hpca_update`, for B×C×H×W inputs, B×O×H′×W′ activity and O×C×k×k weights."""
    patches = nn.functional.unfold(images, layer.kernel_size, layer.dilation, padding, layer.stride)
    with torch.no_grad():
        update = hpca_update(patches.mT.flatten(0, 1), activity.flatten(2).mT.flatten(0, 1), weight.flatten(1))
        return (update / peak(update)).view(weight.shape)


def _data(source: str, validation: bool, count: int | None = None, classes: list[int] | None = None) -> Dataset:
    data = load(source).select(DataSettings(split="validation" if validation else "test"))
    train = data.train
    if classes is not None:
        if strays := set(classes) - set(train.labels.tolist()):
            raise HpcaError(f"the preset trains on class {min(strays)}, and {data.name} has no images of it")
        train = train[np.flatnonzero(np.isin(train.labels, classes))]
    return replace(data, train=train.sample(count))


def describe_data(config: dict[str, Any], source: str | None, preprocessing: str | None) -> None:
    """Make a SoftHebb data configuration describe our data. With neither option, it stays as it is."""
    if source or preprocessing:
        source = source or config["name"].lower()
        asked = config["training_sample"] + (config.get("val_sample", 0) if config["validation"] else 0)
        subset = {
            "count": config["training_sample"] if asked < _WHOLE.get(config["name"], 0) else None,
            "classes": None if isinstance(config["training_class"], str) else config["training_class"],
        }
        data = _data(source, config["validation"], **subset)
        config.update(zip(("channels", "height", "width"), data.train.shape, strict=True))
        config.update(out_channels=len(data.classes), training_sample=len(data.train))
        augmentation = "crop-flip" if config["name"] != "MNIST" else "noise" if config["noise_std"] else "none"
        config["hpca"] = {
            "source": source,
            "preprocessing": preprocessing or "none",
            "augmentation": augmentation if config["augmentation"] else "none",
            "noise_sd": config["noise_std"] or None,
            "images": "unlabelled" if config.get("split") == "unlabeled" else "labelled",
            "validation": config["validation"],
            **subset,
        }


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
    """Training and test batches of (images, labels), with the preprocessing fitted on the training images."""
    if preprocessing not in PREPROCESSING:
        raise HpcaError(unknown("preprocessing", preprocessing, PREPROCESSING))
    data = _data(source, validation, count, classes)
    values = {"preprocessing": preprocessing, "augmentation": augmentation, "noise_sd": noise_sd}
    settings = resolve(
        [changes({key: value for key, value in values.items() if value is not None}, "loaders")]
    ).settings
    fitted = fit_preprocessing(settings, data.train)

    def loader(split: Split, which: str, training: bool) -> DataLoader[Any]:
        inputs = Inputs(split, which, fitted, settings, 0, training, torch.device("cpu"))

        def batch(rows: list[tuple[Tensor]]) -> tuple[Tensor, Tensor]:
            items = torch.stack([row[0] for row in rows])
            return inputs.load(items), inputs.labels[items]

        dataset = TensorDataset(torch.arange(inputs.count))
        vars(dataset)["split"] = "unlabeled" if which == "unlabelled" else "train"  # SoftHebb reads it.
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        return DataLoader(dataset, batch_size, shuffle=training, collate_fn=batch, generator=generator)

    return loader(data.train, images, True), loader(data.test, "labelled", False)
