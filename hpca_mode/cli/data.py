"""`hpca data`: show how a data set is read, and write its manifest or a contact sheet of its images."""

from pathlib import Path
from typing import Any

import numpy as np

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import NeedsManifestError
from hpca_mode.data.readers.formats import read_final_manifest
from hpca_mode.data.readers.python_objects import save_as_npz
from hpca_mode.data.sources import NAMED_DATASETS, load_dataset, resolve_path
from hpca_mode.data.split import UNLABELLED, Split
from hpca_mode.errors import HpcaError
from hpca_mode.support import console
from hpca_mode.support.console import print_json, print_table
from hpca_mode.support.files import write_atomically

_MAX_LEFT_OUT_SHOWN = 20


def show_dataset(
    source: str,
    *,
    image_size: int | None,
    options: LoadOptions,
    as_json: bool,
    manifest_path: Path | None,
    contact_sheet_path: Path | None,
    force: bool,
) -> None:
    """Load a data set, write the files that were asked for, and print a summary. `force` replaces existing files."""
    _check_output_path("--manifest", manifest_path, ".csv", force)
    _check_output_path("--contact-sheet", contact_sheet_path, ".png", force)
    with console.bars():
        try:
            data = load_dataset(source, image_size, options)
        except NeedsManifestError as error:
            if not manifest_path:
                raise
            error.draft.write_csv(manifest_path)
            console.note(f"{error}.")
            console.note(f"{manifest_path} lists the images: fill in their labels and splits, and pass it to --data.")
            return
        if manifest_path:
            _write_manifest(source, data, image_size, options, manifest_path)
    if contact_sheet_path:
        from hpca_mode.runs.contact_sheet import draw_contact_sheet

        write_atomically(contact_sheet_path, draw_contact_sheet(data, image_size))
        console.note(f"Wrote the contact sheet to {contact_sheet_path}")

    summary = summarize_dataset(data, image_size)
    if as_json:
        for note in data.notes:
            console.note(f"{data.name}: {note}.")
        print_json(summary)
    else:
        _print_summary(summary)


def summarize_dataset(data: Dataset, image_size: int | None = None) -> dict[str, Any]:
    """Return what `hpca data --json` prints. With an `image_size`, the shape is the one that a run would resize to."""
    channels, height, width = data.train.shape
    group_counts = {}
    for role, split in (("train", data.train), ("validation", data.validation), ("test", data.test)):
        if split and split.subjects is not None:
            group_counts[role] = len(np.unique(split.subjects[split.subjects >= 0]))
    return {
        "name": data.name,
        "protocol": data.protocol,
        "shape": [channels, image_size or height, image_size or width],
        "classes": list(data.classes),
        "pixel_range": str(data.scale),
        "mean": _compute_mean_pixel(data.train),
        "train": _count_per_class(data.train, data.classes),
        "test": _count_per_class(data.test, data.classes),
        "validation": _count_per_class(data.validation, data.classes) if data.validation else {},
        "unlabelled": int((data.train.labels == UNLABELLED).sum()),
        "groups": group_counts,
        "majority_rate": data.majority_rate,
        "duplicates": data.num_duplicates,
        "notes": list(data.notes),
        "left_out": data.left_out,
    }


def _count_per_class(split: Split, classes: tuple[str, ...]) -> dict[str, int]:
    counts = np.bincount(split.labels[split.labels != UNLABELLED], minlength=len(classes))
    return {name: int(count) for name, count in zip(classes, counts, strict=True) if count}


def _compute_mean_pixel(split: Split) -> float:
    total = sum(float(chunk.sum(dtype=np.float64)) for chunk in split.chunks())
    white = 255 if split.stored.dtype == np.uint8 else 1
    return total / (len(split) * split.values_per_image) / white


def _print_summary(summary: dict[str, Any]) -> None:
    print(
        f"{summary['name']}: images of {'×'.join(map(str, summary['shape']))} (C×H×W), "
        f"pixels from {summary['pixel_range']}, mean {summary['mean']:.4f}, {summary['protocol']}'s protocol\n"
    )
    roles = [role for role in ("train", "validation", "test") if summary[role]]
    rows = []
    for name in summary["classes"]:
        rows.append({"Class": name} | {role: str(summary[role].get(name, 0)) for role in roles})
    print_table(rows)
    print()

    if summary["unlabelled"]:
        print(f"{summary['unlabelled']} unlabelled images are used only in the Hebbian stage.")
    print(f"Always predicting the most common class scores {summary['majority_rate']:.2f}%.")
    if summary["duplicates"]:
        print(f"{summary['duplicates']} test images are exact duplicates of training images.")
    for note in summary["notes"]:
        print(f"Note: {note}.")
    left_out = list(summary["left_out"].items())
    for name, reason in left_out[:_MAX_LEFT_OUT_SHOWN]:
        print(f"Left out {name}: {reason}")
    if len(left_out) > _MAX_LEFT_OUT_SHOWN:
        print(f"{len(left_out) - _MAX_LEFT_OUT_SHOWN} more are left out; --json lists them all.")


def _check_output_path(flag: str, path: Path | None, suffix: str, force: bool) -> None:
    if not path:
        return
    if path.suffix.lower() != suffix:
        raise HpcaError(f"{flag} {path} must end in {suffix}")
    if path.exists() and not force:
        raise HpcaError(f"{path} already exists; give {flag} another path, or use --force to replace it")


def _write_manifest(source: str, data: Dataset, image_size: int | None, options: LoadOptions, path: Path) -> None:
    if source in NAMED_DATASETS:
        # A manifest's rows must refer to a file.
        splits = {"train": (data.train.images, data.train.labels), "test": (data.test.images, data.test.labels)}
        source = save_as_npz({**splits, "classes": data.classes})
    manifest = read_final_manifest(resolve_path(source), image_size, options)
    manifest.write_csv(path)
    console.note(f"Wrote the manifest of {len(manifest.rows):,} images to {path}")
