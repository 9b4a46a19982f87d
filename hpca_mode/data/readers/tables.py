"""A CSV, a file of JSON lines or a list → its cells, and the image that each of its rows names."""

import csv
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import as_cells, as_text
from hpca_mode.data.readers.columns import LABELS
from hpca_mode.data.readers.listing import ARCHIVES, is_image, stamp_of
from hpca_mode.data.readers.split_names import role_in
from hpca_mode.errors import HpcaError, unknown

#: A row of a Parquet file or of an array, as a manifest names it.
ROW = re.compile(r"(.*)\[(\d{1,15})\]")
_IMAGES = r"(file|image|img|photo|picture|path)s?([ _]?(file|name|path|id))*"
#: What pandas and R call the row numbers that they save.
_INDEX = r"unnamed: \d+|index|level_0|\.\.\.1"
_NUMBER = re.compile(r"^0*(\d+)(\.0)?$")
_SAMPLE = 200
Parser = Callable[[Iterable[str]], Iterable[Sequence[str]]]


def _parts(path: str) -> tuple[str, ...]:
    """Without what a table may change: the suffix, and the zeros around a number."""
    path = as_text(path).replace("\\", "/")
    while is_image(path):
        path = path.rpartition(".")[0]
    return tuple(_NUMBER.sub(r"\1", part) if part[:1] == "0" or part[-2:] == ".0" else part for part in path.split("/"))


