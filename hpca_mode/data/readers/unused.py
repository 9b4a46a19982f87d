"""The one rule for what a reader leaves unused: if the reading could depend on it, the source is refused.

A file or folder goes unused without harm if it cannot hold images, labels or splits, as a README cannot, or if the
source states its labels and its splits elsewhere. `--split NAME=skip` says that something is not needed.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import PurePosixPath

import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import MANIFEST_HINT, Manifest
from hpca_mode.data.readers.archives import ARCHIVE_SUFFIXES, list_first_members
from hpca_mode.data.readers.file_kinds import OTHER_IMAGE_SUFFIXES, could_describe_images, is_stray
from hpca_mode.data.readers.layout import UNKNOWN_ROLE, find_annotation_folders
from hpca_mode.data.readers.listing import FileListing
from hpca_mode.data.readers.lookup import PartialPathLookup
from hpca_mode.data.readers.split_names import ROLE_CHOICES, guess_role
from hpca_mode.data.text import format_list, normalize_unicode

#: The name of a folder that may only divide the files into parts, such as `batch_a`, `shard-0001` or `00000`.
_PART_FOLDER = re.compile(r".*(part|shard|chunk|batch|fold|images)([ _-]?\d+|[ _-][a-z])|0\d{3,}", re.IGNORECASE)
#: Up to this many loose pictures, or a tenth of an average class, are taken for covers and figures.
_MAX_STRAY_PICTURES = 3


def are_parts(classes: Collection[str]) -> bool:
    """Return whether all these folders are named like parts of one set, and so may not be its classes."""
    return all(map(_PART_FOLDER.fullmatch, classes))


def list_skippable_names(listing: FileListing, excluding: Collection[str] = ()) -> set[str]:
    """Return every name by which `--split NAME=skip` can refer to a file that is not an image."""
    return {alias for name in listing.other_files if name not in excluding for alias in _list_aliases(name)}


def _list_aliases(path: str) -> list[str]:
    """Return a file's path, its name, the names of its folders, and its suffix."""
    return [path, *normalize_unicode(path).split("/"), _get_suffix(path) or path]


def _get_suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _get_stem(path: str) -> str:
    """Return a file's name up to its first dot, which `1.jpg`, `1.cls` and `1.jpg.json` share."""
    return path.rpartition("/")[2].partition(".")[0]


