"""Reading a table that names images: a CSV file, a file of JSON lines, or a plain list.

The delimiter, the header and the column of images are all found by trying which cells name an existing image.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpca_mode.data.groups import NUMBERED_SUBJECT_PATTERN
from hpca_mode.data.images import has_image_suffix
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.readers.columns import LABEL_COLUMN_PATTERN
from hpca_mode.data.readers.delimited import DELIMITERS, ENCODING, split_rows, strip_cells
from hpca_mode.data.readers.lookup import ImageLookup, is_spelled_as
from hpca_mode.data.readers.split_names import match_role
from hpca_mode.data.text import normalize_unicode, to_text_cells
from hpca_mode.errors import HpcaError, describe_unknown_name

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt")
_IMAGE_COLUMN_PATTERN = r"(file|image|img|photo|picture|path)s?([ _]?(file|name|path|id))*"
#: The names under which pandas and R save row numbers.
_ROW_NUMBER_PATTERN = r"unnamed: \d+|index|level_0|\.\.\.1"
_NUMBER_PATTERN = r"[-+]?\d*\.?\d+(e[-+]?\d+)?"
#: The number of rows on which the format and the column of images are chosen.
_SAMPLE_ROWS = 200

#: A function from the lines of a file to its rows, with the spaces around each cell removed.
_Parser = Callable[[Iterable[str]], Iterable[tuple[str, ...]]]


@dataclass
class ImageTable:
    """A table in which each row names an image. Every cell is text."""

    #: Its path, relative to the data's folder.
    name: str
    #: The split that its name or its folder's name stands for, or "".
    role: str
    #: The column that names the images.
    images: pd.Series
    #: The other columns.
    cells: pd.DataFrame
    #: The role of each row. It is the table's own until `merge_tables.prepare_table` has looked for a column of splits.
    splits: pd.Series
    #: The first row, if it is a title above the header.
    title: str


class _Sample(NamedTuple):
    """The first rows of a table, as the parser that suits it best reads them."""

    parser: _Parser
    rows: list[list[str]]
    #: The index of the first row that names an image.
    first_match: int


def names_images(path: Path, lookup: ImageLookup) -> bool:
    """Return whether the first rows of a table name any image that the lookup can find."""
    return _sample_table(path, lookup) is not None


def read_table(path: Path, name: str, role: str, lookup: ImageLookup, options: LoadOptions) -> ImageTable | None:
    """Read a table, or return None if it names no image. Columns without a header are called 1, 2 and so on.

    Raises:
        HpcaError: If the file cannot be parsed, or several columns could name the images.
    """
    sample = _sample_table(path, lookup)
    if not sample:
        return None
    header_index = _find_header(sample)
    header = [] if header_index is None else sample.rows[header_index]
    first_data_row = 0 if header_index is None else header_index + 1
    cells = _read_grid(path, sample.parser)[first_data_row:].reset_index(drop=True)
    cells.columns = _make_column_names(header, cells.shape[1])
    images = cells.pop(_choose_image_column(cells, lookup, options.image_column, path))
    is_plain_list = sample.parser in (_parse_every_word, _parse_path_and_rest) and not header
    if is_plain_list and images.name == "1" and cells.shape[1] > 1:
        cells = _join_label_words(cells, options)

    has_only_unique_columns = len(cells.columns) > 0 and all(cells[column].is_unique for column in cells)
    if not role and has_only_unique_columns and images.str.isdigit().all():
        return None  # It is a list of classes or a log, whose numbers only look like file names.

    for column in list(cells):
        if _holds_row_numbers(column, cells[column]):
            del cells[column]
        else:
            cells[column] = to_text_cells(cells[column])
    title = " ".join(sample.rows[0]).strip() if first_data_row > 1 else ""
    return ImageTable(name, role, images, cells, splits=pd.Series(role, cells.index), title=title)


def _parse_json_lines(lines: Iterable[str]) -> Iterator[tuple[str, ...]]:
    records = pd.DataFrame([json.loads(line) for line in lines if line.strip()], dtype=object)
    yield strip_cells(map(str, records.columns))
    for record in records.where(records.notna(), "").itertuples(index=False):
        yield strip_cells(" ".join(map(str, value)) if isinstance(value, list) else str(value) for value in record)


def _parse_delimited(lines: Iterable[str], delimiter: str) -> Iterator[tuple[str, ...]]:
    return (row.cells for row in split_rows(lines, delimiter))


def _parse_words(lines: Iterable[str], max_splits: int) -> Iterator[tuple[str, ...]]:
    return (strip_cells(line.rsplit(maxsplit=max_splits)) for line in lines)


def _parse_every_word(lines: Iterable[str]) -> Iterator[tuple[str, ...]]:
    return _parse_words(lines, max_splits=-1)


def _parse_path_and_rest(lines: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Split each line after the first word that ends like an image's name. Both parts may contain spaces."""
    for line in lines:
        words = line.split()
        end = next((index + 1 for index, word in enumerate(words) if has_image_suffix(word)), 1)
        yield " ".join(words[:end]), *words[end:]


