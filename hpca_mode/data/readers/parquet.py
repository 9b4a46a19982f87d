"""The reader of Parquet files as the Hugging Face Hub stores them, with a column of encoded images and one of labels.

A split may be spread over several files, which are called shards.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import EXTRA_PREFIX, Manifest
from hpca_mode.data.readers.arrays import parse_labels, set_labels
from hpca_mode.data.readers.columns import LABEL_COLUMN_PATTERN, choose_label_columns, extract_labels, pop_split_column
from hpca_mode.data.readers.split_names import ROLE_CHOICES, assign_roles, check_split_flags, guess_role
from hpca_mode.data.split import UNLABELLED
from hpca_mode.data.text import to_text_cells
from hpca_mode.errors import HpcaError

_ROWS_PER_BATCH = 256


def read_parquet(folder: Path, location: Path, files: list[str], options: LoadOptions) -> Manifest:
    """Read the labels and splits of Parquet files into a manifest. The images are not read.

    `files` are relative to `folder`. `location` is the path that the user gave, which differs from `folder` if that is
    an unpacked archive.
    """
    roles = _assign_file_roles(files, options, location)
    label_columns: list[str] = []
    class_names = None
    tables = []
    labels = []
    for file_number, (name, role) in enumerate(roles.items()):
        with _open_parquet(folder / name, location / name, options.image_column) as (file, _):
            schema = file.schema_arrow
            num_rows = file.metadata.num_rows
            columns = file.read([field.name for field in schema if _is_plain_column(field)]).to_pydict()
        cells = pd.DataFrame({column: to_text_cells(values) for column, values in columns.items()}, range(num_rows))
        splits = role or pop_split_column(cells, options, location / name)
        if file_number == 0:
            label_columns = choose_label_columns(cells, options, location / name)
            class_names = _read_class_names(schema, label_columns[0])

        raw_labels = [] if role == "unlabelled" else columns.get(label_columns[0], [])
        label_values = _gather_label_values(raw_labels, cells, label_columns)
        labels.append(parse_labels(label_values, f"{location / name}: {label_columns[0]}", num_rows))

        # Row numbers start again in each shard, so they would look like the ids of subjects.
        counters = [column for column, values in columns.items() if num_rows > 1 and values == list(range(num_rows))]
        extra_cells = cells.drop(columns=label_columns + counters, errors="ignore").add_prefix(EXTRA_PREFIX)
        tables.append(extra_cells.assign(file=file_number, row=range(num_rows), split=splits))

    manifest = Manifest(location, files=list(roles), rows=pd.concat(tables, ignore_index=True))
    set_labels(manifest, labels, class_names, location)
    return manifest


def read_encoded_images(path: Path, location: Path, rows: set[int], image_column: str | None) -> Iterator[bytes]:
    """Yield the encoded image in each of these rows of a Parquet file, in the file's order."""
    with _open_parquet(path, location, image_column) as (file, column):
        if max(rows) >= file.metadata.num_rows:
            raise HpcaError(f"{location} has no row {max(rows)}")
        batches = file.iter_batches(_ROWS_PER_BATCH, columns=[column])
        cells = (cell for batch in batches for cell in batch[0].to_pylist())
        for row, cell in enumerate(cells):
            if row in rows:
                content = cell["bytes"] if isinstance(cell, dict) else cell
                yield content or b""


@contextmanager
def _open_parquet(path: Path, location: Path, image_column: str | None) -> Iterator[tuple[Any, str]]:
    """Open a `ParquetFile`, and yield it with the name of its column of images."""
    try:
        from pyarrow import ArrowException, parquet
    except ImportError as error:
        raise HpcaError('reading Parquet files needs pyarrow; run pip install ".[parquet]" in the project') from error
    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            binary_columns = [field.name for field in file.schema_arrow if _is_binary(field)]
            if not image_column:
                image_column = binary_columns[0] if len(binary_columns) == 1 else "image"
            if image_column not in binary_columns:
                raise HpcaError(
                    f"{location} has {len(binary_columns)} columns of encoded images; name one with --image-column"
                )
            yield file, image_column
    except (ArrowException, OSError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())
        raise HpcaError(f"{location} is cut off or damaged ({cause}); download it again") from error


def _is_binary(field: Any) -> bool:
    return "binary" in str(field.type)


def _is_plain_column(field: Any) -> bool:
    """Return whether a column could hold labels, splits or groups. A nested one must have a label's name."""
    is_nested = field.type.num_fields > 0
    has_label_name = bool(re.fullmatch(LABEL_COLUMN_PATTERN, field.name.lower()))
    return not _is_binary(field) and (has_label_name or not is_nested)


def _read_class_names(schema: Any, label_column: str) -> list[str] | None:
    """Return the class names that Hugging Face's `datasets` stores in a file's metadata, if they are there."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    return features.get(label_column, {}).get("names")


def _gather_label_values(raw_labels: list[Any], cells: pd.DataFrame, label_columns: list[str]) -> np.ndarray:
    """Return a shard's labels: names if they are text or one-hot, and otherwise the numbers in `raw_labels`."""
    if len(label_columns) > 1 or any(isinstance(label, str) for label in raw_labels):
        return np.array(extract_labels(cells.reindex(columns=label_columns, fill_value="")).tolist())
    if not raw_labels:
        return np.full(len(cells), UNLABELLED)
    return np.array([UNLABELLED if label is None else label for label in raw_labels])


def _get_split_name(path: str) -> str:
    """Return a shard's split, such as `train` for `data/train-00000-of-00002.parquet` or `train/0.parquet`."""
    *folders, file = path.split("/")
    stem = re.sub(r"[-_]\d+-of-\d+.*|[-_]\d+$", "", file.rpartition(".")[0])
    for name in (stem, *reversed(folders)):
        if guess_role(name):
            return name
    return stem


def _assign_file_roles(files: list[str], options: LoadOptions, location: Path) -> dict[str, str]:
    """Return the role of each file to read, with the training files first. If there is one split, all are empty."""
    shards_by_split: dict[str, list[str]] = {}
    for file in files:
        shards_by_split.setdefault(_get_split_name(file), []).append(file)
    for split, shards in shards_by_split.items():
        folders = sorted({shard.rpartition("/")[0] for shard in shards})
        if len(folders) > 1:
            raise HpcaError(
                f"{location} has {split} files in both {folders[0]!r} and {folders[1]!r}; pass one of those folders "
                "to --data"
            )
    if len(shards_by_split) == 1:
        return dict.fromkeys(files, "")

    splits = list(shards_by_split)
    check_split_flags(options, splits, location)
    roles = assign_roles(splits, dict(options.splits), location)
    splits_without_role = [split for split in splits if split not in roles]
    if splits_without_role or "train" not in roles.values():
        split = (splits_without_role or splits)[0]
        raise HpcaError(f"{location}: say what {split!r} is for, with --split {split}=ROLE, {ROLE_CHOICES}")

    file_roles: dict[str, str] = {}
    for split in sorted(splits, key=lambda split: roles[split] != "train"):
        if roles[split] != "skip":
            file_roles |= dict.fromkeys(shards_by_split[split], roles[split])
    return file_roles
