"""A data set, and the part of it that a condition uses."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from hpca_mode.config.settings import DataSettings
from hpca_mode.data.pixels import resize, with_channels
from hpca_mode.data.scale import Scale
from hpca_mode.data.store import allocate, spans
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import fingerprint

UNLABELLED = -1
#: Of data that comes without a test split.
TEST_SHARE = 0.2


def _find_groups(splits: list["Split"], by_subject: bool = True) -> list[np.ndarray]:
    """It needs SciPy, which a plan or a mistyped command should not wait for."""
    from hpca_mode.data.duplicates import find_groups

    return find_groups(splits, by_subject)


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of an array that may be mapped from a file. Choosing rows copies no image."""

    stored: np.ndarray  # N×C×H×W; uint8, or float32 on 0–1
    labels: np.ndarray  # int64
    index: np.ndarray | None = None
    #: The user's groups, as numbers that hold across the splits; −1 for an image that has none.
    subjects: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Split":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        subjects = None if self.subjects is None else self.subjects[rows]
        return Split(self.stored, self.labels[rows], rows if self.index is None else self.index[rows], subjects)

    @property
    def places(self) -> np.ndarray:
        """Of its images in `stored`."""
        return np.arange(len(self)) if self.index is None else self.index

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.stored.shape[1], self.stored.shape[2], self.stored.shape[3]

    @property
    def pixels(self) -> int:
        return prod(self.stored.shape[1:])

    @property
    def nbytes(self) -> int:
        return len(self) * self.pixels * self.stored.itemsize

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of these images, in memory."""
        return np.ascontiguousarray(np.asarray(self.stored)[rows if self.index is None else self.index[rows]])

    @property
    def images(self) -> np.ndarray:
        return self.take(np.arange(len(self)))

    def chunks(self) -> Iterator[np.ndarray]:
        return (self.take(np.arange(span.start, span.stop)) for span in spans(len(self), self.pixels))

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256()
        for chunk in self.chunks():
            content.update(chunk.data)
        content.update(self.labels.tobytes())
        return fingerprint(content.hexdigest(), (len(self), *self.shape))

    @cached_property
    def hashes(self) -> np.ndarray:
        """64 bits for each image."""
        each = (hashlib.sha256(image.data).digest()[:8] for chunk in self.chunks() for image in chunk)
        return np.fromiter((int.from_bytes(one, "little") for one in each), np.uint64, len(self))

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each image, counted from 0, which it shares only with its copies."""
        return _find_groups([self], by_subject=False)[0]

    @cached_property
    def clusters(self) -> np.ndarray:
        """The same, but shared with its subject's images too. No split parts one, and a verdict counts each once."""
        return self.groups if self.subjects is None else _find_groups([self])[0]

    def by_content(self) -> "Split":
        """In an order that is the same for every copy of these images."""
        return self[np.lexsort((self.labels, self.hashes))]

    def fitted(self, shape: tuple[int, int, int], name: str = "the data") -> "Split":
        if shape == self.shape:
            return self
        images = allocate((len(self), *shape), self.stored.dtype)
        for span in spans(len(self), max(self.pixels, prod(shape))):
            images[span] = with_channels(
                resize(self.take(np.arange(span.start, span.stop)), *shape[1:]), shape[0], name
            )
        return Split(images, self.labels, None, self.subjects)

    def rows(self, which: str) -> np.ndarray:
        """Of `all`, the `labelled` or the `unlabelled` images."""
        labelled = self.labels != UNLABELLED
        rows = np.flatnonzero({"all": labelled | True, "labelled": labelled, "unlabelled": ~labelled}[which])
        if not len(rows):
            remedy = "; use --set hebbian.images=all" if which == "unlabelled" else ""
            raise HpcaError(f"the data has no {which} images{remedy}")
        return rows

    def labelled(self) -> "Split":
        return self[self.rows("labelled")]

    def hold_out(self, share: float, groups: np.ndarray | None = None) -> tuple["Split", "Split"]:
        """A fixed, stratified split that parts no group. Unless others are given, the groups are its clusters.

        Every class keeps a training image. Unlabelled images stay, except that those of a held-out group are dropped.
        """
        groups = self.clusters if groups is None else groups
        labelled = self.labels != UNLABELLED
        held = np.isin(groups, self._drawn_groups(share, groups))
        for label in np.setdiff1d(self.labels[labelled], self.labels[~held]):  # Its groups were drawn by other classes.
            if held[self.labels == label].all():
                held &= groups != groups[self.labels == label][0]
        if not held.any():
            cause = "no class has two"
            if self.subjects is not None:
                cause += " groups; --group-column none splits image by image"
            elif _count_copies(groups[labelled]):
                cause += " that are not copies of each other (the same to within a few grey levels)"
            raise HpcaError(f"too few images to hold any out for scoring: {cause}")
        return self[np.flatnonzero(~held)], self[np.flatnonzero(held & labelled)]

    def _drawn_groups(self, share: float, groups: np.ndarray) -> list[int]:
        """That share of each class's groups. Copies belong to the class of their first labelled image."""
        labelled, strata = np.flatnonzero(self.labels != UNLABELLED), self.labels.copy()
        if self.subjects is not None:  # The subjects with several classes are drawn as if they were one more class.
            pairs = np.unique(np.c_[groups, self.labels][labelled], axis=0)
            strata[labelled[np.bincount(pairs[:, 0])[groups[labelled]] > 1]] = self.labels.max() + 1
        _, firsts, counts = np.unique(groups[labelled], return_index=True, return_counts=True)
        sizes = np.zeros(len(self), np.int64)
        sizes[labelled[firsts]] = counts
        drawn: list[int] = []
        for members in Split(self.stored, strata)._shuffled_classes(with_unlabelled=False):
            rows = members[sizes[members] > 0]
            if len(rows) < 2:
                continue
            wanted = min(len(rows) - 1, max(1, round(share * len(rows))))
            # An image with so many copies that it would make up most of its class's score stays in training.
            rows = rows[sizes[rows] <= wanted * np.median(sizes[rows])]
            drawn += groups[rows[:wanted]].tolist()
        return drawn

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
    scale: Scale = field(default_factory=Scale)

    @property
    def digest(self) -> str:
        splits = self.train, self.test, self.validation
        return fingerprint([split.digest for split in splits if split is not None], self.classes)

    @property
    def majority_rate(self) -> float:
        """The accuracy, in percent, of always naming the commonest class of the scored images."""
        return 100 * int(np.bincount(self.test.labels).max()) / len(self.test)

    @cached_property
    def duplicates(self) -> int:
        """Scored images that are also training images, pixel for pixel."""
        return int(np.isin(self.test.hashes, self.train.hashes).sum())

    def select(self, settings: DataSettings) -> "Dataset":
        """What a condition trains on and, as `test`, what it is scored on."""
        train, scored, notes = self.train, self.test, self.notes
        if settings.order == "content":
            train, scored = train.by_content(), scored.by_content()
        if settings.split == "validation":
            train, scored, remarks = self._for_validation(train, settings.validation_share)
            notes = (*notes, *remarks)
        kept = train.sample(settings.train_images), scored.sample(settings.test_images)
        cut = len(kept[0]) < len(train) or len(kept[1]) < len(scored)
        if side := settings.image_size:
            kept = kept[0].fitted((train.shape[0], side, side)), kept[1].fitted((train.shape[0], side, side))
        name = f"{self.name.removesuffix('-subset')}-subset" if cut else self.name
        return replace(self, name=name, train=kept[0], test=kept[1], validation=None, notes=notes)

    def _for_validation(self, train: Split, share: float) -> tuple[Split, Split, list[str]]:
        """What to train on and what to score, which share no group, and no copy with the test split; and notes."""
        given = self.validation
        test_groups, train_groups, *given_groups = _find_groups([self.test, train, *([given] if given else [])], False)
        notes = []
        rows = np.flatnonzero(~np.isin(train_groups, test_groups))
        if len(rows) < len(train):
            copied = f"{len(train) - len(rows):,} of the {len(train):,} training images are copies of test images"
            if len(np.setdiff1d(train.labels[rows], UNLABELLED)) < 2:
                raise HpcaError(
                    f"{self.name}: {copied}, which leaves too few to tune or validate with; give a test split of other "
                    "images, or none"
                )
            notes.append(f"{copied}, and are left out wherever validation data is scored")
        if given:
            seen = np.isin(given_groups[0], np.concatenate([test_groups, train_groups]))
        train, train_groups = train[rows], train_groups[rows]
        if train.subjects is not None:
            train_groups, *given_groups = _find_groups([train, *([given] if given else [])])
        if given:
            fresh = given[np.flatnonzero(~seen & ~np.isin(given_groups[0], train_groups))]
            if len(fresh) == len(given):
                return train, given, notes
            copied = (
                f"{len(given) - len(fresh):,} of the {len(given):,} validation images are copies of training or test "
                f"images{'' if train.subjects is None else ', or are in a group with training images'}"
            )
            enough = min(len(given) / 2, share * len(train.labelled()))
            if len(fresh) >= enough and np.isin(given.labels, fresh.labels).all():
                return train, fresh, [*notes, f"{copied}, and are not scored"]
            notes.append(f"{copied}, so {share:.0%} of the training images are held out for validation instead")
        kept, held = train.hold_out(share, train_groups)
        return kept, held, [*notes, *_notes_on_copies(train, train_groups, kept, held, "validation")]


