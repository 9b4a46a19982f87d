"""A data set in memory, and the part of it that a condition uses."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hpca_mode.data.pixels import resize
from hpca_mode.errors import HpcaError
from hpca_mode.settings import Data, fingerprint

UNLABELLED = -1
#: Of data that comes without a test split.
TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Split:
    images: np.ndarray  # N×C×H×W; uint8, or float32 on 0–1
    labels: np.ndarray  # int64

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Split":
        return self if len(rows) == len(self) else Split(self.images[rows], self.labels[rows])

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.images.shape[1], self.images.shape[2], self.images.shape[3]

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(np.ascontiguousarray(self.images).data)
        content.update(self.labels.tobytes())
        return fingerprint(content.hexdigest(), self.images.shape)

    def rows(self, which: str) -> np.ndarray:
        """Of `all`, the `labelled` or the `unlabelled` images."""
        labelled = self.labels != UNLABELLED
        rows = np.flatnonzero({"all": labelled | True, "labelled": labelled, "unlabelled": ~labelled}[which])
        if not len(rows):
            raise HpcaError(
                f"the data has no {which} images" + "; use --set hebbian.images=all" * (which == "unlabelled")
            )
        return rows

    def labelled(self) -> "Split":
        return self[self.rows("labelled")]

    def hold_out(self, share: float) -> tuple["Split", "Split"]:
        """A fixed, stratified split. Every class keeps a training image, and unlabelled images all stay."""
        held = np.zeros(len(self), bool)
        for rows in self._shuffled_classes(with_unlabelled=False):
            held[rows[: min(len(rows) - 1, max(1, round(share * len(rows))))]] = True
        if not held.any():
            raise HpcaError("too few images to hold any out for scoring: no class has two")
        return self[np.flatnonzero(~held)], self[np.flatnonzero(held)]

    def sample(self, count: int | None) -> "Split":
        """A fixed, stratified sample of at most `count` labelled images, and as many unlabelled ones."""
        if count is None or count >= len(self):
            return self
        classes = self._shuffled_classes(with_unlabelled=True)
        rows = np.concatenate(classes)
        rows = rows[
            np.concatenate([np.arange(len(members)) / len(members) for members in classes]).argsort(kind="stable")
        ]
        labelled = self.labels[rows] != UNLABELLED
        return self[np.sort(np.concatenate([rows[labelled][:count], rows[~labelled][:count]]))]

    def _shuffled_classes(self, with_unlabelled: bool) -> list[np.ndarray]:
        order = np.random.RandomState(0).permutation(len(self))  # RandomState's stream is frozen across versions.
        labels = [label for label in np.unique(self.labels) if with_unlabelled or label != UNLABELLED]
        return [order[self.labels[order] == label] for label in labels]


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    train: Split
    test: Split
    validation: Split | None = None
    #: Whose architectures and schedules apply: cifar10, mnist or stl10.
    protocol: str = "cifar10"
    notes: tuple[str, ...] = ()
    #: File → why it was not read.
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        splits = self.train, self.test, self.validation
        return fingerprint([split.digest for split in splits if split is not None], self.classes)

    def select(self, settings: Data) -> "Dataset":
        """What a condition trains on and, as `test`, what it is scored on."""
        train, scored = self.train, self.test
        if settings.split == "validation":
            train, scored = (train, self.validation) if self.validation else train.hold_out(settings.validation_share)
        kept = train.sample(settings.train_images), scored.sample(settings.test_images)
        cut = len(kept[0]) < len(train) or len(kept[1]) < len(scored)
        if (side := settings.image_size) and train.shape[1:] != (side, side):
            kept = (
                Split(resize(kept[0].images, side, side), kept[0].labels),
                Split(resize(kept[1].images, side, side), kept[1].labels),
            )
        name = self.name + "-subset" * (cut and not self.name.endswith("-subset"))
        return replace(self, name=name, train=kept[0], test=kept[1], validation=None)


def assemble(
    name: str,
    classes: tuple[str, ...],
    splits: dict[str, Split],
    notes: tuple[str, ...] = (),
    left_out: dict[str, str] | None = None,
) -> Dataset:
    """From `train` and whichever of `test` and `validation` the user has."""
    train, test, validation = splits["train"], splits.get("test"), splits.get("validation")
    known = set(train.labels.tolist()) - {UNLABELLED}
    if len(known) < 2:
        raise HpcaError(
            f"{name}: a readout needs labelled training images of two classes or more, and there are {len(known)}"
        )
    for role, split in (("test", test), ("validation", validation)):
        if split is None:
            continue
        if split.shape != train.shape:
            raise HpcaError(f"{name}: {role} images are {split.shape} and training images {train.shape} (C, H, W)")
        if (split.labels == UNLABELLED).any():
            raise HpcaError(f"{name}: {role} images must all have labels")
        if extra := sorted(set(split.labels.tolist()) - known):
            raise HpcaError(f"{name}: the {role} class {classes[extra[0]]!r} has no training images")
    if test is None and validation is not None:
        test, validation, notes = (
            validation,
            None,
            (*notes, "there is no test split, so the validation split serves as one"),
        )
    elif test is None:
        train, test = train.hold_out(TEST_SHARE)
        notes = (
            *notes,
            f"there is no test split, so a seeded, stratified {TEST_SHARE:.0%} of the images is held out as one",
        )
    return Dataset(name, classes, train, test, validation, notes=notes, left_out=left_out or {})
