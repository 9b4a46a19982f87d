"""Noticing that some of the images that were read are the segmentation masks of others.

A mask has its photo's name and size, and only a few colours, where the photo has many.
"""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from hpca_mode.data.images import READ_ERRORS, has_image_suffix, open_image
from hpca_mode.data.readers.listing import FileListing

T = TypeVar("T")

_MASK_WORD = re.compile(
    r"[ _.-]?(?<![a-z])(mask|seg(ment[a-z]*)?|trimap|annot[a-z]*|label|gt|ground.?truth)s?(?![a-z])([ _-]\d\b)?",
    re.IGNORECASE,
)
_SAMPLE_SIZE = 5
#: In a mask, this many colours cover nearly all the pixels. Rounding the colours allows for JPEG's noise.
_MASK_COLOURS = 8
_MASK_COVERAGE = 0.97
_COLOUR_STEP = 16


def find_masks(listing: FileListing, used_images: Sequence[str], look_above: bool) -> Iterator[str]:
    """Yield a sentence if masks are among the used images.

    With `look_above`, their photos are also looked for outside the listing, in the folder above it.
    """
    named_masks = [name for name in used_images if _MASK_WORD.search(name)]
    if named_masks:
        # Among the files of one name, the photo is the one whose path has the fewest words such as `mask`.
        photos = {_get_key(name): name for name in sorted(listing.images, key=_count_mask_words, reverse=True)}
        pairs = [(name, photos[_get_key(name)]) for name in named_masks]
        pairs = [(mask, photo) for mask, photo in pairs if _count_mask_words(photo) < _count_mask_words(mask)]
        yield from _describe([(listing.root / mask, listing.root / photo) for mask, photo in _sample(pairs)], listing)
    if look_above:
        files = [listing.root / name for name in _sample(used_images)]
        if all(_measure(file)[1] for file in files):
            namesakes = ((file, next(_find_namesakes_above(file, listing.root), None)) for file in files)
            yield from _describe([(mask, photo) for mask, photo in namesakes if photo], listing)


def _sample(items: Sequence[T]) -> Sequence[T]:
    return items[:: max(1, len(items) // _SAMPLE_SIZE)][:_SAMPLE_SIZE]


def _count_mask_words(path: str) -> int:
    return len(_MASK_WORD.findall(path))


def _get_key(path: str) -> str:
    """Return the part of a file's name that a mask shares with its photo."""
    return _MASK_WORD.sub("", path.rpartition("/")[2].rpartition(".")[0]).strip(" _.-")


def _find_namesakes_above(file: Path, root: Path) -> Iterator[Path]:
    for folders in ("", "*/", "*/*/"):
        for path in root.parent.glob(f"{folders}{glob.escape(file.stem)}.*"):
            if has_image_suffix(path.name) and not path.is_relative_to(root):
                yield path


def _measure(path: Path) -> tuple[tuple[int, int] | None, bool]:
    """Return an image's size, and whether it has as few colours as a mask. An unreadable file has no size."""
    try:
        with open_image(str(path)) as (image, _, _):
            size = image.size
            image.draft(None, (128, 128))
            pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("RGB"))
    except READ_ERRORS:
        return None, False
    colours = (pixels.reshape(-1, 3).astype(int) + _COLOUR_STEP // 2) // _COLOUR_STEP
    _, counts = np.unique(colours, axis=0, return_counts=True)
    return size, np.sort(counts)[-_MASK_COLOURS:].sum() >= _MASK_COVERAGE * len(colours)


def _describe(pairs: list[tuple[Path, Path]], listing: FileListing) -> Iterator[str]:
    """Yield a sentence if most of these pairs are a mask and its photo."""
    confirmed = []
    for mask, photo in pairs:
        mask_size, is_mask = _measure(mask)
        if is_mask and _measure(photo) == (mask_size, False):
            confirmed.append((mask, photo))
    if 2 * len(confirmed) > len(pairs):
        mask, photo = confirmed[0]
        yield (
            f"{mask.relative_to(listing.root).as_posix()} seems to be a mask of {photo}, and would be read as a photo. "
            "Give --data a folder that holds the photos, with their masks in a folder `masks` beside a folder `images`"
        )
