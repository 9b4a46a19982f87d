"""Parquet files as the Hugging Face Hub keeps them: a column of encoded images, and one of labels."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.manifest import OTHER, Manifest, as_cells
from hpca_mode.data.readers.arrays import name_labels, read_labels
from hpca_mode.data.readers.columns import LABELS, label_columns, labels_in, take_splits
from hpca_mode.data.readers.split_names import check_names, role_in, settle_roles
from hpca_mode.errors import HpcaError


@contextmanager
def _opened(path: Path, name: Path, reading: LoadOptions) -> Iterator[tuple[Any, str]]:
    """With its column of images. `name` is the path that the user knows."""
    try:
        from pyarrow import ArrowException, parquet
    except ImportError as error:
        raise HpcaError('Parquet files need pyarrow: pip install ".[parquet]" in the project') from error
    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            pictures = [field.name for field in file.schema_arrow if "binary" in str(field.type)]
            chosen = reading.image_column or (pictures[0] if len(pictures) == 1 else "image")
            if chosen not in pictures:
                raise HpcaError(f"{name} has {len(pictures)} columns of encoded images; name one with --image-column")
            yield file, chosen
    except (ArrowException, OSError, UnicodeDecodeError) as error:
        raise HpcaError(f"{name} is cut off or damaged ({' '.join(str(error).split())}); download it again") from error


def encoded_images(path: Path, name: Path, rows: set[int], reading: LoadOptions) -> Iterator[bytes]:
    with _opened(path, name, reading) as (file, column):
        if max(rows) >= file.metadata.num_rows:
            raise HpcaError(f"{name} has no row {max(rows)}")
        cells = (cell for batch in file.iter_batches(256, columns=[column]) for cell in batch[0].to_pylist())
        for row, cell in enumerate(cells):
            if row in rows:
                yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""


def _split_name(path: str) -> str:
    """`data/train-00000-of-00002.parquet` and `train/0000.parquet` are both shards of `train`."""
    *folders, file = path.split("/")
    stem = re.sub(r"[-_]\d+-of-\d+.*|[-_]\d+$", "", file.rpartition(".")[0])
    return next((name for name in (stem, *folders[::-1]) if role_in(name)), stem)


def _roles(where: Path, files: list[str], reading: LoadOptions) -> dict[str, str]:
    """File → role, the training files first. Files of a single split have none."""
    splits: dict[str, list[str]] = {}
    for file in files:
        splits.setdefault(_split_name(file), []).append(file)
    for split, shards in splits.items():
        if len(folders := sorted({file.rpartition("/")[0] for file in shards})) > 1:
            raise HpcaError(
                f"{where} has {split} files in both {folders[0]!r} and {folders[1]!r}; give --data one of them"
            )
    if len(splits) == 1:
        return dict.fromkeys(files, "")
    check_names(reading, splits, where)
    roles = settle_roles(splits, dict(reading.splits), where)
    if idle := [split for split in splits if split not in roles] or ("train" not in roles.values() and list(splits)):
        raise HpcaError(f"{where}: say what {idle[0]!r} is for, with --split {idle[0]}=train, test, validation or skip")
    used = sorted((split for split in splits if roles[split] != "skip"), key=lambda split: roles[split] != "train")
    return {file: roles[split] for split in used for file in splits[split]}


def read_parquet(folder: Path, where: Path, files: list[str], reading: LoadOptions) -> Manifest:
    roles = _roles(where, files, reading)
    manifest, parts, labels, columns, names = Manifest(where, list(roles)), [], [], list[str](), None
    for number, (name, role) in enumerate(roles.items()):
        with _opened(folder / name, where / name, reading) as (file, _):
            schema, count = file.schema_arrow, file.metadata.num_rows
            plain = [one.name for one in schema if not one.type.num_fields or re.fullmatch(LABELS, one.name.lower())]
            table = file.read([one for one in plain if "binary" not in str(schema.field(one).type)]).to_pydict()
        cells = pd.DataFrame({column: as_cells(values) for column, values in table.items()}, range(count))
        splits = role or take_splits(cells, reading, where / name)
        if not columns:
            columns = label_columns(cells, reading, where / name)
            features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
            names = features.get(columns[0], {}).get("names")
        values = table.get(columns[0], []) if role != "unlabelled" else []
        if len(columns) > 1 or any(isinstance(value, str) for value in values):
            values = labels_in(cells.reindex(columns=columns, fill_value="")).tolist()
        values = [-1 if value is None else value for value in values] or [-1] * count
        labels.append(read_labels(np.array(values), f"{where / name}: {columns[0]}", count))
        # Row numbers start again in each shard, and would look like the ids of subjects.
        counters = [column for column, values in table.items() if values == [*range(count)] and count > 1]
        others = cells.drop(columns=[*columns, *counters], errors="ignore").add_prefix(OTHER)
        parts.append(others.assign(file=number, row=range(count), split=splits))
    manifest.rows = pd.concat(parts, ignore_index=True)
    name_labels(manifest, labels, names, where)
    return manifest
