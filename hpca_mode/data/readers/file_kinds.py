"""Telling what a file that is not read could hold: nothing that matters, images, or the labels and splits of images."""

import re
from collections import Counter
from pathlib import Path

from hpca_mode.data.readers.lookup import PartialPathLookup
from hpca_mode.data.readers.split_names import match_role, mentions_splits

#: Formats of cameras, microscopes, scanners and videos that Pillow does not decode.
OTHER_IMAGE_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".exr", ".svg", ".eps", ".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf"),
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".mha", ".nrrd", ".svs", ".ndpi", ".czi", ".nd2", ".lif", ".lsm"),
    *(".mp4", ".mov", ".avi", ".mkv", ".webm"),
)
#: Documents, code, weights, checksums, and what systems and photo editors leave behind.
_STRAY_SUFFIXES = (
    *(".md", ".rst", ".pdf", ".htm", ".html", ".doc", ".docx", ".rtf", ".tex", ".bib", ".cff", ".log", ".url", ".lnk"),
    *(".py", ".pyc", ".ipynb", ".sh", ".bat", ".m", ".r", ".js", ".css", ".toml", ".cfg", ".ini", ".lock", ".dvc"),
    *(".safetensors", ".onnx", ".ckpt", ".pth", ".md5", ".sha1", ".sha256", ".torrent", ".xmp", ".aae", ".tmp", "~"),
)
_STRAY_NAME = re.compile(
    r"read.?me|licen[cs]e|copying|copyright|citation|changelog|checksum|(md5|sha\d+)sum|submission|attribution"
    r"|^(notes?|notice|authors|credits|about|description|requirements|makefile|thumbs)(\.|$)|zone.identifier$",
    re.IGNORECASE,
)
_TEXT_SUFFIXES = ("", ".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".xml", ".names")
_MAX_TEXT_BYTES = 2**20
_MAX_CELLS_TO_LOOK_UP = 2000
#: A file with fewer values than this is no list of labels, however few the images are.
_MIN_VALUES = 16


def is_stray(path: str) -> bool:
    """Return whether a file's name shows that it holds no images, labels or splits, as that of a README does."""
    name = path.rpartition("/")[2]
    return name.lower().endswith(_STRAY_SUFFIXES) or bool(_STRAY_NAME.search(name))


def could_describe_images(path: Path, lookup: PartialPathLookup, num_images: int) -> bool:
    """Return whether a file could give labels or splits to `num_images` of the images that the lookup finds.

    Only a small text file can be ruled out. A list of class names is, and so is a description of the data set.
    """
    is_small_text = path.suffix.lower() in _TEXT_SUFFIXES and path.stat().st_size <= _MAX_TEXT_BYTES
    if not is_small_text or mentions_splits(path.stem):
        return True
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        return True
    is_structured = path.suffix.lower() not in ("", ".txt")
    separators = r"""[\n\t,;:"'<>=\[\]{}]+""" if is_structured else r"[\s,;:]+"
    cells = Counter(filter(None, map(str.strip, re.split(separators, text))))

    num_numbers = sum(count for cell, count in cells.items() if cell.isdigit())
    has_ids = num_numbers >= max(num_images / 2, _MIN_VALUES)
    has_few_values_repeated = cells.total() >= max(num_images, _MIN_VALUES, 4 * len(cells))
    roles = set(map(match_role, cells))
    names_splits = is_structured and "train" in roles and not roles.isdisjoint(("test", "validation"))

    words = [cell for cell in cells if not cell.isdigit()][:_MAX_CELLS_TO_LOOK_UP]
    names_images = sum(bool(lookup.find(word)) for word in words) > 1
    return has_ids or has_few_values_repeated or names_splits or names_images or _sorts_folders(cells, lookup)


def _sorts_folders(cells: Counter[str], lookup: PartialPathLookup) -> bool:
    """Return whether a text names most folders once each, and repeats a value, as a table of patients' classes does."""
    num_named = sum(cells[folder] == 1 for folder in lookup.folder_names)
    num_repeats = sum(count for cell, count in cells.items() if count > 1 and cell not in lookup.folder_names)
    return num_named > max(2, len(lookup.folder_names) / 2) and num_repeats >= num_named / 2
