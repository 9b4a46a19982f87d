"""A folder of class folders, with or without split folders. Decoded once, then read from the cache."""

import io
import json
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpca_mode import console
from hpca_mode.data.arrays import read_npz
from hpca_mode.data.dataset import UNLABELLED, Dataset, Split, assemble
from hpca_mode.data.images import SUFFIXES, UNREADABLE, image_shape, read_images, why_unreadable
from hpca_mode.errors import HpcaError
from hpca_mode.files import cache_folder, write_atomically
from hpca_mode.settings import fingerprint

_CACHE_FORMAT = 1
_UNLABELLED = {"unlabelled", "unlabeled"}
_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


@dataclass
class Listing:
    """The image files under a folder, and everything else with the reason that it is left out."""

    left_out: dict[Path, str] = field(default_factory=dict)

    def files(self, folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
        real = folder.resolve()
        if real in above:
            self.left_out[folder] = "a link to a folder above it"
            return
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__", "@eaDir"):
                self.left_out[path] = "hidden, or made by the system"
            elif path.is_dir():
                yield from self.files(path, above | {real})
            elif path.suffix.lower() not in SUFFIXES:
                self.left_out[path] = "not an image file"
            elif not path.is_file():
                self.left_out[path] = "a broken link"
            else:
                yield path


def _class_name(folder: str) -> str:
    """macOS and Linux spell an accent with different code points, and an old archive's names may not be UTF-8."""
    return unicodedata.normalize("NFC", os.fsencode(folder).decode(errors="backslashreplace"))


def _assign(root: Path, files: list[Path], left_out: dict[Path, str]) -> dict[Path, tuple[str, str | None]]:
    """File → (split, class); the class of an unlabelled image is None."""
    folders = {path: path.parts[len(root.parts) : -1] for path in files}
    # An unpacked archive often wraps everything in one more folder.
    while len(tops := {parts[:1] for parts in folders.values()}) == 1 and all(
        len(parts) > 1 for parts in folders.values()
    ):
        folders = {path: parts[1:] for path, parts in folders.items()}
    has_splits = any(_ROLES.get(top[0].lower()) == "train" for top in tops if top)
    if not has_splits and (
        held := [parts[0] for parts in folders.values() if len(parts) > 1 and parts[0].lower() in _ROLES]
    ):
        raise HpcaError(f"{root} has a split folder {held[0]!r} but none named 'train'")
    assigned: dict[Path, tuple[str, str | None]] = {}
    for path, parts in folders.items():
        role = "train"
        if has_splits and parts and parts[0].lower() not in _UNLABELLED:
            if parts[0].lower() not in _ROLES:
                left_out[root.joinpath(*path.parts[len(root.parts) : -len(parts)])] = (
                    "not in a train, test or val folder"
                )
                continue
            role, parts = _ROLES[parts[0].lower()], parts[1:]
        if not parts or (parts[0].lower() in _UNLABELLED and role != "train"):
            left_out[path] = "not in a class folder"
        else:
            assigned[path] = role, None if parts[0].lower() in _UNLABELLED else _class_name(parts[0])
    if not any(role == "train" and name for role, name in assigned.values()):
        raise HpcaError(f"{root} has no class folders with images; arrange them as CLASS/IMAGE or train/CLASS/IMAGE")
    return assigned


def _decode(files: list[Path], training: set[Path], side: int | None) -> tuple[np.ndarray, dict[Path, str], list[str]]:
    """The training images choose the size and the colour mode."""
    shapes, failed, notes = {}, {}, []
    with console.task("Looking at images", len(files)) as advance:
        for path in files:
            try:
                shapes[path] = image_shape(path)
            except UNREADABLE as error:
                failed[path] = why_unreadable(error)
            advance(1)
    seen = [shape for path, shape in shapes.items() if path in training]
    if not seen:
        raise HpcaError(f"no training image can be read; {files[0]} is {failed.get(files[0], 'one of them')}")
    sizes = Counter(shape[1:] for shape in seen)
    height, width = (side, side) if side else min(sizes, key=lambda size: (-sizes[size], size[0] * size[1], size))
    if not side and (others := sum(shape[1:] != (height, width) for shape in shapes.values())):
        notes.append(f"{others} images are resized to {height}×{width}, the commonest size; --image-size sets another")
    images, damaged = read_images(list(shapes), (max(shape[0] for shape in seen), height, width))
    return images, failed | damaged, notes


def _decode_cached(
    root: Path, files: list[Path], training: set[Path], side: int | None
) -> tuple[np.ndarray, dict[Path, str], list[str]]:
    # ctime moves with every write, even where the size and mtime were kept.
    stamps = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in files]
    key, path = (
        fingerprint(_CACHE_FORMAT, stamps),
        cache_folder() / "folders" / f"{fingerprint(str(root), side)}.npz",
    )
    try:
        stored = read_npz(path)
        facts = json.loads(str(stored["facts"]))
        if facts["key"] == key:
            return (
                stored["images"],
                {Path(name): why for name, why in facts["failed"].items()},
                facts["notes"],
            )
    except (OSError, HpcaError):
        pass  # No cache yet, or a damaged one: the files are the truth.
    images, failed, notes = _decode(files, training, side)
    facts, content = (
        {"key": key, "failed": {str(name): why for name, why in failed.items()}, "notes": notes},
        io.BytesIO(),
    )
    np.savez(content, images=images, facts=json.dumps(facts))
    try:
        write_atomically(path, content.getbuffer())
    except OSError as error:
        console.note(f"The decoded images are not cached ({error}); set HPCA_CACHE to a folder with room.")
    return images, failed, notes


def load_folder(root: Path, side: int | None = None) -> Dataset:
    root, listing = root.resolve(), Listing()
    assigned = _assign(root, list(listing.files(root)), listing.left_out)
    training = {path for path, (role, _) in assigned.items() if role == "train"}
    images, failed, notes = _decode_cached(root, list(assigned), training, side)
    read = [place for path, place in assigned.items() if path not in failed]
    classes = tuple(sorted({name for _, name in read if name is not None}))
    index = {name: number for number, name in enumerate(classes)}
    everything = Split(images, np.array([UNLABELLED if name is None else index[name] for _, name in read], np.int64))
    roles = np.array([role for role, _ in read])
    splits = {role: everything[np.flatnonzero(roles == role)] for role in {"train", *roles.tolist()}}
    if failed:
        notes = [
            *notes,
            f"{len(failed)} image files cannot be read, and are left out; `hpca data` names them",
        ]
    left_out = {path.relative_to(root).as_posix(): why for path, why in sorted((listing.left_out | failed).items())}
    return assemble(root.name, classes, splits, tuple(notes), left_out)
