"""Finding the images that are one picture, saved again in a lossy format such as JPEG or WebP, or mirrored.

Such a format moves single pixels, and colours above all, by tens of grey levels. But it keeps the mean brightness of
every small block. So each image is compared with its few nearest neighbours by a thumbnail of its brightness, which a
k-d tree finds, and the number of comparisons is linear in the number of images.

The limits below are in the range 0–1. They admit a JPEG of quality 75, which is most programs' default, and no two
images of MNIST or of CIFAR-10.
"""

import numpy as np
from scipy.spatial import KDTree

from hpca_mode.data.allocation import chunk_slices
from hpca_mode.data.image_rows import ImageRows, merge_groups
from hpca_mode.data.pixels import convert_channels

#: The most by which two copies' brightness differs: at a pixel, in a block of 4×4, and as a root mean square.
_MAX_PIXEL_ERROR = 60 / 255
_MAX_BLOCK_ERROR = 9 / 255
_MAX_RMS_ERROR = 9 / 255
#: The most by which a colour channel differs in a block of 8×8.
_MAX_COLOUR_ERROR = 14 / 255
#: The root mean square is also at most this share of an image's own contrast, so that faint images stay apart.
_MAX_ERROR_PER_CONTRAST = 0.4
#: A lossy format would erase an image with less contrast than this, such as a mask of zeros and ones.
_MIN_CONTRAST = 4 / 255
#: Nobody saves one picture in more ways than this. A larger group is a series of similar pictures, and is not joined.
_MAX_VERSIONS = 64
#: Mirrored copies are joined only if they are at least this share of the images. Fewer cannot move a score by more than
#: about a tenth of a point, and joining CIFAR-10's 17 would change the validation split of every stored run on it.
_MIN_MIRRORED_SHARE = 0.001

_BLOCK_SIDE = 4
_THUMBNAIL_SIDE = 8
#: The search runs on this many principal components of the thumbnails, since a k-d tree is slow with more.
_NUM_COMPONENTS = 16
_NUM_NEIGHBOURS = 4
#: Neighbours are looked for up to this root mean square difference between their thumbnails.
_SEARCH_RADIUS = 4 / 255
_SAMPLE_SIZE = 256


def link_reencoded_copies(images: ImageRows, rows: np.ndarray) -> np.ndarray:
    """Return, for each of these distinct rows, the first of them that shows the same picture."""
    channels, height, width = images.shape
    if len(rows) < 2 or channels not in (1, 3) or min(height, width) < 2 * _BLOCK_SIDE:
        return rows
    points, mirrored_points, radius = _project_thumbnails(images, rows)
    mean_image = _compute_mean_brightness(images, rows)

    positions = np.arange(len(rows))
    representatives = positions
    queries = positions
    # An image's neighbours may all be in its group already. So each group that has grown is looked up again, as one.
    while len(queries):
        first, second = _find_neighbours(points, points, queries, np.unique(representatives), radius)
        are_copies = _compare(images, rows[first], rows[second], mean_image)
        representatives = merge_groups(representatives, first[are_copies], second[are_copies])
        queries = np.unique(representatives[first[are_copies]])

    remaining = np.unique(representatives)
    first, second = _find_neighbours(mirrored_points, points, remaining, remaining, radius)
    are_copies = _compare(images, rows[first], rows[second], mean_image, mirrored=True)
    if are_copies.sum() >= _MIN_MIRRORED_SHARE * len(rows):
        representatives = merge_groups(representatives, first[are_copies], second[are_copies])

    is_series = np.bincount(representatives)[representatives] > _MAX_VERSIONS
    return np.where(is_series, rows, rows[representatives])


def _read_images(images: ImageRows, rows: np.ndarray) -> np.ndarray:
    return images.read(rows).reshape(len(rows), *images.shape)


def _split_into_chunks(images: ImageRows, rows: np.ndarray) -> list[np.ndarray]:
    """Split the rows into parts whose images stay in the CPU's cache."""
    return [rows[chunk] for chunk in chunk_slices(len(rows), 16 * images.num_pixels)]