def _join_label_words(cells: pd.DataFrame, options: LoadOptions) -> pd.DataFrame:
    """Make one cell of the words that follow the file in each line of a list, if they are a label with spaces.

    They are columns if they are numbers, or if every line has as many and a flag names one of them. A last word that
    names a split or a subject keeps a column of its own.
    """
    words = [[word for word in row if word] for row in cells.itertuples(index=False)]
    is_uniform = len(set(map(len, words))) == 1
    is_number = cells.map(lambda cell: not cell or bool(re.fullmatch(_NUMBER_PATTERN, cell))).all()
    if is_number.all() or (is_uniform and (is_number.sum() > 1 or options.label_column or options.group_column)):
        return cells
    last_columns: list[list[str]] = []
    while all(len(row) > 1 and _names_split_or_subject(row[-1]) for row in words):
        last_columns.insert(0, [row.pop() for row in words])
    columns = [[" ".join(row) for row in words], *last_columns]
    return pd.DataFrame(dict(zip(cells.columns, columns, strict=False)), dtype=object)


def _names_split_or_subject(word: str) -> bool:
    return bool(match_role(word) or re.fullmatch(NUMBERED_SUBJECT_PATTERN, word.lower()))


def _list_parsers(path: Path) -> list[_Parser]:
    """Return the parsers that could suit a file, with the likeliest first."""
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return [_parse_json_lines]
    with path.open("rb") as file:
        first_lines = file.read(2**14).splitlines()

    def count_lines_with(delimiter: str) -> int:
        return sum(delimiter.encode() in line for line in first_lines)

    delimiters = sorted(DELIMITERS, key=count_lines_with, reverse=True)
    parsers: list[_Parser] = [partial(_parse_delimited, delimiter=delimiter) for delimiter in delimiters]
    if suffix != ".csv":
        parsers += [
            _parse_every_word,
            _parse_path_and_rest,
            partial(_parse_words, max_splits=1),  # A path that may contain spaces, and then a label.
            partial(_parse_words, max_splits=0),  # A path alone.
        ]
    return parsers


def _read_grid(path: Path, parser: _Parser, max_lines: int | None = None) -> pd.DataFrame:
    """Return the rows that are not blank, including any header, padded to one length with empty cells."""
    try:
        with path.open(encoding=ENCODING, newline="") as file:
            rows = [row for row in parser(islice(file, max_lines)) if any(row)]
        width = max(map(len, rows), default=0)
        return pd.DataFrame([row + ("",) * (width - len(row)) for row in rows], dtype=object)
    except (ValueError, TypeError, AttributeError, csv.Error) as error:
        file_format = "JSON lines" if parser is _parse_json_lines else "CSV"
        raise HpcaError(f"{path} is not {file_format} in UTF-8 ({error}); save it again in that format") from error


def _score_cell(lookup: ImageLookup, cell: str) -> int:
    """Return 2 if the cell spells the end of an image's path exactly, 1 if it names one more loosely, or else 0."""
    matches = lookup.find(cell)
    if not matches:
        return 0
    return 2 if is_spelled_as(lookup.images[matches[0]], cell) else 1


