"""Room for images: in memory while they are few, and otherwise in a file that is mapped."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from hpca_mode.errors import HpcaError
from hpca_mode.support.files import cache_folder
from hpca_mode.support.memory import GIB, free_memory

#: Arrays over this many bytes are mapped.
MAPPED = 2**25
_SMALLER = "use a smaller --image-size, or fewer images"


def check_fits(size: int, what: str) -> None:
    if size > (free := free_memory()):
        raise HpcaError(
            f"{what} would need {size / GIB:.1f} GiB of memory, and {free / GIB:.1f} GiB is free; {_SMALLER}"
        )


def room_for(size: int, what: str) -> Path:
    """The cache folder or, where that is read-only, the system's temporary one."""
    nearest = next(path for path in (cache_folder(), *cache_folder().absolute().parents) if path.exists())
    folder = cache_folder() if os.access(nearest, os.W_OK) else Path(tempfile.gettempdir())
    folder.mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(folder).free):
        raise HpcaError(
            f"{what} would need {size / GIB:.1f} GiB of disk, and {folder} has {free / GIB:.1f} GiB free; "
            f"set HPCA_CACHE to a folder with room, or {_SMALLER}"
        )
    return folder


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A mapped array's file has no name, so it vanishes with the array."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size <= MAPPED:
        return np.empty(shape, dtype)
    what = f"{shape[0]:,} images of {'×'.join(map(str, shape[1:]))}"
    with tempfile.TemporaryFile(dir=room_for(2 * size, what)) as file:  # The cache will hold a second copy.
        if hasattr(os, "posix_fallocate"):  # Else a disk that fills up meanwhile would kill the process.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, dtype, "r+", shape=shape)


def spans(count: int, values_each: int) -> Iterator[slice]:
    """Runs of images that hold about four million values."""
    step = max(1, 2**22 // max(1, values_each))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