def _average_blocks(images: np.ndarray, side: int) -> np.ndarray:
    """Return the means of blocks that are about `side` pixels high and wide, as one row for each N×C×H×W image."""
    for axis in (2, 3):
        length = images.shape[axis]
        num_blocks = max(1, length // side)
        starts = np.arange(num_blocks) * length // num_blocks
        sizes = np.diff(starts, append=length).astype(np.float32)
        images = np.add.reduceat(images, starts, axis) / (sizes[:, None] if axis == 2 else sizes)
    return images.reshape(len(images), -1)


def _compute_mean_brightness(images: ImageRows, rows: np.ndarray) -> np.ndarray:
    sample = rows[:: max(1, len(rows) // _SAMPLE_SIZE)]
    sums = (convert_channels(_read_images(images, chunk), 1).sum(0) for chunk in _split_into_chunks(images, sample))
    return np.asarray(sum(sums)) / len(sample)


def _project_thumbnails(images: ImageRows, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a point for each row, one for its mirror image, and the distance within which its copies lie.

    Projecting shortens every distance, so it loses no copy.
    """
    block_side = max(_BLOCK_SIDE, min(images.shape[1:]) // _THUMBNAIL_SIDE)
    chunks = []
    for chunk in _split_into_chunks(images, rows):
        brightness = convert_channels(_read_images(images, chunk), 1)
        chunks.append([_average_blocks(brightness, block_side), _average_blocks(brightness[..., ::-1], block_side)])
    thumbnails, mirrored_thumbnails = np.concatenate(chunks, axis=1)
    _, components = np.linalg.eigh(np.cov(thumbnails, rowvar=False))
    components = components[:, -_NUM_COMPONENTS:]
    return thumbnails @ components, mirrored_thumbnails @ components, _SEARCH_RADIUS * thumbnails.shape[1] ** 0.5


def _find_neighbours(
    query_points: np.ndarray, points: np.ndarray, queries: np.ndarray, candidates: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct pairs of a query and one of its nearest candidates, as two arrays of indices of `points`."""
    # The nearest candidate is the query itself. `eps` skips the branches that cannot hold a much nearer neighbour.
    tree = KDTree(points[candidates], balanced_tree=False)
    distances, neighbours = tree.query(query_points[queries], k=1 + _NUM_NEIGHBOURS, eps=1, distance_upper_bound=radius)
    query_numbers, ranks = np.nonzero(np.isfinite(distances))
    pairs = np.sort([queries[query_numbers], candidates[neighbours[query_numbers, ranks]]], axis=0)
    first, second = np.unique(pairs[:, pairs[0] != pairs[1]], axis=1)
    return first, second


def _compare(
    images: ImageRows, first: np.ndarray, second: np.ndarray, mean_image: np.ndarray, mirrored: bool = False
) -> np.ndarray:
    """Return, for each pair of rows, whether the two differ by no more than a lossy format would make them.

    With `mirrored`, the second image of each pair is first flipped from left to right.
    """
    are_copies = np.zeros(len(first), bool)
    for pairs in _split_into_chunks(images, np.arange(len(first))):
        originals = _read_images(images, first[pairs])
        others = _read_images(images, second[pairs])
        differences = originals - (others[..., ::-1] if mirrored else others)
        errors = convert_channels(differences, 1)
        rms_errors = np.sqrt(np.square(errors).mean((1, 2, 3)))
        is_near = (rms_errors <= _MAX_RMS_ERROR) & (np.abs(errors).max((1, 2, 3)) <= _MAX_PIXEL_ERROR)
        if not is_near.any():
            continue
        # What all images share, such as a frame or a fixed background, is no part of an image's own contrast.
        brightness = convert_channels(originals, 1)
        contrasts = np.minimum(brightness.std((1, 2, 3)), (brightness - mean_image).std((1, 2, 3)))
        are_copies[pairs] = (
            is_near
            & (contrasts >= _MIN_CONTRAST)
            & (rms_errors < _MAX_ERROR_PER_CONTRAST * contrasts)
            & (np.abs(_average_blocks(errors, _BLOCK_SIDE)).max(1) <= _MAX_BLOCK_ERROR)
            & (np.abs(_average_blocks(differences, 2 * _BLOCK_SIDE)).max(1) <= _MAX_COLOUR_ERROR)
        )
    return are_copies
