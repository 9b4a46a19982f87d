"""Reads the stimuli of an experiment, and the dissimilarities between the responses that were measured to them.

A representational dissimilarity matrix (RDM) has a row and a column for each stimulus. It is symmetric, so it is kept
*condensed*, as its entries above the diagonal, row by row.
"""

import csv
import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpca_mode.config.base import Shape
from hpca_mode.data.prediction import InputFormat, read_prediction_images
from hpca_mode.data.readers.delimited import DELIMITERS, ENCODING, split_rows
from hpca_mode.data.scale import PixelScale
from hpca_mode.data.split import Split
from hpca_mode.data.text import normalize_unicode
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import fingerprint

#: With three stimuli, a square matrix could not be told from a stack of condensed ones.
MIN_STIMULI = 4
MAX_STIMULI = 5000
#: Entries that differ by less than this share of the largest differ only by rounding.
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Stimuli:
    """Some images in a fixed order, and one or more subjects' dissimilarities between them."""

    #: The images, whose labels are all 0.
    split: Split
    #: A condensed RDM for each subject.
    rdms: np.ndarray

    @property
    def digest(self) -> str:
        """A fingerprint of the images and the dissimilarities."""
        return fingerprint(self.split.digest, hashlib.sha256(self.rdms.tobytes()).hexdigest())


def load_stimuli(source: Path, rdm_path: Path, shape: Shape) -> Stimuli:
    """Read a folder of images in the order of their names, or an array, and bring them to this shape (C, H, W).

    Raises:
        HpcaError: If a stimulus cannot be read, if their order is ambiguous, or if the matrix does not fit them.
    """
    inputs = read_prediction_images([source], InputFormat(shape, PixelScale()))
    for path, problem in inputs.failed.items():
        raise HpcaError(f"the stimulus {path} is {problem}")
    count = len(inputs.names)
    if not MIN_STIMULI <= count <= MAX_STIMULI:
        raise HpcaError(f"{source} has {count:,} stimuli, but needs from {MIN_STIMULI} to {MAX_STIMULI:,}")

    values, row_names = _read_matrix(rdm_path, count)
    order = list(range(count))
    if source.is_dir():
        files = [Path(name).relative_to(source) for name in inputs.names]
        order = _match_names(files, row_names, rdm_path) or _sort_by_name(files, source)
    return Stimuli(Split(inputs.images[order], np.zeros(count, np.int64)), _condense(values, count, rdm_path))


# The order of the stimuli.


def _sort_by_name(files: list[Path], source: Path) -> list[int]:
    """Return the order of the names, or raise HpcaError if a file browser and `sorted` would disagree about it."""
    names = [file.as_posix() for file in files]

    def as_people_sort(index: int) -> list[str | int]:
        parts = re.split(r"([0-9]+)", files[index].with_suffix("").as_posix().casefold())
        return [int(part) if position % 2 else part for position, part in enumerate(parts)]

    order = sorted(range(len(names)), key=names.__getitem__)
    for first, other in zip(order, sorted(order, key=as_people_sort), strict=True):
        if first != other:
            raise HpcaError(
                f"the order of the stimuli in {source} is ambiguous: {names[first]} may come before or after "
                f"{names[other]}. Give their names numbers of equal length, such as 01 and 10, in the matrix's order"
            )
    return order


def _match_names(files: list[Path], row_names: list[str], rdm_path: Path) -> list[int] | None:
    """Return the file of each row, if the matrix names its rows after the files, with or without their suffixes."""
    index_by_name = {}
    for index, file in enumerate(files):
        for name in (file.stem, file.name, file.as_posix()):
            index_by_name[normalize_unicode(name)] = index
    unknown = [name for name in row_names if name not in index_by_name]
    are_row_numbers = row_names in ([str(start + row) for row in range(len(files))] for start in (0, 1))
    if len(unknown) == len(row_names) or (are_row_numbers and unknown):
        return None
    if unknown:
        raise HpcaError(f"{rdm_path} names its rows after the stimuli, but no stimulus is called {unknown[0]!r}")
    order = [index_by_name[name] for name in row_names]
    if len(set(order)) < len(files):
        raise HpcaError(f"{rdm_path} names its rows after the stimuli, but does not name each of them once")
    return order


# The matrix.


