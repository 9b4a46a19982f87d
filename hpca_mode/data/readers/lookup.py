"""Finding the image file that a cell of a table names."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from hpca_mode.data.images import has_image_suffix
from hpca_mode.data.readers.archives import ARCHIVE_SUFFIXES
from hpca_mode.data.readers.listing import make_file_stamp
from hpca_mode.data.readers.split_names import guess_role
from hpca_mode.data.text import normalize_unicode

#: How a manifest names a row of an array or of a Parquet file, as in `a.npz/x_train[7]`.
ROW_REFERENCE = re.compile(r"(?P<file>.*)\[(?P<row>\d{1,15})\]")
_PADDED_NUMBER = re.compile(r"^0*(\d+)(\.0)?$")


class ImageLookup(Protocol):
    """A way to find images by the names that a table gives them."""

    #: The paths of the images.
    images: list[str]

    def find(self, cell: str, folders: Sequence[str] = (), role: str = "") -> list[int]:
        """Return the indices in `images` of those that the cell may name.

        If there are several, those in the first of `folders` that has any are preferred, and then those in a folder
        that is named after the split `role`.
        """


class PartialPathLookup:
    """An `ImageLookup` for a known list of images. A cell may omit folders, the suffix and leading zeros.

    The images whose indices are in `masks` are found only by a cell that gives their folder.
    """

    def __init__(self, images: list[str], masks: Iterable[int] = ()) -> None:
        self.images = images
        self._masks = set(masks)
        folders = {image.rpartition("/")[0] for image in images}
        folder_parts = [_split_path(f"{folder}/")[:-1] for folder in folders]
        self.folder_names = set().union(*folder_parts)
        self._max_depth = 1 + max(map(len, folder_parts), default=0)
        #: For each depth, the sorted hashes of the paths' last parts, and the image of each. This is far smaller than
        #: a dictionary of the paths.
        self._indexes: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def find(self, cell: str, folders: Sequence[str] = (), role: str = "") -> list[int]:
        cell = normalize_unicode(cell).replace("\\", "/").removeprefix("./")
        parts = _split_path(cell)
        name = cell.rpartition("/")[2]

        longest_first = (parts[start:] for start in range(len(parts)))
        indices = self._match_first(longest_first)
        if len(indices) > 1:
            indices = self._match_first(_split_path(f"{folder}/{cell}") for folder in folders) or indices
        if len(parts) == 1:
            indices = [index for index in indices if index not in self._masks]
        paths = {index: normalize_unicode(self.images[index]) for index in indices}

        # A suffix or a folder that the cell does give must not contradict the path.
        if has_image_suffix(name):
            suffix = name[name.rfind(".") :]
            indices = [index for index in indices if suffix in paths[index]]
        if len(parts) > 1:
            indices = [index for index in indices if self._could_be_in_folder(paths[index], parts[-2])]

        # Among several matches, prefer the exact spelling, and then the folder of the row's split.
        if len(indices) > 1:
            for ending in (name, cell):
                indices = [index for index in indices if is_spelled_as(paths[index], ending)] or indices
            indices = [index for index in indices if role in _guess_folder_roles(paths[index])] or indices
        return indices

    def _match_first(self, endings: Iterable[tuple[str, ...]]) -> list[int]:
        """Return the images whose paths end in the first of these endings that matches any."""
        for ending in endings:
            hashes, indices = self._get_index(min(len(ending), self._max_depth))
            start = hashes.searchsorted(hash(ending), "left")
            stop = hashes.searchsorted(hash(ending), "right")
            if start < stop:
                return indices[start:stop].tolist()
        return []

    def _get_index(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        if depth not in self._indexes:
            hashes = np.fromiter((hash(_split_path(image)[-depth:]) for image in self.images), np.int64)
            order = hashes.argsort(kind="stable")
            self._indexes[depth] = (hashes[order], order)
        return self._indexes[depth]

    def _could_be_in_folder(self, path: str, folder: str) -> bool:
        """Allow for a folder that was renamed after the table was written. But `test/4.png` is never `train/4.png`."""
        if folder in self.folder_names:
            return folder in _split_path(path)
        role = guess_role(folder)
        path_roles = _guess_folder_roles(path)
        return not role or not path_roles or role in path_roles


class FullPathLookup:
    """An `ImageLookup` for cells that are complete paths, either absolute or relative to `root`.

    A path may lead into an archive, or name a row of an array or of a Parquet file. `images` starts empty, and grows as
    images are found.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.images: list[str] = []
        self._indices: dict[str, int] = {}
        self._hash = hashlib.sha256()

    @property
    def stamp(self) -> str:
        """A value that changes whenever one of the files that were found does."""
        return self._hash.hexdigest()

    def find(self, cell: str, folders: Sequence[str] = (), role: str = "") -> list[int]:
        name = os.fsdecode(cell.encode()).replace("\\", "/").removeprefix("./")
        if name not in self._indices:
            file = self._find_file_on_disk(name)
            if not file:
                return []
            self._hash.update(make_file_stamp(file))
            self._indices[name] = len(self.images)
            self.images.append(name)
        return [self._indices[name]]

    def _find_file_on_disk(self, name: str) -> str | None:
        """Return the image file, or the file that contains the image. `os.path` is much faster than pathlib here."""
        reference = ROW_REFERENCE.fullmatch(name)
        path = os.path.join(self.root, reference["file"] if reference else name)  # noqa: PTH118
        existing = path
        while not os.path.exists(existing):  # noqa: PTH110
            existing = os.path.dirname(existing)  # noqa: PTH120
        if reference:
            is_valid = existing.lower().endswith((".npz", ".parquet", *ARCHIVE_SUFFIXES))
        elif existing == path:
            is_valid = has_image_suffix(existing)
        else:
            is_valid = existing.lower().endswith(ARCHIVE_SUFFIXES)
        return existing if is_valid else None


def is_spelled_as(path: str, ending: str) -> bool:
    """Return whether a path ends in exactly these folders and this file name, with or without its suffix."""
    return f"/{ending}." in f"/{path}."


def _split_path(path: str) -> tuple[str, ...]:
    """Split a path into its parts, without what a table may have changed: the suffix, and zeros around a number."""
    path = normalize_unicode(path).replace("\\", "/")
    while has_image_suffix(path):
        path = path.rpartition(".")[0]
    return tuple(map(_strip_zeros, path.split("/")))


def _strip_zeros(part: str) -> str:
    if part.startswith("0") or part.endswith(".0"):  # This test is much faster than the regular expression.
        return _PADDED_NUMBER.sub(r"\1", part)
    return part


def _guess_folder_roles(path: str) -> list[str]:
    roles = map(guess_role, path.split("/")[:-1])
    return [role for role in roles if role]
