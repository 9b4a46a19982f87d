"""Listing the files below a folder.

This module uses `os.path` for each file, since pathlib would take seconds for a large data set.
"""

import hashlib
import os
from pathlib import Path

from hpca_mode.data.images import has_image_suffix
from hpca_mode.support.files import cache_folder

_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")


def make_file_stamp(path: str | Path) -> bytes:
    """Return a value that changes whenever the file does. Every write changes ctime, even if mtime is reset."""
    stat = os.stat(path)  # noqa: PTH116
    return ascii((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()


class FileListing:
    """The files below a folder, as sorted paths that are relative to it. Symbolic links are followed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        #: The files that have the suffix of an image.
        self.images: list[str] = []
        self.other_files: list[str] = []
        #: The reason for each file or folder that is skipped, by its path.
        self.left_out: dict[str, str] = {}
        self._hash = hashlib.sha256()
        self._walk("", ancestors=frozenset())

    @property
    def stamp(self) -> object:
        """JSON data that changes whenever a file is added, removed or modified."""
        return self._hash.hexdigest(), self.left_out

    def find_by_suffix(self, *suffixes: str) -> list[str]:
        """Return those of `other_files` that have one of these suffixes."""
        return [name for name in self.other_files if name.lower().endswith(suffixes)]

    def _walk(self, folder: str, ancestors: frozenset[Path]) -> None:
        """Add the files below `folder`, which is empty or ends in a slash."""
        real_folder = (self.root / folder).resolve()
        if real_folder in ancestors:
            self.left_out[folder.rstrip("/")] = "a link to a folder above it"
            return
        for name in sorted(os.listdir(real_folder)):  # noqa: PTH208
            path = f"{real_folder}/{name}"
            if name.startswith(".") or name in _SYSTEM_FOLDERS:
                self.left_out[folder + name] = "hidden, or made by the system"
            elif os.path.isfile(path):  # noqa: PTH113
                self._hash.update(make_file_stamp(path) + ascii(folder).encode())
                files = self.images if has_image_suffix(name) else self.other_files
                files.append(folder + name)
            elif Path(path, "run.json").is_file() and Path(path, "runs.csv").is_file():
                self.left_out[folder + name] = "a run folder, whose figures are not data"
            elif Path(path) == cache_folder().resolve():
                self.left_out[folder + name] = "the cache of hpca-mode"
            elif Path(path).is_dir():
                self._walk(f"{folder}{name}/", ancestors | {real_folder})
            else:
                self.left_out[folder + name] = "a broken link"