def _read_matrix(path: Path, count: int) -> tuple[np.ndarray, list[str]]:
    """Return the file's numbers, and the names of the stimuli if it has any."""
    if not path.is_file():
        raise HpcaError(f"the matrix {path} does not exist")
    if path.suffix.lower() in (".csv", ".tsv"):
        return _read_text_matrix(path, count)
    if path.suffix.lower() != ".npy":
        raise HpcaError(f"the matrix {path} must be an .npy or a .csv file")
    try:
        return np.load(path, allow_pickle=False).astype(np.float64, casting="same_kind"), []
    except (ValueError, TypeError, EOFError, AttributeError) as error:
        raise HpcaError(f"{path} is cut off, or holds something other than an array of numbers") from error


def _read_text_matrix(path: Path, count: int) -> tuple[np.ndarray, list[str]]:
    """Read a square table, which may have a header and a first column of names."""
    text = path.read_text(ENCODING, errors="replace")
    # A table with decimal commas splits at commas too, so that delimiter comes last.
    for delimiter in (*reversed(DELIMITERS), " "):
        try:
            rows = [row.cells for row in split_rows(io.StringIO(text), delimiter, skip_initial_space=delimiter == " ")]
        except csv.Error as error:
            raise HpcaError(f"{path}, {error}") from error
        body = rows[-count:]
        if len(rows) in (count, count + 1) and {len(row) for row in body} in ({count}, {count + 1}):
            break
    else:
        raise HpcaError(f"{path} must have a row and a column for each of the {count} stimuli")

    column_names = list(rows[0][-count:]) if len(rows) > count else []
    row_names = [row[0] for row in body if len(row) > count]
    if sorted(row_names) == sorted(column_names) and row_names != column_names:
        raise HpcaError(f"{path} lists the stimuli in one order in its rows, and in another in its columns")
    has_only_row_numbers = row_names == [str(row) for row in range(count)]
    names = column_names if column_names and (has_only_row_numbers or not row_names) else row_names
    try:
        values = [[float(cell.replace(",", ".") or "nan") for cell in row[-count:]] for row in body]
    except ValueError as error:
        raise HpcaError(f"{path} must hold numbers: {error}") from error
    return np.array(values), [normalize_unicode(name) for name in names]


def _condense(values: np.ndarray, count: int, path: Path) -> np.ndarray:
    """Return subjects × pairs, from one RDM or a stack of them, square or condensed."""
    pairs = count * (count - 1) // 2
    if values.ndim == 3 and values.shape[:2] == (count, count):
        subjects_come_first = values.shape[2] == count and np.allclose(values, values.swapaxes(1, 2), equal_nan=True)
        if not subjects_come_first:
            values = np.moveaxis(values, 2, 0)  # MATLAB stacks along the last axis.
    if values.size and values.ndim in (2, 3) and values.shape[-2:] == (count, count):
        rdms = np.stack([_take_triangle(matrix, path) for matrix in values.reshape(-1, count, count)])
    elif values.size and values.ndim in (1, 2) and values.shape[-1] == pairs:
        rdms = values.reshape(-1, pairs)
    else:
        shape = "×".join(map(str, values.shape))
        raise HpcaError(f"{path} has the shape {shape}, but {count} stimuli need {count}×{count}, or a stack of those")
    if not np.isfinite(rdms).all():
        raise HpcaError(f"{path} has missing or infinite dissimilarities")
    if (np.ptp(rdms, axis=1) == 0).any():
        raise HpcaError(f"{path} holds a matrix whose dissimilarities are all equal")
    return rdms


def _take_triangle(matrix: np.ndarray, path: Path) -> np.ndarray:
    """Return the entries above the diagonal, or those below it if only they are filled in."""
    rows, columns = np.triu_indices(len(matrix), 1)
    upper = matrix[rows, columns]
    lower = matrix[columns, rows]
    if not np.nan_to_num(upper).any():
        upper = lower
    elif np.nan_to_num(lower).any():
        tolerance = _TOLERANCE * np.nanmax(np.abs(upper))
        if not np.allclose(upper, lower, rtol=0, atol=tolerance, equal_nan=True):
            raise HpcaError(f"{path} is not symmetric, so it is not a matrix of dissimilarities")
    if matrix.diagonal().mean() > upper.mean():
        raise HpcaError(f"{path} is largest on its diagonal, so it holds similarities; give 1 minus those")
    return upper
