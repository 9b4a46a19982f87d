"""Image files → pixel arrays."""

import io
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
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image

from hpca_mode.data.pixels import joined, over_white, resize, to_pixels, unit_range, with_channels
from hpca_mode.data.scale import Extent, Scale, extent_of
from hpca_mode.data.store import allocate
from hpca_mode.errors import HpcaError
from hpca_mode.support import console

T = TypeVar("T")
#: A name for messages, and a file's path or its content.
Item = tuple[str, str | bytes]
#: EPS would start Ghostscript. Pillow recognises the others, and cannot decode them.
_NEVER = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
_UPRIGHT = dict(
    enumerate(
        ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"), 2
    )
)
#: Pillow's name for a file's layout, where that has 16 bits for each colour.
_DEEP_COLOUR = re.compile(r"\b(RGB.?|LA|CMYK);16([BLN])")
#: Seconds for a file, past which threads pay. Pillow decodes outside the interpreter's lock, but small files mostly
#: wait for it, and threads are then slower than one.
_SLOW = 5e-4
# What Pillow raises on a damaged or oversized file.
_UNREADABLE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    IndexError,
    struct.error,
    Image.DecompressionBombError,
)


@cache
def suffixes() -> dict[str, str]:
    """Suffix → format, of all that the installed Pillow reads."""
    known = Image.registered_extensions()
    found = {suffix: kind for suffix, kind in known.items() if kind in Image.OPEN and kind not in _NEVER}
    return found | {".pnm": "PPM", ".mpo": "JPEG"}


@cache
def _formats() -> list[str]:
    return list(dict.fromkeys(["PNG", "JPEG", *suffixes().values()]))


@contextmanager
def _opened(source: str | bytes, low: bool = False) -> Iterator[tuple[Image.Image, Image.Transpose | None, bool]]:
    """With the turn that makes it upright, and whether it has 16-bit colour, of which Pillow keeps the high bytes.

    Told the opposite byte order, it keeps the `low` ones. It gets no path, since it would map some TIFFs unturned.
    """
    with (
        io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,  # noqa: PTH123
        Image.open(file, formats=_formats()) as image,
    ):
        deep = _DEEP_COLOUR.search(str(image.tile[:1]))
        if deep and deep[1] not in ("RGB", "RGBA", "RGBX"):
            raise ValueError(f"16-bit {deep[1]} would lose its low bits; save it as grey, RGB or RGBA")
        if deep and low:
            swapped = f"{deep[1]};16{'L' if deep[2] == 'B' else 'B'}"
            image.tile = [
                tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
                for tile in image.tile
            ]
        # Pillow's TIFF reader does the turning itself.
        turn = None if image.format == "TIFF" else _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        yield image, Image.Transpose[turn] if turn else None, bool(deep)


def look_at(item: Item) -> tuple[tuple[int, int, int], Extent | None]:
    """C, H, W of the upright image, from its header where that will do; and the extent of pixels over 8 bits."""
    with _opened(item[1]) as (image, turn, deep):
        turned = turn is not None and turn.name in ("TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90")
        extent = extent_of(np.asarray(image), item[0], from_file=True) if image.mode[0] in "IF" else None
        if deep:
            extent = Extent(item[0], "integer", 0, 65535, fractional=False, deep=2)
        height, width = image.size if turned else image.size[::-1]
        return (1 if image.mode in _GREY_MODES else 3, height, width), extent


def read_image(item: Item, scale: Scale) -> np.ndarray:
    """1×C×H×W, upright, grey or RGB."""
    with _opened(item[1]) as (file, turn, deep):
        image = file if turn is None else file.transpose(turn)
        if deep:
            with _opened(item[1], low=True) as (low, _, _):
                values = np.asarray(image, np.uint16) << 8 | np.asarray(low if turn is None else low.transpose(turn))
            return over_white(to_pixels(values.transpose(2, 0, 1)[None], scale.given or (0, 65535)))
        if image.mode[0] in "IF":
            values = np.asarray(image)[None, None]
            return to_pixels(values, scale.ends_of_one(extent_of(values, item[0], from_file=True)))
        mode = "L" if image.mode in _GREY_MODES else "RGB"
        if image.has_transparency_data:
            mode += "A"
        pixels = over_white(np.atleast_3d(np.asarray(image.convert(mode))).transpose(2, 0, 1)[None])
        return to_pixels(pixels, scale.given) if scale.given else pixels


