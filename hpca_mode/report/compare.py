"""One paired comparison from any table with `condition`, `seed` and `accuracy`, as a spreadsheet may have saved it."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from hpca_mode.errors import HpcaError, unknown
from hpca_mode.report.analysis import analyse, versions_differ, why_not_compared
from hpca_mode.report.statistics import Comparison, paired
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support import console

SIZE_LIMIT = 2**26
_NEEDED = "condition", "seed", "accuracy"
_NEVER_POOLED = "dataset", "scale", "split", "precision"
_DONE = {"", "done", "ok", "success", "succeeded", "finished", "complete", "completed"}
_NO_RESULT = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Line number and cells of each row below the header, which is the first line that names the three columns."""
    if path.stat().st_size > SIZE_LIMIT:
        raise HpcaError(f"{path} is over the limit of 64 MiB for a table of runs")
    lines = io.StringIO(path.read_text("utf-8-sig", errors="replace")).readlines()
    for start, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            header = [name.strip().strip('"').lower() for name in line.split(delimiter)]
            if set(_NEEDED) <= set(header):
                return _below(path, lines, start, delimiter)
    raise HpcaError(f"{path} has no header with the columns condition, seed and accuracy; it must be CSV, in UTF-8")


def _below(path: Path, lines: list[str], start: int, delimiter: str) -> list[tuple[int, dict[str, str]]]:
    reader, rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=delimiter != "\t"), list[Any]()
    try:
        header = [name.strip().lower() for name in next(reader)]
        if twice := [name for name in _NEEDED if header.count(name) > 1]:
            raise HpcaError(f"{path} has two columns called {twice[0]}")
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise HpcaError(
                    f"{path}, line {start + reader.line_num}: more cells than columns; is a decimal comma unquoted?"
                )
            row = dict.fromkeys(header, "") | dict(zip(header, map(str.strip, cells), strict=False))
            if not row["condition"] and row["seed"] and rows:  # Merged cells name only a group's first row.
                row["condition"] = rows[-1][1]["condition"]
                console.note(
                    f"warning: line {start + reader.line_num} names no condition, and counts as {row['condition']}"
                )
            if row["condition"]:
                rows.append((start + reader.line_num, row))
    except csv.Error as error:
        raise HpcaError(f"{path}, line {start + reader.line_num}: {error}") from error
    return rows


def _accuracies(path: Path, name: str, rows: list[tuple[int, dict[str, str]]]) -> dict[str, float]:
    found: dict[str, float] = {}
    for line, row in rows:
        if row["condition"] != name:
            continue
        seed = re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", row["seed"])
        if (status := row.get("status", "").lower()) not in _DONE:
            console.note(f"warning: {name}, seed {seed} has the status {status!r}, and is left out")
            continue
        if row["accuracy"].lower() in _NO_RESULT:
            console.note(f"warning: {name}, seed {seed} has no accuracy, and is left out")
            continue
        # No accuracy reaches 1,000, so a comma can only be the decimal mark.
        number = re.fullmatch(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*%?", row["accuracy"])
        if not number or (value := float(number[1].replace(",", "."))) > 100:
            raise HpcaError(f"{path}, line {line}: the accuracy {row['accuracy']!r} is not a number from 0 to 100")
        if not seed or seed in found:
            raise HpcaError(f"{path}, line {line}: {name} has " + (f"seed {seed} twice" if seed else "no seed"))
        found[seed] = value
    return found


def _trials_left_out(path: Path, a: str, b: str) -> set[tuple[str, str]]:
    """Return the conditions and seeds that a report would leave out, if the table is a run folder's own.

    Raises:
        HpcaError: If only one of the two conditions has the controls of an earlier release.
    """
    folder = RunFolder(path.parent)
    if path.name != "runs.csv" or not folder.begun:
        return set()
    results = [one for section in analyse([folder]) for one in section.results.values() if one.name in (a, b)]
    if len(results) == 2 and versions_differ(*results):
        raise HpcaError(f"{path}: {why_not_compared(*results)}")
    for result in results:
        if result.left_out:
            seeds = ", ".join(str(record.seed) for record in result.left_out)
            console.note(f"warning: {result.name}, seed {seeds} is from another release, and is left out")
    return {(result.name, str(record.seed)) for result in results for record in result.left_out}


def compare(path: Path, a: str, b: str) -> Comparison:
    path = path / "runs.csv" if path.is_dir() else path
    rows = _rows(path)
    names = dict.fromkeys(row["condition"] for _, row in rows)
    for name in (a, b):
        if name not in names:
            raise HpcaError(f"{path}: {unknown('condition', name, names)}")
    rows = [(line, row) for line, row in rows if row["condition"] in (a, b)]
    left_out = _trials_left_out(path, a, b)
    rows = [(line, row) for line, row in rows if (row["condition"], row["seed"]) not in left_out]
    for column in _NEVER_POOLED:
        if len(values := sorted({row.get(column, "") for _, row in rows})) > 1:
            raise HpcaError(
                f"{path}: these runs differ in {column} ({', '.join(map(repr, values))}), and are never pooled"
            )
    first, second = _accuracies(path, a, rows), _accuracies(path, b, rows)
    scores = sorted([*first.values(), *second.values()])
    if scores and 0 < scores[0] <= 1 and scores[-1] > 20 * max(value for value in scores if value <= 1):
        raise HpcaError(
            f"{path}: accuracies of {scores[0]:g} and {scores[-1]:g} look like a fraction and a percentage; "
            "use one scale"
        )
    for name, alone in ((a, first.keys() - second.keys()), (b, second.keys() - first.keys())):
        if alone:
            console.note(f"warning: {name}, seed {', '.join(sorted(alone))} has no partner, and is left out")
    if (result := paired(first, second)) is None:
        raise HpcaError(f"{path}: {a} and {b} have no seed in common")
    return result