class Finder:
    """Finds the images of a listing by the ends of their paths."""

    def __init__(self, images: list[str]) -> None:
        self.images, self._index = images, cache(self._make_index)
        folders = [_parts(f"{folder}/")[:-1] for folder in {image.rpartition("/")[0] for image in images}]
        self._folders, self._depth = set().union(*folders), 1 + max(map(len, folders), default=0)

    def _make_index(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        hashes = np.fromiter((hash(_parts(image)[-depth:]) for image in self.images), np.int64)
        return np.sort(hashes), hashes.argsort(kind="stable")

    def _ending(self, parts: tuple[str, ...]) -> np.ndarray:
        hashes, order = self._index(min(len(parts), self._depth))
        return order[hashes.searchsorted(hash(parts)) : hashes.searchsorted(hash(parts), "right")]

    def __call__(self, cell: str, folders: Sequence[str] = (), role: str = "") -> list[int]:
        """Where the cell fits several images, it is looked for in each of `folders`, and then in its role's."""
        cell = as_text(cell).replace("\\", "/").removeprefix("./")
        parts, name = _parts(cell), cell.rpartition("/")[2]
        fitting = next(filter(len, (self._ending(parts[start:]) for start in range(len(parts)))), np.empty(0, int))
        if len(fitting) > 1:
            fitting = next(filter(len, (self._ending(_parts(f"{one}/{cell}")) for one in folders)), fitting)
        found = {number: as_text(self.images[number]) for number in fitting.tolist()}
        if is_image(name):
            found = {number: path for number, path in found.items() if name[name.rfind(".") :] in path}
        if len(parts) > 1:
            found = {number: path for number, path in found.items() if self._may_be_in(parts[-2], path)}
        if len(found) > 1:
            for ending in (name, cell):
                found = {number: path for number, path in found.items() if f"/{ending}." in f"/{path}."} or found
            found = {number: path for number, path in found.items() if role in _roles(path)} or found
        return list(found)

    def _may_be_in(self, folder: str, path: str) -> bool:
        """A folder may have been renamed since the table was written. But `test/4.png` is never `train/4.png`."""
        if folder in self._folders:
            return folder in _parts(path)
        return not role_in(folder) or not _roles(path) or role_in(folder) in _roles(path)


def _roles(path: str) -> list[str]:
    return list(filter(None, map(role_in, path.split("/")[:-1])))


class Paths:
    """Finds images by their whole paths, which may lead anywhere, and into an archive, an .npz or a Parquet file."""

    def __init__(self, root: Path) -> None:
        self.root, self.stamp = root, hashlib.sha256()
        self.images: list[str] = []
        self._numbers: dict[str, int] = {}

    def __call__(self, cell: str, folders: Sequence[str] = (), role: str = "") -> list[int]:
        name = os.fsdecode(cell.encode()).replace("\\", "/").removeprefix("./")
        if name not in self._numbers:
            row = ROW.fullmatch(name)
            holder = whole = os.path.join(self.root, row[1] if row else name)  # noqa: PTH118
            while not os.path.exists(holder):  # noqa: PTH110
                holder = os.path.dirname(holder)  # noqa: PTH120
            endings = (".npz", ".parquet", *ARCHIVES) if row else ARCHIVES
            if not (holder.lower().endswith(endings) if row or holder != whole else is_image(holder)):
                return []
            self.stamp.update(stamp_of(holder))
            self._numbers[name] = len(self.images)
            self.images.append(name)
        return [self._numbers[name]]


class Table(NamedTuple):
    name: str
    #: The split that its name or its folder's stands for, if any.
    role: str
    images: pd.Series
    cells: pd.DataFrame
    #: The rows above its header.
    title: str
    splits: pd.Series = pd.Series()


def _json_rows(lines: Iterable[str]) -> Iterator[Sequence[str]]:
    records = pd.DataFrame([json.loads(line) for line in lines if line.strip()], dtype=object)
    yield list(map(str, records.columns))
    for record in records.where(records.notna(), "").itertuples(index=False):
        yield [" ".join(map(str, value)) if isinstance(value, list) else str(value) for value in record]


def _parsers(path: Path) -> list[Parser]:
    """The likeliest first."""
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return [_json_rows]
    with path.open("rb") as file:
        start = file.read(2**14)
    marks = sorted(",;\t", key=lambda mark: -sum(mark.encode() in line for line in start.splitlines()))
    # The words of a list's line; or a path with spaces in it, and a label; or a path alone.
    words: list[Parser] = [partial(map, partial(str.rsplit, maxsplit=most)) for most in (-1, 1, 0)]
    return [partial(csv.reader, delimiter=mark) for mark in marks] + (words if path.suffix.lower() != ".csv" else [])


def _grid(path: Path, parse: Parser, count: int | None = None) -> pd.DataFrame:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            strip = lru_cache(4096)(str.strip)  # The cells that repeat share one string.
            rows = list(filter(any, (tuple(map(strip, row)) for row in parse(islice(file, count)))))
        width = max(map(len, rows), default=0)
        return pd.DataFrame([row + ("",) * (width - len(row)) for row in rows], dtype=object)
    except (ValueError, TypeError, AttributeError, csv.Error) as error:
        kind = "JSON lines" if parse is _json_rows else "CSV"
        raise HpcaError(f"{path} is not {kind} in UTF-8 ({error}); save it again as that") from error


def _image_column(cells: pd.DataFrame, find: Finder | Paths, reading: LoadOptions, path: Path) -> str:
    """Numbers in any column may look like file names, so the names of the columns decide between them."""
    if reading.image_column not in (None, *cells):
        raise HpcaError(f"{path}: {unknown('--image-column', reading.image_column, cells)}")
    if reading.image_column:
        return reading.image_column
    found = {name: [tuple(find(cell)) for cell in cells[name][:_SAMPLE]] for name in cells}
    counts = {name: len(set(images) - {()}) for name, images in found.items()}
    ranks = {
        name: (
            any(map(is_image, cells[name][:_SAMPLE])),
            bool(re.fullmatch(_IMAGES, name.lower())),
            not re.fullmatch(f"{_INDEX}|{LABELS}", name.lower()),
            bool(re.fullmatch("id|name", name.lower())),
            len(set(cells[name][:_SAMPLE])),
        )
        for name in cells
        if 2 * counts[name] >= max(counts.values())
    }
    best, *rivals = (name for name in ranks if ranks[name] == max(ranks.values()))
    if rival := next((name for name in rivals if found[name] != found[best]), None):
        raise HpcaError(
            f"{path}: the images may be named by {best} ({cells[best].iloc[0]}, …) or by {rival} "
            f"({cells[rival].iloc[0]}, …); say which with --image-column"
        )
    return best


def _fit(find: Finder | Paths, cell: str) -> int:
    """0 for a cell that names no image, and 2 for one that spells the end of its path."""
    found = find(cell)
    return 1 + (f"/{cell}." in f"/{find.images[found[0]]}.") if found else 0


def _as_header(row: list[str]) -> tuple[bool, int]:
    """How much a row looks like a header, and not like a title."""
    return any(re.fullmatch(f"{_IMAGES}|{LABELS}|id", cell.lower()) for cell in row), sum(map(bool, row))


def sniff(path: Path, find: Finder | Paths) -> tuple[Parser, list[list[str]], int] | None:
    """The parser under which the first rows name images best, those rows, and the first of them that names one."""
    samples = {parse: _grid(path, parse, _SAMPLE).to_numpy().tolist() for parse in _parsers(path)}
    fit = cache(partial(_fit, find))
    hits = {parse: [max(map(fit, row)) for row in rows] for parse, rows in samples.items()}
    parse = max(hits, key=lambda parse: sum(hits[parse]))
    return (parse, samples[parse], int(np.flatnonzero(hits[parse])[0])) if any(hits[parse]) else None


def read_table(path: Path, name: str, role: str, find: Finder | Paths, reading: LoadOptions) -> Table | None:
    """None if it names no image. Without a header, its columns are called 1, 2, and so on."""
    if not (sniffed := sniff(path, find)):
        return None
    parse, rows, first = sniffed
    grid = _grid(path, parse)
    # A header may itself seem to name an image, as that of a one-hot column `7` does.
    first += any(re.fullmatch(f"{_IMAGES}|id", cell.lower()) for cell in rows[first]) or any(map(is_image, rows[-1]))
    above = list(takewhile(lambda row: not any(map(is_image, row)), rows[:first]))
    header: list[str] = max(above, key=_as_header, default=[])
    start = above.index(header) + 1 if header else 0
    cells = grid[start:].reset_index(drop=True)
    names = [as_text(one) or f"Unnamed: {n}" for n, one in enumerate(header)]
    names += [str(number + 1) for number in grid.columns[len(names) :]]
    cells.columns = [f"{one} {n + 1}" if one in names[:n] else one for n, one in enumerate(names)]
    images = cells.pop(_image_column(cells, find, reading, path))
    if not role and images.str.isdigit().all() and len(cells.columns) and all(cells[one].is_unique for one in cells):
        return None  # A list of classes, or a log: its numbers only look like the names of files.
    for column in list(cells):
        if re.fullmatch(_INDEX, column.lower()) and (cells[column].is_unique or cells[column].eq("").all()):
            del cells[column]
        else:
            cells[column] = as_cells(cells[column])
    return Table(name, role, images, cells, " ".join(above[0]).strip() if start > 1 else "")
