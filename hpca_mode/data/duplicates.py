"""Finding the images that are copies of one another.

Each image has a tolerance of two grey levels, or of a sixteenth of its contrast if that is less. Two images are copies
if, at every pixel, they differ by no more than the sum of their tolerances. Copies of copies are in one group.
`reencoded` then adds the copies that a lossy format has changed by more.

Comparing every pair would take quadratic time. Identical images are therefore found by their hashes, and the rest are
cut in two by the value of a pixel, again and again, as in a k-d tree. An image that is within its tolerance of a cut
goes to both sides, so a cut never separates two copies. Pairs are compared only within the small sets that remain.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import ceil, prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hpca_mode.data.allocation import chunk_slices
from hpca_mode.data.image_rows import ImageRows, merge_groups
from hpca_mode.data.pixels import to_unit_range
from hpca_mode.data.reencoded import link_reencoded_copies

if TYPE_CHECKING:
    from hpca_mode.data.split import Split

_MAX_TOLERANCE = 2 / 255
#: Without this limit, all dark or faint images would be copies of one another.
_TOLERANCE_PER_CONTRAST = 1 / 16
_ROUNDING_SLACK = 1.001
#: Among fewer images than this, a pixel that never varies is no sign of a border.
_MIN_IMAGES_TO_FIND_A_BORDER = 16
#: A set of up to this many images is not cut any further.
_LEAF_SIZE = 256
#: A set that no cut separates is still compared pair by pair if it has up to this many images, two blocks at a time.
_MAX_UNCUT_SIZE = 8192
_BLOCK_SIZE = 1024
#: A cut is chosen on a sample of this many images, from among the pixels that tell this many of its pairs apart.
_SAMPLE_SIZE = 512
_SAMPLE_PAIRS = 32
#: The number of those pixels that are also tried on their own.
_SINGLE_PIXEL_CUTS = 6
#: A cut must lower the sum of the sets' sizes raised to this power. That limits how many images go to both sides.
_COST_POWER = 1.5


def find_groups(splits: Sequence["Split"], by_subject: bool = True) -> list[np.ndarray]:
    """Return, for each split, a group number for each of its images. All the images must have one shape.

    Copies share a number, even if they are in different splits. With `by_subject`, so do the images of one subject.
    The groups are numbered from 0, in the order of their first images.
    """
    hashes = np.concatenate([split.hashes for split in splits])
    if not len(hashes):
        return [np.empty(0, np.int64) for _ in splits]

    _, first_rows, hash_numbers = np.unique(hashes, return_index=True, return_inverse=True)
    representatives = first_rows[hash_numbers]

    images = _TolerantRows(splits)
    near_links = _link_near_copies(images, np.sort(first_rows))
    links = [np.stack([rows, partners])[:, rows != partners] for rows, partners in near_links]
    representatives = merge_groups(representatives, *np.concatenate(links, axis=1))

    distinct_rows = np.unique(representatives)
    representatives = merge_groups(representatives, distinct_rows, link_reencoded_copies(images, distinct_rows))

    if by_subject:
        subjects = np.concatenate([_get_subjects(split) for split in splits])
        _, first_rows, subject_numbers = np.unique(subjects, return_index=True, return_inverse=True)
        rows = np.flatnonzero(subjects >= 0)
        representatives = merge_groups(representatives, rows, first_rows[subject_numbers[rows]])

    _, groups = np.unique(representatives, return_inverse=True)
    split_ends = np.cumsum([len(split) for split in splits])
    return np.split(groups.astype(np.int64), split_ends[:-1])


def _get_subjects(split: "Split") -> np.ndarray:
    return np.full(len(split), -1) if split.subjects is None else split.subjects


def _iter_chunks(splits: Sequence["Split"]) -> Iterator[np.ndarray]:
    """Yield the images of all the splits, in chunks of N×C×(H·W)."""
    for split in splits:
        for chunk in split.chunks():
            yield chunk.reshape(len(chunk), prod(chunk.shape[1:2]), -1)


def _find_varying_pixels(splits: Sequence["Split"]) -> np.ndarray:
    """Return a C×(H·W) mask that is false where all images agree, as they do on a border, a caption or a dead pixel."""
    first_image = to_unit_range(next(_iter_chunks(splits))[0])
    if sum(map(len, splits)) < _MIN_IMAGES_TO_FIND_A_BORDER:
        return np.ones(first_image.shape, bool)
    varies = np.zeros(first_image.shape, bool)
    for chunk in _iter_chunks(splits):
        varies |= to_unit_range(chunk.min(0)) != first_image
        varies |= to_unit_range(chunk.max(0)) != first_image
        if varies.all():
            break
    return varies


def _compute_tolerances(splits: Sequence["Split"]) -> np.ndarray:
    """Return each image's tolerance. Its contrast is its widest range in one channel, over the varying pixels."""
    varying_pixels = _find_varying_pixels(splits)
    contrasts = []
    for chunk in _iter_chunks(splits):
        ranges = [np.zeros(len(chunk), chunk.dtype)]
        for channel, varies in enumerate(varying_pixels):
            if varies.all():
                ranges.append(np.ptp(chunk[:, channel], axis=1))  # This is faster than indexing with the mask.
            elif varies.any():
                ranges.append(np.ptp(chunk[:, channel, varies], axis=1))
        contrasts.append(to_unit_range(np.max(ranges, axis=0)))
    tolerances = np.minimum(np.concatenate(contrasts) * _TOLERANCE_PER_CONTRAST, _MAX_TOLERANCE)
    return (tolerances * _ROUNDING_SLACK).astype(np.float32)


