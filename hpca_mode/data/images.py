"""Image files → pixel arrays."""

import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hpca_mode import console
from hpca_mode.data.pixels import (
    check_fits,
    over_white,
    resize,
    to_pixels,
    unit_range,
    white_level,
    with_channels,
)

SUFFIXES = {
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pbm",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
# What Pillow raises on a damaged or oversized file.
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def why_unreadable(error: Exception) -> str:
    return "not a readable image" + ("" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})")


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(path, formats=_FORMATS)


def image_shape(path: Path) -> tuple[int, int, int]:
    """C, H, W of the upright image, from its header where the format allows."""
    with _open(path) as image:
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        height, width = image.size if turned else image.size[::-1]  # Pillow's TIFF reader has turned it already.
        return 1 if image.mode in _GREY_MODES else 3, height, width


def read_image(path: Path) -> np.ndarray:
    """1×C×H×W, upright, grey or RGB."""
    with _open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode[0] in "IF":
        values = np.asarray(image)[None, None]
        return to_pixels(values, white_level(values, "it") if image.mode == "F" else 65535)
    mode = ("L" if image.mode in _GREY_MODES else "RGB") + "A" * image.has_transparency_data
    return over_white(np.atleast_3d(np.asarray(image.convert(mode))).transpose(2, 0, 1)[None])


def read_images(paths: list[Path], shape: tuple[int, int, int]) -> tuple[np.ndarray, dict[Path, str]]:
    """The readable images, in order and brought to `shape`; and why the others are not."""
    check_fits(2 * len(paths) * shape[0] * shape[1] * shape[2], f"{len(paths):,} images of {shape[1]}×{shape[2]}")
    images, count, failed = np.empty((len(paths), *shape), np.uint8), 0, {}
    with console.task("Reading images", len(paths)) as advance:
        for path in paths:
            advance(1)
            try:
                image = with_channels(resize(read_image(path), *shape[1:]), shape[0])
            except UNREADABLE as error:
                failed[path] = why_unreadable(error)
                continue
            if image.dtype != images.dtype:  # A 16-bit file: from here on, all are float32.
                images, image = unit_range(images), unit_range(image)
            images[count] = image[0]
            count += 1
    return images[:count], failed
