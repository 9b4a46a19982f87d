"""Which images are copies of one another.

Each image may carry noise of two grey levels, or of a sixteenth of its contrast if that is less. Two images are copies
if, at every pixel, they differ by no more than their two noises together. Copies of copies are in one group.

Comparing every pair would take quadratic time. Identical images are therefore set aside by their hashes, and the rest
are cut in two by the value of a pixel, again and again, as in a k-d tree. An image that its noise could carry across a
cut goes to both sides, so a cut never parts two copies. Pairs are compared only within the small sets that remain.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import ceil, prod
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hpca_mode.data.pixels import unit_range
from hpca_mode.data.store import spans

if TYPE_CHECKING:
    from hpca_mode.data.dataset import Split

_MOST_NOISE = 2 / 255
#: Without this limit, all dark or faint images would be copies of one another.
_NOISE_PER_CONTRAST = 1 / 16
_ROUNDING_SLACK = 1.001
#: Among fewer images than this, a pixel that never varies is no sign of a frame.
_FEWEST_FOR_A_FRAME = 16
#: A set of this many images is not cut any further.
_LEAF = 256
#: Of images that no cut separates, up to this many are still compared pair by pair, two blocks at a time.
_MOST_UNCUT = 8192
_BLOCK = 1024
#: A cut is chosen on a sample of this many images, among the pixels that tell this many of its pairs apart.
_SAMPLE = 512
_SAMPLE_PAIRS = 32
#: A cut must lower the sum of the sets' sizes to this power. That bounds how many images may go to both sides.
_COST_POWER = 1.5


def _as_bands(splits: Sequence["Split"]) -> Iterator[np.ndarray]:
    """Chunks of images × bands × positions."""
    return (chunk.reshape(len(chunk), prod(chunk.shape[1:2]), -1) for split in splits for chunk in split.chunks())


def _varying(splits: Sequence["Split"]) -> np.ndarray:
    """Bands × positions: False where all images agree, as they do on a frame, a caption or a dead pixel."""
    first = unit_range(next(_as_bands(splits))[0])
    if sum(map(len, splits)) < _FEWEST_FOR_A_FRAME:
        return np.ones(first.shape, bool)
    varying = np.zeros(first.shape, bool)
    for chunk in _as_bands(splits):
        varying |= (unit_range(chunk.min(0)) != first) | (unit_range(chunk.max(0)) != first)
        if varying.all():
            break
    return varying


def _noise(splits: Sequence["Split"]) -> np.ndarray:
    """What each image may carry. Its contrast is the widest range of values in one band, over the varying pixels."""
    varying = _varying(splits)
    contrasts = []
    for chunk in _as_bands(splits):
        ranges = [np.zeros(len(chunk), chunk.dtype)]
        for band, counted in enumerate(varying):
            if counted.all():
                ranges.append(np.ptp(chunk[:, band], axis=1))
            elif counted.any():
                ranges.append(np.ptp(chunk[:, band, counted], axis=1))
        contrasts.append(unit_range(np.max(ranges, axis=0)))
    noise = np.minimum(np.concatenate(contrasts) * _NOISE_PER_CONTRAST, _MOST_NOISE)
    return (noise * _ROUNDING_SLACK).astype(np.float32)


class _Images:
    """Several splits as one run of rows. Values are on 0–1, and are read only when asked for."""

    def __init__(self, splits: Sequence["Split"]) -> None:
        self.pixels = splits[0].pixels
        self._arrays = [np.asarray(split.stored).reshape(len(split.stored), self.pixels) for split in splits]
        self._array_of_row = np.repeat(np.arange(len(splits)), [len(split) for split in splits])
        self._place_of_row = np.concatenate([split.places for split in splits])
        self.noise = _noise(splits)

    def read(self, rows: np.ndarray, pixels: np.ndarray | None = None) -> np.ndarray:
        """A line for each row, of these pixels or of all."""
        values = np.empty((len(rows), self.pixels if pixels is None else len(pixels)), np.float32)
        for number, array in enumerate(self._arrays):
            here = self._array_of_row[rows] == number
            places = self._place_of_row[rows[here]]
            values[here] = unit_range(array[places] if pixels is None else array[np.ix_(places, pixels)])
        return values

    def compare(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pair of rows, whether they are copies, and the pixel at which they differ most."""
        largest = np.empty(len(first), np.float32)
        pixels = np.empty(len(first), np.int64)
        for span in spans(len(first), 16 * self.pixels):  # Short spans stay in the processor's cache.
            differences = np.abs(self.read(first[span]) - self.read(second[span]))
            largest[span] = differences.max(1)
            pixels[span] = differences.argmax(1)
        return largest <= self.noise[first] + self.noise[second], pixels


