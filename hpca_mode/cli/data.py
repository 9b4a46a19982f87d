"""`hpca data`"""

from pathlib import Path
from typing import Any

import numpy as np

from hpca_mode.data import sources
from hpca_mode.data.dataset import UNLABELLED, Dataset, Split
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError
from hpca_mode.support import console
from hpca_mode.support.console import print_json, print_table
from hpca_mode.support.files import write_atomically

_SHOWN = 20


def describe(data: Dataset) -> dict[str, Any]:
    def counts(split: Split) -> dict[str, int]:
        found = np.bincount(split.labels[split.labels != UNLABELLED], minlength=len(data.classes))
        return {name: int(count) for name, count in zip(data.classes, found, strict=True) if count}

    train, splits = data.train, {"train": data.train, "validation": data.validation, "test": data.test}
    subjects = {role: split.subjects for role, split in splits.items() if split and split.subjects is not None}
    total = sum(float(chunk.sum(dtype=np.float64)) for chunk in train.chunks())
    return {
        "name": data.name,
        "protocol": data.protocol,
        "shape": list(train.shape),
        "classes": list(data.classes),
        "pixel_range": str(data.scale),
        "mean": total / (len(train) * train.pixels) / (255 if train.stored.dtype == np.uint8 else 1),
        "train": counts(train),
        "test": counts(data.test),
        "validation": counts(data.validation) if data.validation else {},
        "unlabelled": int((train.labels == UNLABELLED).sum()),
        "groups": {role: len(np.unique(numbers[numbers >= 0])) for role, numbers in subjects.items()},
        "majority_rate": data.majority_rate,
        "duplicates": data.duplicates,
        "notes": list(data.notes),
        "left_out": data.left_out,
    }


def _write_manifest(source: str, side: int | None, reading: LoadOptions, path: Path) -> bool:
    """False if the source gave no labels, so that the user has them to fill in."""
    from hpca_mode.data.decoding import decode
    from hpca_mode.data.manifest import NoLabels
    from hpca_mode.data.readers.formats import reader_of
    from hpca_mode.data.readers.listing import Unpacker
    from hpca_mode.data.readers.objects import as_source

    if source in sources.NAMED:  # Its rows need a file to refer to.
        data = sources.load(source, side, reading)
        splits = {"train": data.train, "test": data.test}
        source = as_source({role: (one.images, one.labels) for role, one in splits.items()} | {"classes": data.classes})
    with Unpacker() as unpacker:
        name, _, read = reader_of(sources.path_of(source), reading, unpacker)
        try:
            manifest = read()
        except NoLabels as error:
            error.draft.write(path)
            console.note(f"No labels were found. {path} lists the images: fill in their labels, and give it to --data.")
            return False
        decode(manifest, name, side, reading, unpacker)
    manifest.write(path)
    console.note(f"Wrote the manifest of {len(manifest.rows):,} images to {path}")
    return True


def _check_output(flag: str, path: Path | None, suffix: str, force: bool) -> None:
    if path and path.suffix.lower() != suffix:
        raise HpcaError(f"{flag} {path} must end in {suffix}")
    if path and path.exists() and not force:
        raise HpcaError(f"{path} exists; give another {flag}, or --force to replace it")


def show(
    source: str,
    side: int | None,
    reading: LoadOptions,
    as_json: bool,
    manifest: Path | None,
    sheet: Path | None,
    force: bool,
) -> None:
    _check_output("--manifest", manifest, ".csv", force)
    _check_output("--contact-sheet", sheet, ".png", force)
    with console.bars():
        try:
            data = sources.load(source, side, reading)
        except HpcaError:
            if manifest and not _write_manifest(source, side, reading, manifest):
                return
            raise
        if manifest:
            _write_manifest(source, side, reading, manifest)
    if sheet:
        from hpca_mode.runs.contact_sheet import contact_sheet

        write_atomically(sheet, contact_sheet(data, side))
        console.note(f"Wrote the contact sheet to {sheet}")
    facts = describe(data)
    if side:
        facts["shape"][1:] = side, side
    if as_json:
        for line in data.notes:
            console.note(f"{data.name}: {line}.")
        return print_json(facts)
    print(
        f"{facts['name']}: images of {'×'.join(map(str, facts['shape']))} (C×H×W), "
        f"pixels from {facts['pixel_range']}, mean {facts['mean']:.4f}, {facts['protocol']}'s protocol\n"
    )
    splits = [split for split in ("train", "validation", "test") if facts[split]]
    print_table(
        [{"Class": name} | {split: str(facts[split].get(name, 0)) for split in splits} for name in data.classes]
    )
    print()
    if facts["unlabelled"]:
        print(f"{facts['unlabelled']} unlabelled images serve the Hebbian stage.")
    print(f"Always naming the commonest class scores {facts['majority_rate']:.2f}%.")
    if facts["duplicates"]:
        print(f"{facts['duplicates']} test images are exact duplicates of training images.")
    for line in data.notes:
        print(f"Note: {line}.")
    for name, why in list(data.left_out.items())[:_SHOWN]:
        print(f"Left out {name}: {why}")
    if len(data.left_out) > _SHOWN:
        print(f"{len(data.left_out) - _SHOWN} more are left out; --json lists them all.")
