"""Reading files inside zip and tar archives, by unpacking them to temporary folders."""

import lzma
import os
import tarfile
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from hpca_mode.data.allocation import find_scratch_folder
from hpca_mode.errors import HpcaError

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
#: What `zipfile` raises for a damaged file.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)
_MAX_TAR_MEMBERS_TO_LIST = 2000


def make_damaged_file_error(path: str | Path, cause: Exception) -> HpcaError:
    """Return the error for an archive that is cut off or damaged."""
    return HpcaError(f"{path} is cut off or damaged ({' '.join(str(cause).split())}); copy it or save it again")


def list_first_members(path: Path) -> list[str] | None:
    """Return the paths of the files in an archive, or None if it is damaged.

    A tar file has no index, and listing all of it could take minutes. So only its first files are returned.
    """
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zip_file:
                return [member.filename.replace("\\", "/") for member in zip_file.infolist() if not member.is_dir()]
        with tarfile.open(path) as tar_file:
            return [member.name for member in islice(tar_file, _MAX_TAR_MEMBERS_TO_LIST) if member.isfile()]
    except (*ZIP_ERRORS, tarfile.TarError, lzma.LZMAError, OSError):
        return None


class Unpacker(ExitStack):
    """A context manager that resolves paths that lead into an archive, such as `pets.zip/cat/1.png`.

    Each archive is unpacked once, when it is first needed. The unpacked files are deleted on exit.
    """

    def __init__(self) -> None:
        super().__init__()
        self._real_folders: dict[str, str] = {}

    def resolve_file(self, path: str) -> str:
        """Return a path at which the file can be opened."""
        folder, name = os.path.split(path)
        return f"{self.resolve_folder(folder)}/{name}"

    def resolve_folder(self, path: str) -> str:
        """Return a path at which the contents of a folder or an archive can be listed."""
        if path not in self._real_folders:
            real_path = path if Path(path).is_dir() else self.resolve_file(path)
            if real_path.lower().endswith(ARCHIVE_SUFFIXES) and Path(real_path).is_file():
                real_path = self._unpack(real_path, location=path)
            self._real_folders[path] = real_path
        return self._real_folders[path]

    def _unpack(self, path: str, location: str) -> str:
        try:
            return self._unzip(path) if path.lower().endswith(".zip") else self._untar(path)
        except (tarfile.FilterError, RuntimeError) as error:  # A link that leads outside, a password or a rare format.
            raise HpcaError(
                f"{location} cannot be unpacked automatically ({error}); unpack it, and pass the folder to --data"
            ) from error
        except (*ZIP_ERRORS, tarfile.TarError, lzma.LZMAError, KeyError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise  # The disk has failed. A bad checksum is an OSError too, but has no error number.
            raise make_damaged_file_error(location, error) from error

    def _make_temporary_folder(self, num_bytes: int, archive_path: str) -> str:
        parent = find_scratch_folder(num_bytes, f"unpacking {archive_path}")
        return self.enter_context(tempfile.TemporaryDirectory(dir=parent))

    def _unzip(self, path: str) -> str:
        try:
            # macOS and Linux write UTF-8 names, often without setting the flag that says so.
            archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(path)
        with archive:
            members = archive.infolist()
            for member in members:
                member.filename = os.fsdecode(member.filename.replace("\\", "/").encode())
            folder = self._make_temporary_folder(sum(member.file_size for member in members), path)
            archive.extractall(folder, members)  # This drops any `..` and any leading `/` from the names.
        return folder

    def _untar(self, path: str) -> str:
        with tarfile.open(path) as archive:
            folder = self._make_temporary_folder(sum(member.size for member in archive), path)
            archive.extractall(folder, filter="data")
            # tarfile takes a cut or damaged header for the end of the archive. A real end is a run of zeros.
            archive.fileobj.seek(archive.offset)
            if set(archive.fileobj.read(2**24)) != {0}:
                raise EOFError("its end-of-archive marker is missing")
        return folder
