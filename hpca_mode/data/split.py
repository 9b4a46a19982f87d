"""`Split`: a set of images with their labels, and the seeded ways to take a part of it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from hpca_mode.data.allocation import allocate, chunk_slices
from hpca_mode.data.pixels import convert_shape
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import fingerprint

#: The label of an image that has no class.
UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Split:
    """N images and their labels.

    The images are rows of an array that may be memory-mapped. `split[rows]` selects some of them without copying any.
    """

    #: The array that holds the images, M×C×H×W. It is uint8, or float32 in the range 0–1.
    stored: np.ndarray
    #: N class numbers, as int64.
    labels: np.ndarray
    #: The N rows of `stored` that belong to this split, or None for all of them.
    index: np.ndarray | None = None
    #: N numbers for the user's groups, such as patients, or −1 for an image in no group. All splits share the numbers.
    subjects: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Split":
        if np.array_equal(rows, np.arange(len(self))):
            return self  # This keeps the cached properties.
        index = rows if self.index is None else self.index[rows]
        subjects = None if self.subjects is None else self.subjects[rows]
        return Split(self.stored, self.labels[rows], index, subjects)

    @property
    def stored_rows(self) -> np.ndarray:
        """The row of `stored` that holds each image."""
        return np.arange(len(self)) if self.index is None else self.index

    @property
    def shape(self) -> tuple[int, int, int]:
        """The (C, H, W) of one image."""
        return self.stored.shape[1], self.stored.shape[2], self.stored.shape[3]

    @property
    def values_per_image(self) -> int:
        return prod(self.stored.shape[1:])

    @property
    def nbytes(self) -> int:
        return len(self) * self.values_per_image * self.stored.itemsize

    @property
    def images(self) -> np.ndarray:
        """A copy of all the images in memory, N×C×H×W."""
        return self.take(np.arange(len(self)))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Copy the images with these row numbers into memory."""
        stored_rows = rows if self.index is None else self.index[rows]
        return np.ascontiguousarray(np.asarray(self.stored)[stored_rows])

    def chunks(self) -> Iterator[np.ndarray]:
        """Yield the images in order, a few megabytes at a time."""
        for rows in chunk_slices(len(self), self.values_per_image):
            yield self.take(np.arange(rows.start, rows.stop))

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the images and labels, in their order. Run folders store it."""
        content = hashlib.sha256()
        for chunk in self.chunks():
            content.update(chunk.data)
        content.update(self.labels.tobytes())
        return fingerprint(content.hexdigest(), (len(self), *self.shape))

    @cached_property
    def hashes(self) -> np.ndarray:
        """A 64-bit hash of each image."""
        hashes = (_hash_image(image) for chunk in self.chunks() for image in chunk)
        return np.fromiter(hashes, np.uint64, len(self))

    @cached_property
    def duplicate_groups(self) -> np.ndarray:
        """A group number for each image, counted from 0. Only copies of one image share a number."""
        return group_images([self], by_subject=False)[0]

    @cached_property
    def clusters(self) -> np.ndarray:
        """Like `duplicate_groups`, but the images of one subject share a number too.

        A cluster is one independent observation: `hold_out` never divides one, and a verdict counts each once.
        """
        if self.subjects is None:
            return self.duplicate_groups
        return group_images([self], by_subject=True)[0]

    def sorted_by_content(self) -> "Split":
        """Return the images in an order that does not depend on the order in which they were stored."""
        return self[np.lexsort((self.labels, self.hashes))]

    def with_shape(self, shape: tuple[int, int, int], name: str = "the data") -> "Split":
        """Return the images resized, and converted between grey and RGB, to (C, H, W). `name` is for messages."""
        if shape == self.shape:
            return self
        images = allocate((len(self), *shape), self.stored.dtype)
        for rows in chunk_slices(len(self), max(self.values_per_image, prod(shape))):
            images[rows] = convert_shape(self.take(np.arange(rows.start, rows.stop)), shape, name)
        return Split(images, self.labels, subjects=self.subjects)

    def find_rows(self, subset: str) -> np.ndarray:
        """Return the row numbers of a subset of the images: "all", "labelled" or "unlabelled".

        Raises:
            HpcaError: If the subset is empty.
        """
        is_labelled = self.labels != UNLABELLED
        masks = {"all": np.ones_like(is_labelled), "labelled": is_labelled, "unlabelled": ~is_labelled}
        rows = np.flatnonzero(masks[subset])
        if not len(rows):
            remedy = "; use --set hebbian.images=all" if subset == "unlabelled" else ""
            raise HpcaError(f"the data has no {subset} images{remedy}")
        return rows

    def labelled(self) -> "Split":
        """Return the images that have a label."""
        return self[self.find_rows("labelled")]

    def sample(self, count: int | None) -> "Split":
        """Return a fixed, stratified sample of at most `count` labelled images, and at most as many unlabelled ones."""
        if count is None or count >= len(self):
            return self
        classes = _shuffle_each_class(self.labels, include_unlabelled=True)
        # Sorting by the relative position within each class interleaves the classes in proportion to their sizes.
        positions = np.concatenate([np.arange(len(members)) / len(members) for members in classes])
        rows = np.concatenate(classes)[positions.argsort(kind="stable")]
        is_labelled = self.labels[rows] != UNLABELLED
        chosen = np.concatenate([rows[is_labelled][:count], rows[~is_labelled][:count]])
        return self[np.sort(chosen)]

    def hold_out(self, share: float, groups: np.ndarray | None = None) -> tuple["Split", "Split"]:
        """Divide the images into a training part and a held-out part, in a fixed, stratified way.

        Every class keeps at least one training image. Unlabelled images stay in the training part, except that those
        in a held-out group are dropped.

        Args:
            share: The share of each class's groups to hold out.
            groups: A group number for each image. No group is divided. The default is `clusters`.

        Raises:
            HpcaError: If no class has enough images to hold one out.
        """
        if groups is None:
            groups = self.clusters
        is_labelled = self.labels != UNLABELLED
        is_held_out = np.isin(groups, self._draw_groups(share, groups))

        # A class can lose all its images to groups that were drawn for other classes. It gets one group back.
        for label in np.setdiff1d(self.labels[is_labelled], self.labels[~is_held_out]):
            in_class = self.labels == label
            if is_held_out[in_class].all():
                is_held_out &= groups != groups[in_class][0]

        if not is_held_out.any():
            if self.subjects is not None:
                cause = "no class has two groups; use --group-column none to split image by image"
            elif count_copies(groups[is_labelled]):
                cause = "no class has two that are not copies of each other (the same to within a few grey levels)"
            else:
                cause = "no class has two"
            raise HpcaError(f"there are too few images to hold any out for scoring: {cause}")
        return self[np.flatnonzero(~is_held_out)], self[np.flatnonzero(is_held_out & is_labelled)]

    def _draw_groups(self, share: float, groups: np.ndarray) -> list[int]:
        """Draw a share of each class's groups. A group of copies belongs to the class of its first labelled image."""
        labelled_rows = np.flatnonzero(self.labels != UNLABELLED)
        strata = self.labels.copy()
        if self.subjects is not None:
            # The subjects that have several classes are drawn as if they were one more class.
            group_label_pairs = np.unique(np.c_[groups, self.labels][labelled_rows], axis=0)
            classes_per_group = np.bincount(group_label_pairs[:, 0])
            is_mixed = classes_per_group[groups[labelled_rows]] > 1
            strata[labelled_rows[is_mixed]] = self.labels.max() + 1

        # The first labelled image of a group stands for it, and gets its size. All other images get 0.
        _, first_rows, counts = np.unique(groups[labelled_rows], return_index=True, return_counts=True)
        group_sizes = np.zeros(len(self), np.int64)
        group_sizes[labelled_rows[first_rows]] = counts

        drawn: list[int] = []
        for members in _shuffle_each_class(strata, include_unlabelled=False):
            candidates = members[group_sizes[members] > 0]
            if len(candidates) < 2:
                continue
            num_to_draw = min(len(candidates) - 1, max(1, round(share * len(candidates))))
            # An image with so many copies that it would make up most of its class's score stays in training.
            sizes = group_sizes[candidates]
            candidates = candidates[sizes <= num_to_draw * np.median(sizes)]
            drawn += groups[candidates[:num_to_draw]].tolist()
        return drawn


def group_images(splits: list[Split], by_subject: bool) -> list[np.ndarray]:
    """Call `duplicates.find_groups`, which is imported late so that planning a run does not wait for SciPy."""
    from hpca_mode.data.duplicates import find_groups

    return find_groups(splits, by_subject)


def count_copies(groups: np.ndarray) -> int:
    """Count the images beyond the first of each group."""
    return len(groups) - len(np.unique(groups))


def _hash_image(image: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(image.data).digest()[:8], "little")


def _shuffle_each_class(labels: np.ndarray, include_unlabelled: bool) -> list[np.ndarray]:
    """Return the row numbers of each class, in a fixed random order."""
    order = np.random.RandomState(0).permutation(len(labels))  # RandomState's stream is the same in every numpy.
    classes = [label for label in np.unique(labels) if include_unlabelled or label != UNLABELLED]
    return [order[labels[order] == label] for label in classes]