def _sample_table(path: Path, lookup: ImageLookup) -> _Sample | None:
    """Read the first rows with the parser under which they name images best. Return None if they name none."""
    rows_by_parser = {
        parser: _read_grid(path, parser, _SAMPLE_ROWS).to_numpy().tolist() for parser in _list_parsers(path)
    }
    score_cell = cache(partial(_score_cell, lookup))
    best_sample = None
    best_score = 0
    for parser, rows in rows_by_parser.items():
        row_scores = [max(map(score_cell, row)) for row in rows]
        if sum(row_scores) > best_score:
            best_score = sum(row_scores)
            best_sample = _Sample(parser, rows, first_match=int(np.flatnonzero(row_scores)[0]))
    return best_sample


def _find_header(sample: _Sample) -> int | None:
    """Return the index of the header among the rows above the data, or None if the data starts at once."""
    # A header can itself seem to name an image, as a one-hot column called `7` does. So the first matching row is a
    # candidate too if it has a usual column name, or if the real rows can be told from it by their suffixes.
    num_candidates = sample.first_match
    has_column_name = _has_cell_matching(sample.rows[sample.first_match], f"{_IMAGE_COLUMN_PATTERN}|id")
    if has_column_name or _has_file_name(sample.rows[-1]):
        num_candidates += 1
    candidates = list(takewhile(lambda row: not _has_file_name(row), sample.rows[:num_candidates]))

    def rank(index: int) -> tuple[bool, int]:
        """Prefer a row with a usual column name, and then the fullest one, since a title fills few cells."""
        row = candidates[index]
        return _has_cell_matching(row, f"{_IMAGE_COLUMN_PATTERN}|{LABEL_COLUMN_PATTERN}|id"), sum(map(bool, row))

    return max(range(len(candidates)), key=rank, default=None)


def _has_file_name(cells: Iterable[str]) -> bool:
    return any(map(has_image_suffix, cells))


def _has_cell_matching(cells: Iterable[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, cell.lower()) for cell in cells)


def _make_column_names(header: Sequence[str], num_columns: int) -> list[str]:
    """Name every column. A repeated name gets its column's number after it."""
    names = [normalize_unicode(name) or f"Unnamed: {index}" for index, name in enumerate(header)]
    names += [str(index + 1) for index in range(len(header), num_columns)]
    return [f"{name} {index + 1}" if name in names[:index] else name for index, name in enumerate(names)]


def _holds_row_numbers(name: str, cells: pd.Series) -> bool:
    return bool(re.fullmatch(_ROW_NUMBER_PATTERN, name.lower())) and (cells.is_unique or cells.eq("").all())


def _choose_image_column(cells: pd.DataFrame, lookup: ImageLookup, image_column: str | None, path: Path) -> str:
    """Return the column that names the images: `image_column` if the user gave one, and otherwise the likeliest."""
    if image_column not in (None, *cells):
        raise HpcaError(f"{path}: {describe_unknown_name('--image-column', image_column, cells)}")
    if image_column:
        return image_column

    sample = cells[:_SAMPLE_ROWS]
    matches = {name: [tuple(lookup.find(cell)) for cell in sample[name]] for name in sample}
    num_images = {name: len(set(matches[name]) - {()}) for name in sample}
    candidates = [name for name in sample if 2 * num_images[name] >= max(num_images.values())]
    ranks = {name: _rank_image_column(name, sample[name]) for name in candidates}
    best, *rivals = (name for name in candidates if ranks[name] == max(ranks.values()))
    for rival in rivals:
        if matches[rival] != matches[best]:
            raise HpcaError(
                f"{path}: the images could be named by {best} ({cells[best].iloc[0]}, …) or by {rival} "
                f"({cells[rival].iloc[0]}, …); choose with --image-column"
            )
    return best


def _rank_image_column(name: str, cells: pd.Series) -> tuple[int, ...]:
    """Return a key that is highest for the likeliest column. Numbers in any column can look like file names."""
    name = name.lower()
    has_image_name = bool(re.fullmatch(_IMAGE_COLUMN_PATTERN, name))
    has_other_purpose = bool(re.fullmatch(f"{_ROW_NUMBER_PATTERN}|{LABEL_COLUMN_PATTERN}", name))
    return _has_file_name(cells), has_image_name, not has_other_purpose, name in ("id", "name"), len(set(cells))
