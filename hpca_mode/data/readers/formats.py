"""A path → the reader of its format → a manifest → a data set."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hpca_mode.data import store
from hpca_mode.data.cache import cached
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.decoding import decode
from hpca_mode.data.load_options import TABLES, LoadOptions
from hpca_mode.data.manifest import COLUMNS, Manifest
from hpca_mode.data.readers.arrays import read_npz
from hpca_mode.data.readers.folders import read_folder
from hpca_mode.data.readers.listing import ARCHIVES, Listing, Unpacker, stamp_of
from hpca_mode.data.readers.merge_tables import read_paths
from hpca_mode.data.readers.parquet import read_parquet
from hpca_mode.data.readers.tables import Finder, Paths, read_table, sniff
from hpca_mode.errors import HpcaError


def _holds_arrays(path: Path) -> bool:
    if path.suffix.lower() == ".npz" or not zipfile.is_zipfile(path):
        return path.suffix.lower() == ".npz"
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _read_listing(listing: Listing, where: Path, reading: LoadOptions) -> Manifest:
    # A repository of Parquet files may have a picture or two for its README, but no class folders.
    if listing.ending(".parquet") and len({image.rpartition("/")[0] for image in listing.images} - {""}) < 2:
        return read_parquet(listing.root, where, listing.ending(".parquet"), reading)
    return read_folder(listing, where, reading)


def _table_reader(path: Path, reading: LoadOptions) -> tuple[object, Callable[[], Manifest]]:
    """A manifest's paths are whole. Another table's are looked for in its folder first."""
    with path.open("rb") as file:
        header, find = file.readline(2**12), Paths(path.parent)
    listing = None if all(column.encode() in header for column in COLUMNS) else Listing(path.parent)
    is_local = listing and sniff(path, Finder(listing.images))
    if not is_local and (table := read_table(path, path.name, "", find, reading)):
        manifest = read_paths(table, find, reading)
        return (find.stamp.hexdigest(), stamp_of(path).decode()), lambda: manifest
    listing = listing or Listing(path.parent)
    return (listing.stamp.hexdigest(), listing.left_out), partial(read_folder, listing, path.parent, reading, path.name)


def reader_of(path: Path, reading: LoadOptions, unpacker: Unpacker) -> tuple[str, object, Callable[[], Manifest]]:
    """The data's name; a stamp that changes when its files do, or None if it needs no cache; and its reader."""
    stamp, name = stamp_of(path).decode(), path.name.lower()
    if path.is_dir():
        listing = Listing(path)
        return path.name, (listing.stamp.hexdigest(), listing.left_out), partial(_read_listing, listing, path, reading)
    if name.endswith(TABLES):
        return path.parent.name, *_table_reader(path, reading)
    if _holds_arrays(path):
        return path.stem, stamp if path.stat().st_size > store.MAPPED else None, partial(read_npz, path, reading)
    if name.endswith(".parquet"):
        return path.stem, stamp, partial(read_parquet, path.parent, path.parent, [path.name], reading)
    if name.endswith(ARCHIVES):
        stem = path.stem.removesuffix(".tar")
        return stem, stamp, lambda: _read_listing(Listing(Path(unpacker.folder(str(path)))), path, reading)
    raise HpcaError(
        f"{path} is in a format that is not read as a data set; give a folder of images or of Parquet files, a zip or "
        "tar archive of one, a table of file names and labels, or an .npz with x_train and y_train"
    )


def load_path(path: Path, side: int | None, reading: LoadOptions) -> Dataset:
    with Unpacker() as unpacker:
        name, stamp, read = reader_of(path, reading, unpacker)

        def decoded() -> Dataset:
            return decode(read(), name, side, reading, unpacker)

        return cached((str(path), side, reading.model_dump()), stamp, decoded) if stamp else decoded()
