"""The files under a folder."""

import hashlib
import os
from pathlib import Path

from hpca_mode.data.images import suffixes

#: A file's path below the root, in parts.
Parts = tuple[str, ...]
_SYSTEM = "__MACOSX", "__pycache__", "@eaDir"


class Listing:
    """Its images, its other files, and what is left out with the reason. `stamp` changes when any file does."""

    def __init__(self, root: Path) -> None:
        self.root, self._stamp = root, hashlib.sha256()
        self.images: list[Parts] = []
        self.others: list[Parts] = []
        self.left_out: dict[str, str] = {}
        self._walk((), frozenset())
        self.stamp = self._stamp.hexdigest()

    def path(self, parts: Parts) -> str:
        return os.sep.join((str(self.root), *parts))  # noqa: PTH118 (pathlib takes seconds over a large data set)

    def _walk(self, folder: Parts, above: frozenset[Path]) -> None:
        if (real := Path(self.path(folder)).resolve()) in above:
            self.left_out["/".join(folder)] = "a link to a folder above it"
            return
        with os.scandir(real) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        for entry in entries:
            parts = (*folder, entry.name)
            if entry.name.startswith(".") or entry.name in _SYSTEM:
                self.left_out["/".join(parts)] = "hidden, or made by the system"
            elif entry.is_dir():
                self._walk(parts, above | {real})
            elif not entry.is_file():
                self.left_out["/".join(parts)] = "a broken link"
            else:
                stat = entry.stat()  # ctime moves with every write, even where the size and mtime were kept.
                self._stamp.update(ascii((parts, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
                (self.images if entry.name[entry.name.rfind(".") :].lower() in suffixes() else self.others).append(
                    parts
                )

    def ending(self, *endings: str) -> list[Parts]:
        return [parts for parts in self.others if parts[-1].lower().endswith(endings)]