class _TolerantRows(ImageRows):
    """The images, each with the tolerance by which its pixels may differ from a copy's."""

    def __init__(self, splits: Sequence["Split"]) -> None:
        super().__init__(splits)
        self.tolerances = _compute_tolerances(splits)

    def compare(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each pair of rows, whether they are copies, and the pixel at which they differ most."""
        max_differences = np.empty(len(first), np.float32)
        pixels = np.empty(len(first), np.int64)
        for pairs in chunk_slices(len(first), 16 * self.num_pixels):  # Small chunks stay in the CPU's cache.
            differences = np.abs(self.read(first[pairs]) - self.read(second[pairs]))
            max_differences[pairs] = differences.max(1)
            pixels[pairs] = differences.argmax(1)
        return max_differences <= self.tolerances[first] + self.tolerances[second], pixels


def _find_representatives(images: _TolerantRows, rows: np.ndarray) -> np.ndarray:
    """Return, for each of a small set of rows, the first row of its group.

    Every pair starts out undecided, so none is overlooked. But most are decided without comparing them in full.
    """
    representatives = np.arange(len(rows))
    tolerances = images.tolerances[rows]
    first, second = np.triu_indices(len(rows), 1)  # The undecided pairs, as positions in `rows`.
    max_pairs = _SAMPLE_PAIRS  # The first round compares only a few pairs, which is often enough.
    while len(first):
        # Compare in full the first undecided pair of each image.
        tried = np.flatnonzero(np.diff(first, prepend=-1))[:max_pairs]
        max_pairs = len(rows)
        are_copies, telling_pixels = images.compare(rows[first[tried]], rows[second[tried]])

        # Merge the groups of the copies, and drop the pairs that are now within one group.
        if are_copies.any():
            copy_pairs = tried[are_copies]
            representatives = merge_groups(representatives, first[copy_pairs], second[copy_pairs])
            is_undecided = representatives[first] != representatives[second]
            first = first[is_undecided]
            second = second[is_undecided]

        # A pixel that tells one pair apart usually tells most of the others apart too.
        for values in images.read(rows, np.unique(telling_pixels[~are_copies])).T:
            is_undecided = np.abs(values[first] - values[second]) <= tolerances[first] + tolerances[second]
            first = first[is_undecided]
            second = second[is_undecided]
    return rows[representatives]


class _Cut(NamedTuple):
    cost: float
    threshold: float


def _find_best_threshold(values: np.ndarray, tolerances: np.ndarray) -> _Cut:
    lows = np.sort(values - tolerances)
    highs = np.sort(values + tolerances)
    num_below = np.searchsorted(lows, highs, "right")
    num_above = len(values) - np.searchsorted(highs, highs, "right")
    costs = num_below**_COST_POWER + num_above**_COST_POWER
    return _Cut(float(costs.min()), float(highs[costs.argmin()]))


def _choose_cut(images: _TolerantRows, rows: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return a value for each row, on which copies differ by no more than their tolerances, and a threshold for it."""
    sample = random.choice(rows, min(len(rows), _SAMPLE_SIZE), replace=False)
    _, telling_pixels = images.compare(sample[:_SAMPLE_PAIRS], sample[-_SAMPLE_PAIRS:])

    # A candidate value is the maximum or minimum of some pixels. In sparse images, a single pixel separates only a
    # few images from the rest, and the extreme of many pixels does better.
    candidates = [(telling_pixels, np.max), (telling_pixels, np.min)]
    candidates += [(pixel[None], np.max) for pixel in telling_pixels[:_SINGLE_PIXEL_CUTS]]
    cuts = []
    for pixels, reduce in candidates:
        sample_values = reduce(images.read(sample, pixels), axis=1)
        cuts.append(_find_best_threshold(sample_values, images.tolerances[sample]))

    best_cut = min(cuts)
    pixels, reduce = candidates[cuts.index(best_cut)]
    values = [reduce(images.read(rows[chunk], pixels), axis=1) for chunk in chunk_slices(len(rows), len(pixels))]
    return np.concatenate(values), best_cut.threshold


def _link_near_copies(images: _TolerantRows, distinct_rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield sets of rows, with a row of the same group for each. Together, these links connect every group."""
    random = np.random.default_rng(0)
    stack = [distinct_rows]
    while stack:
        rows = stack.pop()
        if len(rows) <= _LEAF_SIZE:
            yield rows, _find_representatives(images, rows)
            continue
        values, threshold = _choose_cut(images, rows, random)
        below = rows[values - images.tolerances[rows] <= threshold]
        above = rows[values + images.tolerances[rows] > threshold]
        if len(below) ** _COST_POWER + len(above) ** _COST_POWER < len(rows) ** _COST_POWER:
            # The smaller side is handled first, which keeps the stack short.
            stack += sorted((below, above), key=len, reverse=True)
        elif len(rows) <= _MAX_UNCUT_SIZE:
            blocks = np.array_split(rows, max(2, ceil(len(rows) / _BLOCK_SIZE)))
            for two_blocks in combinations(blocks, 2):
                block_rows = np.concatenate(two_blocks)
                yield block_rows, _find_representatives(images, block_rows)
        else:
            # Thousands of images are almost the same. This is the only case in which a pair of copies can be missed.
            shuffled = random.permutation(rows)
            leaves = np.array_split(shuffled, ceil(len(rows) / _LEAF_SIZE))
            representatives = np.concatenate([_find_representatives(images, leaf) for leaf in leaves])
            yield shuffled, representatives
            remaining = np.unique(representatives)
            if len(remaining) <= 0.9 * len(rows):
                # They are copies of a few images, so one can stand for each group.
                stack.append(remaining)
            else:
                # They are, say, frames of a still scene. Only a cut without overlap keeps the time linear.
                stack += np.array_split(rows[values.argsort(kind="stable")], 2)
