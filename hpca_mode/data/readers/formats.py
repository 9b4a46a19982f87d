"""Choosing the reader for a path, and loading the data set there through the disk cache."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hpca_mode.data import allocation
from hpca_mode.data.cache import load_or_decode
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.decoding import decode_manifest
from hpca_mode.data.groups import assign_groups
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import CSV_COLUMNS, MANIFEST_HINT, Manifest, NeedsManifestError
from hpca_mode.data.readers.archives import ARCHIVE_SUFFIXES, Unpacker
from hpca_mode.data.readers.arrays import read_npz
from hpca_mode.data.readers.folders import read_folder
from hpca_mode.data.readers.listing import FileListing, make_file_stamp
from hpca_mode.data.readers.lookup import FullPathLookup, PartialPathLookup
from hpca_mode.data.readers.merge_tables import read_table_of_paths
from hpca_mode.data.readers.parquet import read_parquet
from hpca_mode.data.readers.tables import TABLE_SUFFIXES, names_images, read_table
from hpca_mode.data.readers.unused import UnusedParts, list_skippable_names
from hpca_mode.errors import HpcaError


class _SourceReader(NamedTuple):
    """The means to read one path, and to tell beforehand whether its cached copy is up to date."""

    #: The data set's name.
    name: str
    #: JSON data that changes whenever one of the source's files does, or None if the source needs no cache.
    stamp: object
    read_manifest: Callable[[], Manifest]


def load_path(path: Path, image_size: int | None, options: LoadOptions) -> Dataset:
    """Load the data set at a path. It is decoded only if the cache has no up-to-date copy."""
    with Unpacker() as unpacker:
        reader = _choose_reader(path, options, unpacker)

        def decode() -> Dataset:
            return decode_manifest(reader.read_manifest(), reader.name, image_size, options, unpacker)

        if reader.stamp is None:
            return decode()
        return load_or_decode((str(path), image_size, options.model_dump()), reader.stamp, decode)


def read_final_manifest(path: Path, image_size: int | None, options: LoadOptions) -> Manifest:
    """Return the manifest of exactly the images that `load_path` uses, each with its final label and split.

    The cache does not hold manifests, so the images are decoded again.
    """
    with Unpacker() as unpacker:
        reader = _choose_reader(path, options, unpacker)
        manifest = reader.read_manifest()
        decode_manifest(manifest, reader.name, image_size, options, unpacker)
    return manifest


def _choose_reader(path: Path, options: LoadOptions, unpacker: Unpacker) -> _SourceReader:
    """Return the reader for a folder or a file. Raise HpcaError if its format is not supported."""
    if path.is_dir():
        listing = FileListing(path)
        return _SourceReader(path.name, listing.stamp, partial(_read_listing, listing, path, options))

    file_name = path.name.lower()
    stamp = make_file_stamp(path).decode()
    if file_name.endswith(TABLE_SUFFIXES):
        return _choose_table_reader(path, options)
    if _is_npz(path):
        needs_cache = path.stat().st_size > allocation.MAX_IN_MEMORY_BYTES
        return _SourceReader(path.stem, stamp if needs_cache else None, partial(read_npz, path, options))
    if file_name.endswith(".parquet"):
        return _SourceReader(path.stem, stamp, partial(read_parquet, path.parent, path.parent, [path.name], options))
    if file_name.endswith(ARCHIVE_SUFFIXES):
        return _SourceReader(path.stem.removesuffix(".tar"), stamp, partial(_read_archive, path, options, unpacker))
    raise HpcaError(
        f"{path} is in a format that is not read as a data set; give a folder of images or of Parquet files, a zip or "
        "tar archive of such a folder, a table of file names and labels, or an .npz with x_train and y_train"
    )


def _is_npz(path: Path) -> bool:
    """Return whether the file is called .npz, or is a zip archive of .npy files under another name."""
    if path.suffix.lower() == ".npz":
        return True
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _read_archive(path: Path, options: LoadOptions, unpacker: Unpacker) -> Manifest:
    listing = FileListing(Path(unpacker.resolve_folder(str(path))))
    return _read_listing(listing, path, options)


def _read_listing(listing: FileListing, location: Path, options: LoadOptions) -> Manifest:
    parquet_files = listing.find_by_suffix(".parquet")
    if parquet_files:
        # A repository of Parquet files may have a picture or two for its README, but it has no class folders.
        image_folders = {image.rpartition("/")[0] for image in listing.images} - {""}
        if len(image_folders) < 2:
            return _read_parquet_folder(listing, location, parquet_files, options)
    return read_folder(listing, location, options)


def _read_parquet_folder(listing: FileListing, location: Path, files: list[str], options: LoadOptions) -> Manifest:
    skipped_files = {(name, "skip") for name in list_skippable_names(listing, excluding=files)}
    shard_options = options.model_copy(update={"splits": tuple(sorted(set(options.splits) - skipped_files))})
    manifest = read_parquet(listing.root, location, files, shard_options)
    unused = UnusedParts(manifest, listing, files, options, labels_are_stated=True)
    unused.add_notes()
    manifest.left_out |= dict.fromkeys(listing.images, "beside Parquet files")
    problem = next(unused.find_problems(), None)
    if problem:
        assign_groups(manifest, options.group_column)
        raise NeedsManifestError(f"{location}: {problem}. Alternatively, {MANIFEST_HINT}", draft=manifest)
    return manifest


def _choose_table_reader(path: Path, options: LoadOptions) -> _SourceReader:
    """Return the reader for a table that the user gave directly.

    A saved manifest has complete paths. The images of any other table are first looked for below its folder.
    """
    folder = path.parent
    listing = None if _has_manifest_header(path) else FileListing(folder)
    images_are_below_folder = listing is not None and names_images(path, PartialPathLookup(listing.images))
    if not images_are_below_folder:
        lookup = FullPathLookup(folder)
        table = read_table(path, path.name, role="", lookup=lookup, options=options)
        if table:
            # Only reading the table tells which files the stamp must cover.
            manifest = read_table_of_paths(table, lookup, options)
            return _SourceReader(folder.name, (lookup.stamp, make_file_stamp(path).decode()), lambda: manifest)
    listing = listing or FileListing(folder)
    read_manifest = partial(read_folder, listing, folder, options, only_table=path.name)
    return _SourceReader(folder.name, listing.stamp, read_manifest)


def _has_manifest_header(path: Path) -> bool:
    with path.open("rb") as file:
        first_line = file.readline(2**12)
    return all(column.encode() in first_line for column in CSV_COLUMNS)
