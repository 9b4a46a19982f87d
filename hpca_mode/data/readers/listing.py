"""The files under a folder, or in an archive."""

import hashlib
import lzma
import os
import tarfile
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from hpca_mode.data.images import suffixes
from hpca_mode.data.store import room_for
from hpca_mode.errors import HpcaError

ARCHIVES = ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"
ZIP_FAULTS = zipfile.BadZipFile, zlib.error, EOFError
_SYSTEM = "__MACOSX", "__pycache__", "@eaDir"


def cut_off(path: object, error: Exception) -> HpcaError:
    return HpcaError(f"{path} is cut off or damaged ({' '.join(str(error).split())}); copy it or save it again")


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in suffixes()


def stamp_of(path: str | Path) -> bytes:
    stat = os.stat(path)  # noqa: PTH116 (pathlib takes seconds over a large data set)
    return ascii((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()  # Every write moves ctime.


class Listing:
    """Sorted paths below the root, and what is left out with the reason. `stamp` changes when any file does."""

    def __init__(self, root: Path) -> None:
        self.root, self.stamp = root, hashlib.sha256()
        self.images: list[str] = []
        self.others: list[str] = []
        self.left_out: dict[str, str] = {}
        self._walk("", frozenset())

    def _walk(self, folder: str, above: frozenset[Path]) -> None:
        if (real := (self.root / folder).resolve()) in above:
            self.left_out[folder.rstrip("/")] = "a link to a folder above it"
            return
        for name in sorted(os.listdir(real)):  # noqa: PTH208
            path = f"{real}/{name}"
            if name.startswith(".") or name in _SYSTEM:
                self.left_out[folder + name] = "hidden, or made by the system"
            elif os.path.isfile(path):  # noqa: PTH113
                self.stamp.update(stamp_of(path) + ascii(folder).encode())
                (self.images if is_image(name) else self.others).append(folder + name)
            elif Path(path).is_dir():
                self._walk(f"{folder}{name}/", above | {real})
            else:
                self.left_out[folder + name] = "a broken link"

    def ending(self, *endings: str) -> list[str]:
        return [name for name in self.others if name.lower().endswith(endings)]


class Unpacker(ExitStack):
    """Lets a path lead through an archive, as `pets.zip/cat/1.png` does. What it unpacks is removed when it closes."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = cache(self._folder)

    def file(self, path: str) -> str:
        folder, name = os.path.split(path)
        return f"{self.folder(folder)}/{name}"

    def _folder(self, path: str) -> str:
        real = path if Path(path).is_dir() else self.file(path)
        if not (real.lower().endswith(ARCHIVES) and Path(real).is_file()):
            return real
        try:
            return self._unzip(real) if real.lower().endswith(".zip") else self._untar(real)
        except (tarfile.FilterError, RuntimeError) as error:  # A link that leads outside, a password, a rare format.
            raise HpcaError(
                f"{path} cannot be unpacked here ({error}); unpack it, and give --data the folder"
            ) from error
        except (*ZIP_FAULTS, tarfile.TarError, lzma.LZMAError, KeyError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # The disk's fault. A bad checksum has no number.
                raise
            raise cut_off(path, error) from error

    def _scratch(self, size: int, path: str) -> str:
        return self.enter_context(tempfile.TemporaryDirectory(dir=room_for(size, f"{path}, unpacked,")))

    def _unzip(self, path: str) -> str:
        try:  # macOS and Linux write UTF-8 names, often without saying so.
            archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(path)
        with archive:
            for member in archive.infolist():
                member.filename = os.fsdecode(member.filename.replace("\\", "/").encode())
            folder = self._scratch(sum(member.file_size for member in archive.infolist()), path)
            archive.extractall(folder, archive.infolist())  # It drops a name's `..` and its leading `/`.
        return folder

    def _untar(self, path: str) -> str:
        with tarfile.open(path) as archive:
            folder = self._scratch(sum(member.size for member in archive), path)
            archive.extractall(folder, filter="data")
            archive.fileobj.seek(archive.offset)  # tarfile takes a cut or damaged header for the archive's end.
            if set(archive.fileobj.read(2**24)) != {0}:
                raise EOFError("it does not end as a tar archive does")
        return folder
