"""Decoding image files into arrays of pixels, with Pillow."""

import io
import math
import os
import re
import struct
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from statistics import fmean
from typing import IO, NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageFile

from hpca_mode.data.allocation import allocate
from hpca_mode.data.pages import UnreadPagesError, check_reads_every_band, check_tiff_bands, is_animation
from hpca_mode.data.pixels import (
    concatenate_images,
    convert_shape,
    remove_alpha,
    resize_image,
    to_stored_pixels,
    to_unit_range,
)
from hpca_mode.data.scale import PixelScale, ValueRange, measure_range
from hpca_mode.errors import HpcaError
from hpca_mode.support import console

T = TypeVar("T")

#: Opening an EPS file would start Ghostscript. Pillow recognises the other formats, but cannot decode them.
_EXCLUDED_FORMATS = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
#: The transpose that makes an image upright, for each value of its EXIF orientation tag.
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TRANSPOSES_THAT_SWAP_SIDES = {_TRANSPOSES[orientation] for orientation in (5, 6, 7, 8)}
#: Pillow's raw modes with 16 bits for each of several channels, such as `RGB;16B`. The last letter is the byte order.
_16_BIT_COLOUR = re.compile(r"\b(?P<channels>RGB.?|LA|CMYK);16(?P<byte_order>[BLN])")
#: What Pillow raises for a damaged or oversized file.
READ_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    IndexError,
    struct.error,
    Image.DecompressionBombError,
)

#: Threads are used only if a file takes longer than this. Pillow releases the GIL while it decodes, but with small
#: files the threads mostly wait for it, and are slower than a single one.
_MIN_SECONDS_FOR_THREADS = 5e-4
_MAX_THREADS = 16
_FILES_PER_THREAD = 32

#: A few animations among photos are pictures too. Where they are more, their frames are part of the data.
_MAX_ANIMATION_SHARE = 0.05
_USE_AN_ARRAY = (
    "Save the images as an N×C×H×W array in an .npz, which keeps every band, or list the files to read in a manifest"
)


class EncodedImage(NamedTuple):
    """An image file that has not been decoded yet."""

    #: Its name in messages.
    name: str
    #: Its path, or its content.
    source: str | bytes


class ImageInfo(NamedTuple):
    """What must be known about an image file before a data set's shape and scale can be chosen."""

    #: The (C, H, W) of the upright image.
    shape: tuple[int, int, int]
    #: The range of its values, if it has more than 8 bits per channel.
    value_range: ValueRange | None
    is_animation: bool


class DecodedImages(NamedTuple):
    """The result of decoding many image files."""

    #: The readable images, in order, N×C×H×W.
    images: np.ndarray
    #: For each file, whether it is among the images.
    was_read: np.ndarray
    #: The reason for each file that could not be read, by its name.
    failed: dict[str, str]
    scale: PixelScale
    notes: tuple[str, ...] = ()


class _OpenImage(NamedTuple):
    image: Image.Image
    #: The transpose that makes it upright, if it needs one.
    transpose: Image.Transpose | None
    is_16_bit_colour: bool

    def upright(self) -> Image.Image:
        return self.image if self.transpose is None else self.image.transpose(self.transpose)


class _Unreadable(NamedTuple):
    reason: str
    #: Whether the file is sound, but has pages or bands that cannot be read.
    is_sound: bool = False


def has_image_suffix(name: str) -> bool:
    """Return whether a file name ends in the suffix of a format that the installed Pillow can decode."""
    return name[name.rfind(".") :].lower() in _get_formats_by_suffix()


@cache
def _get_formats_by_suffix() -> dict[str, str]:
    registered = Image.registered_extensions()  # This also fills Image.OPEN.
    readable = set(Image.OPEN) - _EXCLUDED_FORMATS
    return {suffix: name for suffix, name in registered.items() if name in readable} | {".pnm": "PPM", ".mpo": "JPEG"}


@cache
def _get_formats_to_try() -> list[str]:
    return list(dict.fromkeys(["PNG", "JPEG", *_get_formats_by_suffix().values()]))


def _identify(file: IO[bytes]) -> ImageFile.ImageFile:
    try:
        return Image.open(file, formats=_get_formats_to_try())
    except Image.UnidentifiedImageError:
        check_tiff_bands(file)
        raise