class UnusedParts:
    """The files and folders of a source that its manifest does not use.

    Args:
        manifest: The manifest as it was read, with its labels and splits.
        listing: All the files of the source.
        used_files: The tables and Parquet files that were read.
        options: The user's flags.
        labels_are_stated: Whether a table or the user says what the classes are. If not, they are only folder names.
    """

    def __init__(
        self,
        manifest: Manifest,
        listing: FileListing,
        used_files: Collection[str],
        options: LoadOptions,
        labels_are_stated: bool,
    ) -> None:
        self.manifest = manifest
        self.listing = listing
        self.options = options
        used_files = set(used_files)
        self.files = [name for name in listing.other_files if name not in used_files]

        labelled = manifest.rows[manifest.rows.label != ""]
        self.classes = set(labelled.label.unique())
        self.roles = set(labelled.split.unique())
        self.num_images = len(labelled)
        self._max_stray_pictures = max(_MAX_STRAY_PICTURES, self.num_images / max(1, len(self.classes)) / 10)
        self.splits_are_settled = not self.roles.isdisjoint(("test", "validation"))
        # Folders that come again in a scored split are classes, unless they are named like parts.
        self.labels_are_settled = labels_are_stated or (self.splits_are_settled and not are_parts(self.classes))

    def add_notes(self) -> None:
        """List every unused file in the manifest, with a note on those that are not plainly stray."""
        self.manifest.left_out |= dict.fromkeys(self.files, "not an image file")
        if self._doubtful_files:
            self.manifest.notes.append(
                f"not used: {format_list(self._doubtful_files)}. If they hold labels, splits or groups, {MANIFEST_HINT}"
            )

    def find_problems(self, folder_rows: pd.DataFrame | None = None) -> Iterator[str]:
        """Yield a sentence for each unused part on which the reading could depend.

        `folder_rows` is what the folders' names say about each image of the listing, if the images are its files.
        """
        if folder_rows is not None:
            yield from self._find_unused_images(folder_rows.drop(self.manifest.rows.file))
        elif len(self.listing.images) > self._max_stray_pictures and not self.splits_are_settled:
            yield (
                f"{len(self.listing.images):,} images, such as {self.listing.images[0]}, are beside Parquet files, and "
                "are not read. Give --data a folder that holds only one or the other"
            )
        yield from self._find_images_in_other_formats()
        yield from self._find_sidecars()
        yield from self._find_descriptions()

    @cached_property
    def _doubtful_files(self) -> list[str]:
        """The unused files that are neither stray nor ruled out by the user."""
        skipped_names = {name for name, role in self.options.splits if role == "skip"}
        assigned_roles = {role for _, role in self.options.splits}
        files = []
        for name in self.files:
            # The user has given this file's role to another one.
            is_replaced = guess_role(_get_stem(name)) in assigned_roles
            if not is_stray(name) and not is_replaced and skipped_names.isdisjoint(_list_aliases(name)):
                files.append(name)
        return files

    @cached_property
    def _image_stems(self) -> set[str]:
        return set(map(_get_stem, self.listing.images))

    @cached_property
    def _images_per_folder(self) -> Counter[str]:
        return Counter(map(posixpath.dirname, self.listing.images))

    def _find_unused_images(self, rows: pd.DataFrame) -> Iterator[str]:
        """Yield the problems with these unused images, which come with what their folders' names say."""
        for top, folder in rows[rows.split == UNKNOWN_ROLE].groupby("top"):
            could_be_test = "test" not in self.roles and folder.label.isin(self.classes).any()
            if could_be_test or (not self.splits_are_settled and len(folder) > self._max_stray_pictures):
                yield (
                    f"the folder {top} has {len(folder):,} images, and is neither a split nor a class that is read. "
                    f"Say what it is for with --split {top}=ROLE, {ROLE_CHOICES}. If a folder called train is "
                    "one of the classes, use --split train=class"
                )
        if not self.splits_are_settled:
            unlisted = rows[rows.label.isin(self.classes) & rows.split.isin(("test", "validation"))]
            if len(unlisted):
                example = self.listing.images[unlisted.index[0]]
                yield f"no table lists {example}, but its folders give it a class and a split"

        has_class_folders = "top" in self.manifest.rows
        loose = rows[(rows.label == "") & rows.split.isin(("", "train"))]
        if has_class_folders and len(loose) > self._max_stray_pictures:
            yield (
                f"{len(loose):,} images, such as {self.listing.images[loose.index[0]]}, are in no class folder, so the "
                f"folders {format_list(sorted(self.classes), limit=3)} may not be the classes, or not all of them. "
                "Move those images to a class's folder, or to one called unlabelled"
            )

    def _find_images_in_other_formats(self) -> Iterator[str]:
        """Yield each folder whose images are mostly in a format that is not read. A class could be lost with it."""
        files_by_folder: dict[str, list[str]] = {}
        for name in self._doubtful_files:
            if name.lower().endswith((*OTHER_IMAGE_SUFFIXES, ".npy")) and _get_stem(name) not in self._image_stems:
                files_by_folder.setdefault(posixpath.dirname(name), []).append(name)
        for folder, files in files_by_folder.items():
            could_matter = not self.splits_are_settled or any(map(guess_role, folder.split("/")))
            if could_matter and len(files) > max(1, self._images_per_folder[folder]):
                yield (
                    f"{len(files):,} files, such as {files[0]}, may be images, but their format is not read. Convert "
                    f"them to PNG, or leave them out with --split {_get_suffix(files[0])}=skip"
                )

    @cached_property
    def _sidecars(self) -> dict[str, None]:
        """The files that each describe one image, in order. They have its name, or are about as many as the images."""
        suffix_counts = Counter(map(_get_suffix, self._doubtful_files))
        min_count = max(self.num_images / 2, len(self.classes) + 2)
        sidecars: dict[str, None] = {}
        for name in self._doubtful_files:
            is_one_per_image = _get_stem(name) in self._image_stems or suffix_counts[_get_suffix(name)] >= min_count
            if is_one_per_image and not name.lower().endswith(OTHER_IMAGE_SUFFIXES):
                sidecars[name] = None
        return sidecars

    def _find_sidecars(self) -> Iterator[str]:
        if self.labels_are_settled:
            return
        files = list(self._sidecars)
        if files and not are_parts(self.classes):
            # A folder of annotations beside a folder of images is known not to hold the classes.
            folders = {tuple(posixpath.dirname(name).split("/")) for name in files}
            folders |= {tuple(folder.split("/")) for folder in self._images_per_folder}
            annotations = find_annotation_folders(list(folders))
            files = [name for name in files if tuple(name.split("/")[:-1]) not in annotations]
        if files:
            yield (
                f"{len(files):,} files, such as {files[0]}, may hold the images' labels, and are not read. If the "
                f"classes are the folders {format_list(sorted(self.classes), limit=3)}, use --label-column folder1"
            )

    def _find_descriptions(self) -> Iterator[str]:
        """Yield the files that could hold the labels or splits of many images, or further images."""
        lookup = PartialPathLookup(self.listing.images)
        for name in self._doubtful_files:
            could_be_test = "test" not in self.roles and guess_role(_get_stem(name)) == "test"
            if self.labels_are_settled and self.splits_are_settled and not could_be_test:
                continue
            if name in self._sidecars or name.lower().endswith(OTHER_IMAGE_SUFFIXES):
                continue
            if name.lower().endswith(ARCHIVE_SUFFIXES):
                content = "" if self._is_unpacked(name) else "further images"
            elif could_describe_images(self.listing.root / name, lookup, self._count_images_beside(name)):
                content = "the splits" if self.labels_are_settled else "the labels or the splits"
            else:
                content = ""
            if content:
                yield f"{name} may hold {content}, and is not read. If it is not needed, use --split {name}=skip"

    def _count_images_beside(self, name: str) -> int:
        """Return the number of images in a file's own folder or, if that is not a folder of images, in the source."""
        count = self._images_per_folder[posixpath.dirname(name)]
        return count if count > _MAX_STRAY_PICTURES else self.num_images

    def _is_unpacked(self, archive: str) -> bool:
        """Return whether the files in an archive are in the source too."""
        members = list_first_members(self.listing.root / archive)
        if members is None:
            return False
        paths = (*self.listing.images, *self.listing.other_files)
        known_names = {PurePosixPath(path).name for path in paths}
        known_folders = {part for path in self._images_per_folder for part in path.split("/")}
        for member in members:
            *folders, name = member.split("/")
            is_missing_split = any(guess_role(folder) and folder not in known_folders for folder in folders)
            is_hidden = name.startswith(".") or is_stray(member)
            if not is_hidden and (name not in known_names or is_missing_split):
                return False
        return True
