"""A folder of image files, with their classes in folder names or in a table; or a .zip of one."""

import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpca_mode.data.arrays import ZIP_FAULTS, cut_off
from hpca_mode.data.dataset import UNLABELLED, Dataset, Split, assemble
from hpca_mode.data.images import Decoded, decode_all
from hpca_mode.data.label_tables import by_tables
from hpca_mode.data.layout import Layout, by_folders
from hpca_mode.data.listing import Listing, Parts
from hpca_mode.data.parquet import load_parquet
from hpca_mode.data.reading import Reading
from hpca_mode.data.store import room_for
from hpca_mode.errors import HpcaError

TABLES = ".csv", ".tsv"


def _layout(listing: Listing, reading: Reading, table: Parts | None) -> Layout:
    """Class folders come first, unless the user named a table or one of its columns."""
    tables = [table] if table else listing.ending(*TABLES)
    if table or reading.label_column:
        return by_tables(listing, tables, reading)
    try:
        layout = by_folders(listing, reading)
    except HpcaError:
        if tables and (listed := by_tables(listing, tables, reading)).classes:
            return listed
        raise
    if tables and len(layout.classes) < 2 and (listed := by_tables(listing, tables, reading)).classes:
        return listed
    if tables:
        layout.notes.append(
            f"the classes are the folders' names; to take them from {'/'.join(tables[0])}, give --data that file"
        )
    return layout


def _labelled(decoded: Decoded, places: Sequence[tuple[str, str | None]]) -> tuple[tuple[str, ...], dict[str, Split]]:
    read = [place for place, kept in zip(places, decoded.read, strict=True) if kept]
    classes = tuple(sorted({name for _, name in read if name is not None}))
    index: dict[str | None, int] = {None: UNLABELLED, **{name: number for number, name in enumerate(classes)}}
    everything = Split(decoded.images, np.array([index[name] for _, name in read], np.int64))
    rows = {role: np.flatnonzero([one == role for one, _ in read]) for role in {"train", *(role for role, _ in read)}}
    return classes, {role: everything[found] for role, found in rows.items()}


def load_listing(
    listing: Listing, name: str, side: int | None, reading: Reading, table: Parts | None = None
) -> Dataset:
    # A repository of Parquet files may have a picture or two for its README, but no class folders.
    if not table and listing.ending(".parquet") and len({image[:-1] for image in listing.images} - {()}) < 2:
        return load_parquet(listing.root, listing.ending(".parquet"), name, side, reading)
    layout = _layout(listing, reading, table)
    if not layout.classes:
        raise HpcaError(
            f"{listing.path(table)} names no image files in its folder; a table of pixels is not read, "
            "so save those as an .npz"
            if table
            else f"{name} has no class folders with images; arrange them as CLASS/IMAGE or train/CLASS/IMAGE, "
            "or add a CSV of file names and labels"
        )
    images = sorted(layout.places)
    places = [layout.places[image] for image in images]
    decoded = decode_all(
        lambda: (("/".join(image), listing.path(image)) for image in images),
        np.array([role == "train" for role, _ in places]),
        side,
        reading.pixel_range,
    )
    others = dict.fromkeys(map("/".join, listing.others), "not an image file")
    left_out = dict(sorted((listing.left_out | others | layout.left_out | decoded.failed).items()))
    return assemble(name, *_labelled(decoded, places), (*layout.notes, *decoded.notes), left_out, decoded.scale)


def load_zip(path: Path, side: int | None, reading: Reading) -> Dataset:
    try:
        with zipfile.ZipFile(path) as archive:
            room = room_for(sum(member.file_size for member in archive.infolist()), f"{path}, unpacked,")
            with tempfile.TemporaryDirectory(dir=room) as folder:
                archive.extractall(folder)  # It drops a name's `..` and its leading `/`.
                try:
                    return load_listing(Listing(Path(folder)), path.stem, side, reading)
                except HpcaError as error:
                    raise HpcaError(str(error).replace(folder, str(path))) from error
    except ZIP_FAULTS as error:
        raise cut_off(path, error) from error
    except (RuntimeError, NotImplementedError) as error:  # A password, or a compression that Python lacks.
        raise HpcaError(f"{path} cannot be unpacked here ({error}); unpack it, and give --data the folder") from error