@contextmanager
def open_image(source: str | bytes, low_bytes: bool = False) -> Iterator[_OpenImage]:
    """Open an image without decoding it.

    Of 16-bit colour, Pillow keeps only the high byte of each value. With `low_bytes`, it keeps the low byte instead.
    """
    # Pillow is given a file object. Given a path, it would memory-map some TIFF files without turning them upright.
    with (
        io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,  # noqa: PTH123
        _identify(file) as image,
    ):
        check_reads_every_band(image)
        raw_mode = _16_BIT_COLOUR.search(str(image.tile[:1]))
        if raw_mode and raw_mode["channels"] not in ("RGB", "RGBA", "RGBX"):
            raise ValueError(f"16-bit {raw_mode['channels']} would lose its low bits; save it as grey, RGB or RGBA")
        if raw_mode and low_bytes:
            opposite_order = "L" if raw_mode["byte_order"] == "B" else "B"
            _set_raw_mode(image, f"{raw_mode['channels']};16{opposite_order}")
        transpose = None
        if image.format != "TIFF":  # Pillow's TIFF reader turns the image upright by itself.
            transpose = _TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        yield _OpenImage(image, transpose, is_16_bit_colour=bool(raw_mode))


def _set_raw_mode(image: ImageFile.ImageFile, raw_mode: str) -> None:
    """Tell Pillow's decoder that the file's bytes are laid out as `raw_mode` says."""
    tiles = []
    for tile in image.tile:
        arguments = (raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
        tiles.append(tile._replace(args=arguments))
    image.tile = tiles


def _is_wide_grey(image: Image.Image) -> bool:
    """Return whether the image is grey with more than 8 bits, as integers or as floats."""
    return image.mode[0] in "IF"


def inspect_image(file: EncodedImage) -> ImageInfo:
    """Return an image's shape and range of values. Only a grey image of more than 8 bits has to be decoded for this."""
    with open_image(file.source) as (image, transpose, is_16_bit_colour):
        value_range = None
        if is_16_bit_colour:
            value_range = ValueRange(file.name, "integer", low=0, high=65535, is_16_bit_file=True)
        elif _is_wide_grey(image):
            value_range = measure_range(np.asarray(image), file.name, from_file=True)
        channels = 1 if image.mode in _GREY_MODES else 3
        width, height = image.size
        if transpose in _TRANSPOSES_THAT_SWAP_SIDES:
            width, height = height, width
        return ImageInfo((channels, height, width), value_range, is_animation(image))


def read_image(file: EncodedImage, scale: PixelScale, size: tuple[int, int] | None = None) -> np.ndarray:
    """Decode one image to 1×C×H×W: upright, grey or RGB, and over white where it is transparent.

    An ordinary 8-bit image is also resized to `size`, (H, W), which spares a large array. It gets the same pixels as
    from `pixels.resize`, which the caller must apply to any other image.
    """
    with open_image(file.source) as opened:
        image = opened.upright()
        if opened.is_16_bit_colour:
            with open_image(file.source, low_bytes=True) as low_bytes:
                values = np.asarray(image, np.uint16) << 8 | np.asarray(low_bytes.upright())
            return remove_alpha(to_stored_pixels(values.transpose(2, 0, 1)[None], scale.given or (0, 65535)))
        if _is_wide_grey(image):
            values = np.asarray(image)[None, None]
            value_range = measure_range(values, file.name, from_file=True)
            return to_stored_pixels(values, scale.find_or_infer_limits(value_range))
        mode = "L" if image.mode in _GREY_MODES else "RGB"
        if image.has_transparency_data:
            mode += "A"
        if image.mode != mode:
            image = image.convert(mode)
        if size and mode in ("L", "RGB") and not scale.given:
            image = resize_image(image, *size)
        values = np.atleast_3d(np.asarray(image))
        pixels = remove_alpha(values.transpose(2, 0, 1)[None])
        return to_stored_pixels(pixels, scale.given) if scale.given else pixels


def _map_files(
    function: Callable[[EncodedImage], T], files: Iterable[EncodedImage], count: int, description: str
) -> Iterator[tuple[str, T | _Unreadable]]:
    """Yield each file's name with the function's result, in order, under a progress bar.

    The files are taken in rounds. A round uses threads unless the files of the one before it were quick.
    """

    def try_file(file: EncodedImage) -> T | _Unreadable:
        try:
            return function(file)
        except UnreadPagesError as error:
            return _Unreadable(str(error), is_sound=True)
        except Image.UnidentifiedImageError:
            return _Unreadable("not a readable image")
        except READ_ERRORS as error:
            return _Unreadable(f"not a readable image ({error})")

    def time_file(file: EncodedImage) -> tuple[T | _Unreadable, float]:
        start = time.thread_time()  # This clock stops while the thread waits for the GIL.
        return try_file(file), time.thread_time() - start

    num_threads = min(_MAX_THREADS, os.cpu_count() or 1)
    remaining = iter(files)
    seconds_per_file = math.inf
    with (
        console.task(description, count) as advance,
        ThreadPoolExecutor(num_threads) as pool,
        warnings.catch_warnings(action="ignore"),
    ):
        while True:
            batch = list(islice(remaining, _FILES_PER_THREAD * num_threads))
            if not batch:
                return
            map_batch = pool.map if seconds_per_file > _MIN_SECONDS_FOR_THREADS else map
            results, seconds = zip(*map_batch(time_file, batch), strict=True)
            seconds_per_file = fmean(seconds)
            yield from zip((file.name for file in batch), results, strict=True)
            advance(len(batch))


def read_images(
    files: Iterable[EncodedImage], count: int, shape: tuple[int, int, int], scale: PixelScale
) -> DecodedImages:
    """Decode `count` files, and convert each image to `shape`, which is (C, H, W). Unreadable files are skipped."""

    def decode(file: EncodedImage) -> np.ndarray:
        return convert_shape(read_image(file, scale, shape[1:]), shape)

    images = allocate((count, *shape), np.uint8)
    was_read = np.ones(count, bool)
    failed = {}
    num_read = 0
    for index, (name, image) in enumerate(_map_files(decode, files, count, "Reading images")):
        if isinstance(image, _Unreadable):
            was_read[index] = False
            failed[name] = image.reason
            continue
        if image.dtype == np.float32 and images.dtype == np.uint8:
            # This image does not fit 8 bits. Concatenating it converts all to float32, and adds one spare row.
            images = concatenate_images([images, image])
        images[num_read] = image[0] if images.dtype == np.uint8 else to_unit_range(image[0])
        num_read += 1
    return DecodedImages(images[:num_read], was_read, failed, scale)


def decode_dataset_images(
    list_files: Callable[[], Iterable[EncodedImage]],
    is_training: np.ndarray,
    image_size: int | None,
    pixel_range: tuple[float, float] | None,
) -> DecodedImages:
    """Decode all the images of a data set to one shape and one scale.

    The images are RGB if any training image is, and otherwise grey.

    Args:
        list_files: A function that lists the files. It is called twice: to inspect them, and then to decode them.
        is_training: For each file, whether it is a training image.
        image_size: The side to resize to. By default the size is the most common one among the training images.
        pixel_range: The values of black and white. By default they are inferred from all the images.

    Raises:
        HpcaError: If no training image can be read, pages or bands would be lost, or the scale cannot be inferred.
    """
    count = len(is_training)
    all_sizes: Counter[tuple[int, int]] = Counter()
    training_sizes: Counter[tuple[int, int]] = Counter()
    channels = 1
    ranges = []
    animations = []
    first_failure = ""
    inspections = _map_files(inspect_image, list_files(), count, "Inspecting images")
    for is_training_image, (name, info) in zip(is_training, inspections, strict=True):
        if isinstance(info, _Unreadable):
            if info.is_sound:
                raise HpcaError(f"{name} is {info.reason}. {_USE_AN_ARRAY}")
            first_failure = first_failure or f"; {name} is {info.reason}"
            continue
        if info.is_animation:
            animations.append(name)
        all_sizes[info.shape[1:]] += 1
        if is_training_image:
            training_sizes[info.shape[1:]] += 1
            channels = max(channels, info.shape[0])
        if info.value_range:
            ranges.append(info.value_range)
    if not training_sizes:
        raise HpcaError(f"no training image can be read{first_failure}")
    if len(animations) > _MAX_ANIMATION_SHARE * count:
        raise HpcaError(
            f"{len(animations):,} files, such as {animations[0]}, have several frames, and only the first would be "
            f"read. {_USE_AN_ARRAY}"
        )

    height, width = (image_size, image_size) if image_size else _find_most_common_size(training_sizes)
    decoded = read_images(list_files(), count, (channels, height, width), PixelScale.infer(ranges, pixel_range))

    notes = []
    if animations:
        notes.append(
            f"{len(animations):,} files, such as {animations[0]}, are animations, and their first frame is read"
        )
    num_resized = all_sizes.total() - all_sizes[height, width]
    if num_resized and not image_size:
        notes.append(
            f"{num_resized} images are resized to {height}×{width}, the most common size; "
            "use --image-size to choose another"
        )
    if decoded.failed:
        notes.append(f"{len(decoded.failed)} image files cannot be read, and are left out; `hpca data` lists them")
    return decoded._replace(notes=tuple(notes))


def _find_most_common_size(counts: Counter[tuple[int, int]]) -> tuple[int, int]:
    """Return the most common (height, width). A tie goes to the smallest area."""
    return min(counts, key=lambda size: (-counts[size], size[0] * size[1], size))