def _in_parallel(
    what: str, work: Callable[[Item], T], items: Iterable[Item], count: int
) -> Iterator[tuple[str, T | str]]:
    """Each item's name, with its result or why there is none."""

    def attempt(item: Item) -> tuple[str, T | str]:
        try:
            return item[0], work(item)
        except _UNREADABLE as error:
            cause = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
            return item[0], f"not a readable image{cause}"

    def of_batch(batch: list[Item]) -> list[tuple[str, T | str]]:
        return list(map(attempt, batch))

    workers, waiting = min(16, os.cpu_count() or 1), iter(items)
    with (
        console.task(what, count) as advance,
        ThreadPoolExecutor(workers) as pool,
        warnings.catch_warnings(action="ignore"),
    ):
        while first := list(islice(waiting, 4)):
            began, probed = time.perf_counter(), of_batch(first)
            is_slow = time.perf_counter() - began > _SLOW * len(first)
            batches = [list(islice(waiting, 32)) for _ in range(workers)]
            for results in (probed, *(pool.map if is_slow else map)(of_batch, batches)):
                yield from results
                advance(len(results))


class Decoded(NamedTuple):
    images: np.ndarray
    #: For each item, whether it is among the images.
    read: np.ndarray
    failed: dict[str, str]
    scale: Scale
    notes: tuple[str, ...] = ()


def read_images(items: Iterable[Item], count: int, shape: tuple[int, int, int], scale: Scale) -> Decoded:
    """The readable images, in order and brought to `shape`."""

    def decode(item: Item) -> np.ndarray:
        return with_channels(resize(read_image(item, scale), *shape[1:]), shape[0])

    images, read, failed, filled = allocate((count, *shape), np.uint8), np.ones(count, bool), {}, 0
    for number, (name, image) in enumerate(_in_parallel("Reading images", decode, items, count)):
        if isinstance(image, str):
            read[number], failed[name] = False, image
            continue
        if image.dtype == np.float32 and images.dtype == np.uint8:  # A deeper file: from here on, all are float32.
            images = joined([images, image])
        images[filled] = (image if images.dtype == np.uint8 else unit_range(image))[0]
        filled += 1
    return Decoded(images[:filled], read, failed, scale)


def decode_all(
    items: Callable[[], Iterable[Item]], training: np.ndarray, side: int | None, given: tuple[float, float] | None
) -> Decoded:
    """The `training` images choose the size and the colour mode. All the images share one scale."""
    sizes, seen, extents, fault = Counter[tuple[int, int]](), Counter[tuple[int, int, int]](), [], ""
    for trains, (name, found) in zip(
        training, _in_parallel("Looking at images", look_at, items(), len(training)), strict=True
    ):
        if isinstance(found, str):
            fault = fault or f"; {name} is {found}"
            continue
        sizes[found[0][1:]] += 1
        seen[found[0]] += int(trains)
        extents += [found[1]] if found[1] else []
    if not +seen:
        raise HpcaError(f"no training image can be read{fault}")
    common = Counter[tuple[int, int]]()
    for shape, count in (+seen).items():
        common[shape[1:]] += count
    height, width = (side, side) if side else min(common, key=lambda size: (-common[size], size[0] * size[1], size))
    shape = max(+seen)[0], height, width
    decoded, notes = read_images(items(), len(training), shape, Scale.settle(extents, given)), []
    if not side and (others := sizes.total() - sizes[height, width]):
        notes.append(f"{others} images are resized to {height}×{width}, the commonest size; --image-size sets another")
    if decoded.failed:
        notes.append(f"{len(decoded.failed)} image files cannot be read, and are left out; `hpca data` names them")
    return decoded._replace(notes=tuple(notes))
