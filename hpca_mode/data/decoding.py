"""Turning a `Manifest` into a `Dataset`: cleaning its rows, reading the pixels, and building the splits."""

import os
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpca_mode.data.dataset import Dataset, assemble_dataset
from hpca_mode.data.groups import assign_groups
from hpca_mode.data.images import DecodedImages, EncodedImage, decode_dataset_images
from hpca_mode.data.labels import clear_missing_labels, merge_label_spellings
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import NO_ROW, Manifest
from hpca_mode.data.pixels import channels_first, concatenate_images, to_stored_pixels
from hpca_mode.data.readers.archives import Unpacker
from hpca_mode.data.readers.arrays import NpzFile
from hpca_mode.data.readers.parquet import read_encoded_images
from hpca_mode.data.scale import PixelScale, measure_range
from hpca_mode.data.split import Split
from hpca_mode.errors import HpcaError


class _SplitImages(NamedTuple):
    """The array that holds a split's images, and their rows in it."""

    array: np.ndarray
    rows: np.ndarray


def decode_manifest(
    manifest: Manifest, name: str, image_size: int | None, options: LoadOptions, unpacker: Unpacker
) -> Dataset:
    """Read the images that a manifest lists, and return them as a data set called `name`.

    The manifest is updated too. Afterwards its rows are the images that were read, each with the split it is used in.
    `image_size` resizes image files, and does not affect arrays.
    """
    _clean_rows(manifest, options)
    if not (manifest.rows.split == "train").any():
        raise HpcaError(f"{name} has no training images; say which they are with --split NAME=train")
    if _refers_to_arrays(manifest, name):
        images, scale = _read_arrays(manifest, options, unpacker)
    else:
        images, scale = _read_image_files(manifest, image_size, options, unpacker)

    unordered_classes = set(manifest.rows.label.unique()) - {"", *manifest.classes}
    manifest.classes = (*manifest.classes, *sorted(unordered_classes))
    splits = _build_splits(manifest, images)
    left_out = dict(sorted(manifest.left_out.items()))
    data = assemble_dataset(name, manifest.classes, splits, manifest.notes, left_out, scale)
    _record_final_splits(manifest, splits, data)
    return data


def _clean_rows(manifest: Manifest, options: LoadOptions) -> None:
    """Keep only the rows to read, with final labels and groups, and a split of train, validation or test."""
    rows = manifest.rows[manifest.rows.split != "skip"].fillna("").reset_index(drop=True)
    rows["label"] = rows.label.mask(rows.split == "unlabelled", "")
    manifest.rows = rows
    if options.labels != "as-written":
        clear_missing_labels(manifest)
        merge_label_spellings(manifest, merge_similar=options.labels == "merged")
    manifest.rows["split"] = manifest.rows.split.replace({"": "train", "unlabelled": "train"})

    for role in ("test", "validation"):
        in_split = manifest.rows.split == role
        has_no_label = manifest.rows.label == ""
        reason = f"the {role} split has no labels" if has_no_label[in_split].all() else f"a {role} image has no label"
        manifest.leave_out(in_split & has_no_label, reason)
    assign_groups(manifest, options.group_column or manifest.group_column)


def _refers_to_arrays(manifest: Manifest, name: str) -> bool:
    """Return whether the images are rows of arrays. Raise HpcaError if only some of them are."""
    if manifest.arrays:
        return True
    parents = (manifest.files[file].rpartition("/")[0] for file in manifest.rows.file.unique())
    is_in_npz = [parent.lower().endswith(".npz") for parent in parents]
    if any(is_in_npz) and not all(is_in_npz):
        raise HpcaError(f"{name} mixes rows of arrays with image files; list only one or the other")
    return any(is_in_npz)


def _read_image_files(
    manifest: Manifest, image_size: int | None, options: LoadOptions, unpacker: Unpacker
) -> tuple[dict[str, _SplitImages], PixelScale]:
    """Decode all the images into one array. Those that cannot be read are removed from the manifest."""

    def list_files() -> Iterator[EncodedImage]:
        names = manifest.iter_image_names(manifest.rows)
        for name, source in zip(names, _iter_sources(manifest, options, unpacker), strict=True):
            yield EncodedImage(name, source)

    is_training = manifest.rows.split == "train"
    decoded = decode_dataset_images(list_files, is_training, image_size, options.pixel_range)
    _check_most_were_read(manifest, decoded)
    manifest.rows = manifest.rows[decoded.was_read]
    manifest.notes += decoded.notes
    manifest.left_out |= decoded.failed
    roles = manifest.rows.split
    images = {role: _SplitImages(decoded.images, np.flatnonzero(roles == role)) for role in roles.unique()}
    return images, decoded.scale