def _count_copies(groups: np.ndarray) -> int:
    """The images beyond the first of each group."""
    return len(groups) - len(np.unique(groups))


def _notes_on_copies(whole: Split, groups: np.ndarray, kept: Split, held: Split, role: str) -> list[str]:
    """What copies and subjects meant for a split that was held out."""
    copies = _count_copies(groups)
    if not copies:
        return []
    kin, notes = (
        "copies of",
        [
            f"{copies:,} of {len(whole):,} images are copies of others, and the held-out {role} split keeps each image "
            "on one side with its copies"
        ],
    )
    if whole.subjects is not None:
        kin, notes = "in groups with", [f"the held-out {role} split is {len(held):,} images, in whole groups"]
    if dropped := len(whole) - len(kept) - len(held):
        notes.append(f"{dropped:,} unlabelled images are {kin} held-out {role} images, and are left out")
    if unscored := len(np.setdiff1d(kept.labelled().labels, held.labels)):
        notes.append(f"{unscored:,} of the classes had too few distinct images to give any to the {role} split")
    return notes


def assemble(
    name: str,
    classes: tuple[str, ...],
    splits: dict[str, Split],
    notes: tuple[str, ...] = (),
    left_out: dict[str, str] | None = None,
    scale: Scale | None = None,
) -> Dataset:
    """From `train` and whichever of `test` and `validation` the user has."""
    train, test, validation = splits["train"], splits.get("test"), splits.get("validation")
    known, hint = set(np.unique(train.labels).tolist()) - {UNLABELLED}, ""
    if (train.labels == UNLABELLED).any():
        hint = " (a missing label or −1 marks an unlabelled image; if −1 is a class, number the classes from 0)"
    if train.stored.dtype == np.uint8 and len(train) and all(chunk.max() <= 1 for chunk in train.chunks()):
        notes = (*notes, "no pixel is above 1 of 255, so the images are all but black; --pixel-range 0:1 makes 1 white")
    if len(known) < 2:
        raise HpcaError(
            f"{name}: a readout needs labelled training images of two classes or more, and there are {len(known)}{hint}"
        )
    for role, split in (("test", test), ("validation", validation)):
        if split is None:
            continue
        if split.shape != train.shape:
            raise HpcaError(f"{name}: {role} images are {split.shape} and training images {train.shape} (C, H, W)")
        if extra := sorted(set(split.labels.tolist()) - known):
            raise HpcaError(f"{name}: the {role} class {classes[extra[0]]!r} has no training images")
    if test is None and validation is not None:
        test, validation, notes = (
            validation,
            None,
            (*notes, "there is no test split, so the validation split serves as one"),
        )
    elif test is None:
        whole = train
        train, test = whole.hold_out(TEST_SHARE)
        notes = (
            *notes,
            f"there is no test split, so a seeded, stratified {TEST_SHARE:.0%} of the images is held out as one",
            *_notes_on_copies(whole, whole.clusters, train, test, "test"),
        )
    return Dataset(name, classes, train, test, validation, notes=notes, left_out=left_out or {}, scale=scale or Scale())