def _first_connected(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` items, the lowest item that these links connect it to."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    _, components = connected_components(links, directed=False)
    return np.unique(components, return_index=True)[1][components]


def _originals(images: _Images, rows: np.ndarray) -> np.ndarray:
    """For each of a few rows, the first row of its group. No pair is overlooked, but few are compared in full."""
    own = np.arange(len(rows))
    originals = own
    noise = images.noise[rows]
    first, second = np.triu_indices(len(rows), 1)
    most_pairs = _SAMPLE_PAIRS
    while len(first):
        tried = np.flatnonzero(np.diff(first, prepend=-1))[:most_pairs]  # One open pair for each image.
        most_pairs = len(rows)
        same, pixels = images.compare(rows[first[tried]], rows[second[tried]])
        if same.any():
            joined = tried[same]
            originals = _first_connected(len(rows), np.r_[own, first[joined]], np.r_[originals, second[joined]])
            still_open = originals[first] != originals[second]
            first, second = first[still_open], second[still_open]
        # A pixel that tells one pair apart tells most of the others apart too.
        for values in images.read(rows, np.unique(pixels[~same])).T:
            still_open = np.abs(values[first] - values[second]) <= noise[first] + noise[second]
            first, second = first[still_open], second[still_open]
    return rows[originals]


def _best_threshold(values: np.ndarray, noise: np.ndarray) -> tuple[float, float]:
    """The cost of the best cut through these values, and where it lies."""
    lows, highs = np.sort(values - noise), np.sort(values + noise)
    below = np.searchsorted(lows, highs, "right")
    above = len(values) - np.searchsorted(highs, highs, "right")
    costs = below**_COST_POWER + above**_COST_POWER
    return float(costs.min()), float(highs[costs.argmin()])


def _best_cut(images: _Images, rows: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """A value for each row, on which copies differ by no more than their noise, and a threshold for it."""
    sample = random.choice(rows, min(len(rows), _SAMPLE), replace=False)
    _, pixels = images.compare(sample[:_SAMPLE_PAIRS], sample[-_SAMPLE_PAIRS:])
    # In sparse images one pixel parts only a few from the rest, and the extreme of many pixels does better.
    measures = [(pixels, np.max), (pixels, np.min), *((pixel[None], np.max) for pixel in pixels[:6])]
    cuts = [_best_threshold(extreme(images.read(sample, some), 1), images.noise[sample]) for some, extreme in measures]
    best = cuts.index(min(cuts))
    some, extreme = measures[best]
    values = [extreme(images.read(rows[span], some), 1) for span in spans(len(rows), len(some))]
    return np.concatenate(values), cuts[best][1]


def _links(images: _Images, distinct: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows, and for each a row of the same group. Together, these links connect every group."""
    random = np.random.default_rng(0)
    waiting = [distinct]
    while waiting:
        rows = waiting.pop()
        if len(rows) <= _LEAF:
            yield rows, _originals(images, rows)
            continue
        values, threshold = _best_cut(images, rows, random)
        below = rows[values - images.noise[rows] <= threshold]
        above = rows[values + images.noise[rows] > threshold]
        if len(below) ** _COST_POWER + len(above) ** _COST_POWER < len(rows) ** _COST_POWER:
            waiting += sorted((below, above), key=len, reverse=True)  # The smaller first, so that few sets wait.
        elif len(rows) <= _MOST_UNCUT:
            for blocks in combinations(np.array_split(rows, max(2, ceil(len(rows) / _BLOCK))), 2):
                both = np.concatenate(blocks)
                yield both, _originals(images, both)
        else:
            # Thousands of images are all but the same. Only here can a pair of copies be missed.
            shuffled = random.permutation(rows)
            leaves = np.array_split(shuffled, ceil(len(rows) / _LEAF))
            originals = np.concatenate([_originals(images, leaf) for leaf in leaves])
            yield shuffled, originals
            remaining = np.unique(originals)
            if len(remaining) <= 0.9 * len(rows):  # They are copies of a few images, and one can stand for each.
                waiting.append(remaining)
            else:  # They are frames of a still scene, say. Only a cut without overlap keeps the time linear.
                waiting += np.array_split(rows[values.argsort(kind="stable")], 2)


def find_groups(splits: Sequence["Split"], by_subject: bool = True) -> list[np.ndarray]:
    """For each split, a number for each image. Copies share theirs, across the splits too, and so may a subject's.

    The groups are numbered from 0 in the order of their first images. All images must have one shape.
    """
    hashes = np.concatenate([split.hashes for split in splits])
    if not len(hashes):
        return [np.empty(0, np.int64) for _ in splits]
    _, distinct, twin_of = np.unique(hashes, return_index=True, return_inverse=True)
    first, second = [np.arange(len(hashes))], [distinct[twin_of]]
    for rows, originals in _links(_Images(splits), np.sort(distinct)):
        first.append(rows[rows != originals])
        second.append(originals[rows != originals])
    if by_subject:
        subjects = np.concatenate([np.full(len(one), -1) if one.subjects is None else one.subjects for one in splits])
        _, firsts, subject_of = np.unique(subjects, return_index=True, return_inverse=True)
        first.append(np.flatnonzero(subjects >= 0))
        second.append(firsts[subject_of[subjects >= 0]])
    originals = _first_connected(len(hashes), np.concatenate(first), np.concatenate(second))
    groups = np.unique(originals, return_inverse=True)[1].astype(np.int64)
    return np.split(groups, np.cumsum([len(split) for split in splits])[:-1])
