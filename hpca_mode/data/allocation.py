"""Allocation of image arrays: in memory if they are small, and otherwise in a memory-mapped temporary file."""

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

#: Larger arrays are memory-mapped.
MAX_IN_MEMORY_BYTES = 2**25
_VALUES_PER_CHUNK = 2**22
_USE_LESS_DATA = "use a smaller --image-size, or fewer images"


def check_fits_in_memory(num_bytes: int, description: str) -> None:
    """Raise HpcaError if less than `num_bytes` of memory is free. `description` says what the memory is for."""
    free_bytes = free_memory()
    if num_bytes > free_bytes:
        raise HpcaError(
            f"{description} would need {num_bytes / GIB:.1f} GiB of memory, but only {free_bytes / GIB:.1f} GiB is "
            f"free; {_USE_LESS_DATA}"
        )


def find_scratch_folder(num_bytes: int, description: str) -> Path:
    """Return a folder to which `num_bytes` can be written.

    This is the cache folder or, if that is read-only, the system's temporary folder.

    Raises:
        HpcaError: If the folder's disk has too little free space. `description` says what the space is for.
    """
    folder = cache_folder()
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not os.access(nearest_existing, os.W_OK):
        folder = Path(tempfile.gettempdir())
    folder.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(folder).free
    if num_bytes > free_bytes:
        raise HpcaError(
            f"{description} would need {num_bytes / GIB:.1f} GiB of disk, but {folder} has only "
            f"{free_bytes / GIB:.1f} GiB free; set HPCA_CACHE to a folder with more space, or {_USE_LESS_DATA}"
        )
    return folder


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an uninitialised array of images, which is memory-mapped if it is large.

    The file behind a mapped array has no name, so it disappears with the array.
    """
    num_bytes = prod(shape) * np.dtype(dtype).itemsize
    if num_bytes <= MAX_IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    description = f"{shape[0]:,} images of {'×'.join(map(str, shape[1:]))}"
    folder = find_scratch_folder(2 * num_bytes, description)  # The cache will hold a second copy.
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            # Reserve the space now. Writing to a mapped file on a full disk would kill the process.
            os.posix_fallocate(file.fileno(), 0, num_bytes)
        return np.memmap(file, dtype, "r+", shape=shape)


def chunk_slices(num_images: int, values_per_image: int) -> Iterator[slice]:
    """Yield consecutive slices that cover the images, each with about four million values."""
    step = max(1, _VALUES_PER_CHUNK // max(1, values_per_image))
    for start in range(0, num_images, step):
        yield slice(start, min(start + step, num_images))
