"""`Dataset`: the classes and splits of a data set, and the part of them that a condition uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hpca_mode.config.settings import DataSettings
from hpca_mode.data.holdout import choose_validation_split, hold_out_test_split
from hpca_mode.data.scale import PixelScale
from hpca_mode.data.split import UNLABELLED, Split
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import fingerprint


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set of images. Unlike a torch `Dataset`, it holds all the splits."""

    name: str
    #: The class names. A label is an index into them.
    classes: tuple[str, ...]
    train: Split
    test: Split
    validation: Split | None = None
    #: The data set whose published architectures and schedules apply: cifar10, mnist or stl10.
    protocol: str = "cifar10"
    #: What the user should know about how the data was read.
    notes: tuple[str, ...] = ()
    #: The reason for each file that was not read, by its name.
    left_out: dict[str, str] = field(default_factory=dict)
    scale: PixelScale = field(default_factory=PixelScale)

    @property
    def digest(self) -> str:
        """A fingerprint of the images, labels and class names. Run folders store it."""
        splits = (self.train, self.test, self.validation)
        return fingerprint([split.digest for split in splits if split is not None], self.classes)

    @property
    def majority_rate(self) -> float:
        """The test accuracy, in percent, of always predicting the most common class."""
        return 100 * int(np.bincount(self.test.labels).max()) / len(self.test)

    @cached_property
    def num_duplicates(self) -> int:
        """The number of test images that are identical to a training image."""
        return int(np.isin(self.test.hashes, self.train.hashes).sum())

    def select(self, settings: DataSettings) -> "Dataset":
        """Return the data that a condition with these settings uses.

        The result's `test` split holds the images that are scored, even if the settings ask for validation images.
        """
        train = self.train
        scored = self.test
        notes = self.notes
        if settings.order == "content":
            train = train.sorted_by_content()
            scored = scored.sorted_by_content()
        if settings.split == "validation":
            train, scored, validation_notes = choose_validation_split(
                train, self.test, self.validation, settings.validation_share, self.name
            )
            notes = (*notes, *validation_notes)

        full_size = len(train) + len(scored)
        train = train.sample(settings.train_images)
        scored = scored.sample(settings.test_images)
        is_subset = len(train) + len(scored) < full_size
        name = f"{self.name.removesuffix('-subset')}-subset" if is_subset else self.name

        if settings.image_size:
            shape = (train.shape[0], settings.image_size, settings.image_size)
            train = train.with_shape(shape)
            scored = scored.with_shape(shape)
        return replace(self, name=name, train=train, test=scored, validation=None, notes=notes)


def assemble_dataset(
    name: str,
    classes: tuple[str, ...],
    splits: dict[str, Split],
    notes: Sequence[str] = (),
    left_out: dict[str, str] | None = None,
    scale: PixelScale | None = None,
) -> Dataset:
    """Check the user's splits, and build a data set from them.

    `splits` has the key "train", and may have "test" and "validation". Without a test split, the validation split
    serves as one. With neither, one is held out of the training images.

    Raises:
        HpcaError: If training has fewer than two classes, or another split has a different shape or an extra class.
    """
    _check_splits(name, classes, splits)
    train = splits["train"]
    test = splits.get("test")
    validation = splits.get("validation")
    notes = list(notes)
    if train.stored.dtype == np.uint8 and all(chunk.max() <= 1 for chunk in train.chunks()):
        notes.append(
            "no pixel is above 1 out of 255, so the images are almost black; use --pixel-range 0:1 if 1 means white"
        )

    if test is None and validation is not None:
        test = validation
        validation = None
        notes.append("there is no test split, so the validation split serves as one")
    elif test is None:
        train, test, holdout_notes = hold_out_test_split(train)
        notes += holdout_notes
    return Dataset(
        name, classes, train, test, validation, notes=tuple(notes), left_out=left_out or {}, scale=scale or PixelScale()
    )


def _check_splits(name: str, classes: tuple[str, ...], splits: dict[str, Split]) -> None:
    train = splits["train"]
    train_labels = set(np.unique(train.labels).tolist()) - {UNLABELLED}
    if len(train_labels) < 2:
        hint = ""
        if (train.labels == UNLABELLED).any():
            hint = " (a missing label or −1 marks an unlabelled image; if −1 is a class, number the classes from 0)"
        raise HpcaError(
            f"{name}: a readout needs labelled training images of at least two classes, but the data has "
            f"{len(train_labels)}{hint}"
        )
    for role in ("test", "validation"):
        if role not in splits:
            continue
        split = splits[role]
        if split.shape != train.shape:
            raise HpcaError(
                f"{name}: the {role} images are {split.shape}, but the training images are {train.shape} (C, H, W)"
            )
        unseen_labels = set(split.labels.tolist()) - train_labels
        if unseen_labels:
            raise HpcaError(f"{name}: the {role} class {classes[min(unseen_labels)]!r} has no training images")