def _check_most_were_read(manifest: Manifest, decoded: DecodedImages) -> None:
    """Raise HpcaError if a class or a split has lost most of its files, and so is not what the user meant it to be."""
    rows = manifest.rows.assign(was_read=decoded.was_read)
    for column, kind in (("label", "class"), ("split", "split")):
        for value, part in rows[rows.label != ""].groupby(column):
            failures = part[~part.was_read]
            if 2 * len(failures) > len(part):
                name = next(manifest.iter_image_names(failures))
                raise HpcaError(
                    f"{manifest.root}: {len(failures):,} of the {len(part):,} files of the {kind} {value!r} cannot be "
                    f"read. For example, {name} is {decoded.failed[name]}. Replace or remove them, or list the files "
                    "to read in a manifest"
                )


def _iter_sources(manifest: Manifest, options: LoadOptions, unpacker: Unpacker) -> Iterator[str | bytes]:
    """Yield each image's path, or its encoded bytes if it is in a Parquet file."""
    root = str(manifest.root)
    files_and_rows = zip(manifest.rows.file, manifest.rows.row, strict=True)
    for file, pairs in groupby(files_and_rows, key=itemgetter(0)):
        path = os.path.join(root, manifest.files[file])  # noqa: PTH118 (pathlib is slow for many files)
        real_path = unpacker.resolve_file(path)
        rows = {row for _, row in pairs}
        if rows == {NO_ROW}:
            yield real_path
        else:
            yield from read_encoded_images(Path(real_path), Path(path), rows, options.image_column)


def _read_arrays(
    manifest: Manifest, options: LoadOptions, unpacker: Unpacker
) -> tuple[dict[str, _SplitImages], PixelScale]:
    """Convert the arrays to stored pixels on one scale, and concatenate those of each split."""
    arrays = {}
    ranges = {}
    for file, last_row in manifest.rows.groupby("file").row.max().items():
        path = manifest.root / manifest.files[file]  # Such as a.npz/x_train.
        name = f"{path.parent}: {path.name}"
        if file in manifest.arrays:
            arrays[file] = manifest.arrays.pop(file)  # The manifest must not keep the raw array alive.
        else:
            arrays[file] = channels_first(_open_array(path, unpacker), name, options.channels)
        if last_row >= len(arrays[file]):
            raise HpcaError(f"{name} has no row {last_row}")
        ranges[file] = measure_range(arrays[file], name)

    scale = PixelScale.infer(ranges.values(), options.pixel_range)
    has_unit_range_array = any(values.has_fractions and values.high <= 1 for values in ranges.values())
    if scale.whites.get("float") == 255 and has_unit_range_array:
        raise HpcaError(
            f"{path.parent}: some of its images are in the range 0–1 and others in 0–255; save them on one scale, "
            "or use --pixel-range 0:255 if they already are"
        )
    pixels = {file: to_stored_pixels(array, scale.find_or_infer_limits(ranges[file])) for file, array in arrays.items()}

    images = {}
    for role, rows in manifest.rows.groupby("split"):
        files, part_of_each_row = np.unique(rows.file, return_inverse=True)
        parts = [pixels[file] for file in files]
        if len({part.shape[1:] for part in parts}) > 1:
            raise HpcaError(f"{' and '.join(ranges[file].name for file in files)} differ in image shape")
        part_starts = np.cumsum([0, *map(len, parts)])
        images[role] = _SplitImages(concatenate_images(parts), part_starts[part_of_each_row] + rows.row.to_numpy())
    return images, scale


def _open_array(path: Path, unpacker: Unpacker) -> np.ndarray:
    """Read the array at a path such as a.npz/x_train."""
    archive = NpzFile(Path(unpacker.resolve_file(str(path.parent))))
    if path.name not in archive.keys:
        raise HpcaError(f"{path.parent} has no {path.name}")
    return archive.read(path.name)


def _build_splits(manifest: Manifest, images: dict[str, _SplitImages]) -> dict[str, Split]:
    rows = manifest.rows
    # The empty label is not among the classes, and the empty group is masked, so both get the number -1.
    labels = pd.Index(manifest.classes, dtype=object).get_indexer(rows.label).astype(np.int64)
    subjects = None
    if rows.group.ne("").any():
        subjects, _ = pd.factorize(rows.group.mask(rows.group == ""), sort=True)

    splits = {}
    for role, (array, stored_rows) in images.items():
        in_split = (rows.split == role).to_numpy()
        split_subjects = None if subjects is None else subjects[in_split]
        splits[role] = Split(array, labels[in_split], index=stored_rows, subjects=split_subjects)
    return splits


def _record_final_splits(manifest: Manifest, source_splits: dict[str, Split], data: Dataset) -> None:
    """If the source has no test split, mark in the manifest the images that serve as one."""
    if "test" in source_splits:
        return
    if "validation" in source_splits:
        manifest.rows = manifest.rows.replace({"split": {"validation": "test"}})
        return
    all_rows = source_splits["train"].stored_rows
    in_train = np.isin(all_rows, data.train.stored_rows)
    in_test = np.isin(all_rows, data.test.stored_rows)
    manifest.rows = manifest.rows.assign(split=np.select([in_train, in_test], ["train", "test"], default="skip"))
