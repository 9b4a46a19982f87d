"""A manifest → a data set. Every source takes this path."""

import os
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data.dataset import Dataset, Split, assemble
from hpca_mode.data.images import decode_all
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import Manifest
from hpca_mode.data.pixels import channels_first, joined, to_pixels
from hpca_mode.data.readers.arrays import Npz
from hpca_mode.data.readers.listing import Unpacker
from hpca_mode.data.readers.parquet import encoded_images
from hpca_mode.data.scale import Scale, extent_of
from hpca_mode.errors import HpcaError

#: For each split, the array that holds its images, and their places in it.
Stored = dict[str, tuple[np.ndarray, np.ndarray]]


def _from_files(manifest: Manifest, side: int | None, reading: LoadOptions, unpacker: Unpacker) -> tuple[Stored, Scale]:
    """Rows that cannot be read leave the manifest."""
    rows, root = manifest.rows, str(manifest.root)

    def contents() -> Iterator[str | bytes]:
        for file, members in groupby(zip(rows.file, rows.row, strict=True), itemgetter(0)):
            path, wanted = os.path.join(root, manifest.files[file]), {row for _, row in members}  # noqa: PTH118
            if wanted == {-1}:
                yield unpacker.file(path)
            else:
                yield from encoded_images(Path(unpacker.file(path)), Path(path), wanted, reading)

    decoded = decode_all(
        lambda: zip(manifest.names(rows), contents(), strict=True), rows.split.eq("train"), side, reading.pixel_range
    )
    manifest.rows = rows = rows[decoded.read]
    manifest.notes += decoded.notes
    manifest.left_out |= decoded.failed
    return {role: (decoded.images, np.flatnonzero(rows.split == role)) for role in rows.split.unique()}, decoded.scale


def _from_arrays(manifest: Manifest, reading: LoadOptions, unpacker: Unpacker) -> tuple[Stored, Scale]:
    rows, arrays, extents = manifest.rows, {}, {}
    for file, last in rows.groupby("file").row.max().items():
        path = manifest.root / manifest.files[file]
        name = f"{path.parent}: {path.name}"
        if file not in manifest.arrays:
            archive = Npz(Path(unpacker.file(str(path.parent))))
            if path.name not in archive.members:
                raise HpcaError(f"{path.parent} has no {path.name}")
            manifest.arrays[file] = channels_first(archive.read(path.name), name, reading.channels)
        arrays[file] = manifest.arrays.pop(file)
        if last >= len(arrays[file]):
            raise HpcaError(f"{name} has no row {last}")
        extents[file] = extent_of(arrays[file], name)
    scale = Scale.settle(extents.values(), reading.pixel_range)
    if scale.whites.get("float") == 255 and any(one.fractional and one.high <= 1 for one in extents.values()):
        raise HpcaError(
            f"{path.parent}: some of its images run over 0–1 and others over 0–255; save them on one scale, "
            "or say that they are with --pixel-range 0:255"
        )
    pixels = {file: to_pixels(values, scale.ends_of_one(extents[file])) for file, values in arrays.items()}
    stored = {}
    for role, part in rows.groupby("split"):
        files, places = np.unique(part.file, return_inverse=True)
        if len({pixels[file].shape[1:] for file in files}) > 1:
            raise HpcaError(f"{' and '.join(extents[file].name for file in files)} differ in image shape")
        starts = np.cumsum([0, *(len(pixels[file]) for file in files)])
        stored[role] = joined([pixels[file] for file in files]), starts[places] + part.row.to_numpy()
    return stored, scale


def decode(manifest: Manifest, name: str, side: int | None, reading: LoadOptions, unpacker: Unpacker) -> Dataset:
    """Afterwards the manifest's rows are the images that were read, each with the split that it is used in."""
    manifest.settle(reading)
    if not (manifest.rows.split == "train").any():
        raise HpcaError(f"{name} has no training images; --split NAME=train says which they are")
    in_arrays = {
        manifest.files[file].rpartition("/")[0].lower().endswith(".npz") for file in manifest.rows.file.unique()
    }
    if not manifest.arrays and len(in_arrays) > 1:
        raise HpcaError(f"{name} mixes the rows of arrays with image files; give one kind")
    if manifest.arrays or True in in_arrays:
        stored, scale = _from_arrays(manifest, reading, unpacker)
    else:
        stored, scale = _from_files(manifest, side, reading, unpacker)
    rows = manifest.rows
    manifest.classes = classes = (*manifest.classes, *sorted(set(rows.label.unique()) - {"", *manifest.classes}))
    labels = pd.Index(classes, dtype=object).get_indexer(rows.label).astype(np.int64)
    subjects = pd.factorize(rows.group.mask(rows.group == ""), sort=True)[0] if rows.group.ne("").any() else None
    splits = {}
    for role, (images, places) in stored.items():
        here = (rows.split == role).to_numpy()
        splits[role] = Split(images, labels[here], places, None if subjects is None else subjects[here])
    data = assemble(name, classes, splits, tuple(manifest.notes), dict(sorted(manifest.left_out.items())), scale)
    if set(splits) == {"train"}:
        kept, held = (np.isin(stored["train"][1], split.places) for split in (data.train, data.test))
        manifest.rows = rows.assign(split=np.select([kept, held], ["train", "test"], "skip"))
    elif "test" not in splits:
        manifest.rows = rows.replace({"split": {"validation": "test"}})
    return data
