"""`hpca compare`: a paired t-test on any table with the columns `condition`, `seed` and `accuracy`.

The table may have been edited and saved by a spreadsheet program, so the reading is lenient about its formatting.
"""

import re
from pathlib import Path
from typing import NamedTuple

from hpca_mode.data.readers.delimited import read_delimited_table
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.report.comparisons import explain_incomparable
from hpca_mode.report.condition_result import versions_differ
from hpca_mode.report.loading import load_sections
from hpca_mode.report.statistics import Comparison, paired_t_test
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support import console

_MAX_FILE_BYTES = 64 * 2**20
_REQUIRED_COLUMNS = "condition", "seed", "accuracy"
#: All the compared rows must agree in these columns, if the table has them.
_COLUMNS_THAT_MUST_AGREE = "dataset", "scale", "split", "precision"
_FINISHED_STATUSES = {"", "done", "ok", "success", "succeeded", "finished", "complete", "completed"}
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
#: A whole number that may have been padded with zeros, as in `007` or `7.0`.
_PADDED_INTEGER = re.compile(r"0*(\d+)(?:[.,]0*)?")
#: A number with an optional percent sign. No accuracy reaches 1,000, so a comma can only be the decimal mark.
_ACCURACY = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*%?")
#: Scores are taken to be on different scales if one is this many times the largest score that could be a fraction.
_MIXED_SCALE_RATIO = 20


class _TrialRow(NamedTuple):
    line_number: int
    #: The text of each cell, by the lower-case name of its column.
    cells: dict[str, str]

    @property
    def condition(self) -> str:
        return self.cells["condition"]


def compare_in_csv(path: Path, a: str, b: str) -> Comparison:
    """Test condition `a` minus condition `b`, paired by seed. `path` is a table, or a folder that holds runs.csv.

    Rows that failed, have no accuracy or have no partner are left out with a warning.

    Raises:
        HpcaError: If the table cannot be read, or if the two conditions cannot be compared.
    """
    if path.is_dir():
        path = path / "runs.csv"
    rows = _select_rows(path, _read_rows(path), a, b)
    _check_columns_agree(path, rows)
    a_accuracies = _read_accuracies(path, rows, a)
    b_accuracies = _read_accuracies(path, rows, b)
    _check_same_scale(path, [*a_accuracies.values(), *b_accuracies.values()])
    _warn_of_unpaired_seeds(a, a_accuracies.keys() - b_accuracies.keys())
    _warn_of_unpaired_seeds(b, b_accuracies.keys() - a_accuracies.keys())

    comparison = paired_t_test(a_accuracies, b_accuracies)
    if comparison is None:
        raise HpcaError(f"{path}: {a} and {b} have no seed in common")
    return comparison


def _read_rows(path: Path) -> list[_TrialRow]:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise HpcaError(f"{path} is larger than the limit of 64 MiB for a table of runs")
    table = read_delimited_table(path, _REQUIRED_COLUMNS)
    if table is None:
        raise HpcaError(f"{path} has no header with the columns condition, seed and accuracy; it must be CSV, in UTF-8")
    for column in _REQUIRED_COLUMNS:
        if table.header.count(column) > 1:
            raise HpcaError(f"{path} has two columns called {column}")

    rows: list[_TrialRow] = []
    for row in table.rows:
        if any(row.cells[len(table.header) :]):
            raise HpcaError(f"{path}, line {row.line}: there are more cells than columns; is a decimal comma unquoted?")
        cells = dict.fromkeys(table.header, "")
        cells.update(zip(table.header, row.cells, strict=False))
        if not cells["condition"] and cells["seed"] and rows:
            # A spreadsheet saves the text of merged cells in their first row only.
            cells["condition"] = rows[-1].condition
            console.note(f"warning: line {row.line} names no condition, so it is counted as {cells['condition']}")
        if cells["condition"]:
            rows.append(_TrialRow(row.line, cells))
    return rows


def _select_rows(path: Path, rows: list[_TrialRow], a: str, b: str) -> list[_TrialRow]:
    """Return the rows of the two conditions, without the trials that a report would leave out."""
    known_names = dict.fromkeys(row.condition for row in rows)
    for name in (a, b):
        if name not in known_names:
            raise HpcaError(f"{path}: {describe_unknown_name('condition', name, known_names)}")
    left_out = _find_left_out_trials(path, a, b)
    return [row for row in rows if row.condition in (a, b) and (row.condition, row.cells["seed"]) not in left_out]


def _find_left_out_trials(path: Path, a: str, b: str) -> set[tuple[str, str]]:
    """Return the condition and seed of each trial that a report would leave out, if the table is a run folder's own.

    Raises:
        HpcaError: If only one of the two conditions has the controls of an earlier release.
    """
    folder = RunFolder(path.parent)
    if path.name != "runs.csv" or not folder.exists:
        return set()
    all_results = [result for section in load_sections([folder]) for result in section.results.values()]
    results = [result for result in all_results if result.name in (a, b)]
    if len(results) == 2 and versions_differ(*results):
        raise HpcaError(f"{path}: {explain_incomparable(*results)}")
    for result in results:
        if result.left_out:
            seeds = ", ".join(str(record.seed) for record in result.left_out)
            console.note(f"warning: {result.name}, seed {seeds} is from another release, so it is left out")
    return {(result.name, str(record.seed)) for result in results for record in result.left_out}


def _check_columns_agree(path: Path, rows: list[_TrialRow]) -> None:
    for column in _COLUMNS_THAT_MUST_AGREE:
        values = sorted({row.cells.get(column, "") for row in rows})
        if len(values) > 1:
            listed = ", ".join(map(repr, values))
            raise HpcaError(f"{path}: these runs differ in {column} ({listed}), so they cannot be compared")


def _read_accuracies(path: Path, rows: list[_TrialRow], name: str) -> dict[str, float]:
    """Return one condition's accuracies, by seed. A seed may be any text."""
    accuracies: dict[str, float] = {}
    for row in rows:
        if row.condition != name:
            continue
        seed = _normalise_seed(row.cells["seed"])
        status = row.cells.get("status", "").lower()
        if status not in _FINISHED_STATUSES:
            console.note(f"warning: {name}, seed {seed} has the status {status!r}, so it is left out")
            continue
        if row.cells["accuracy"].lower() in _MISSING_VALUES:
            console.note(f"warning: {name}, seed {seed} has no accuracy, so it is left out")
            continue

        location = f"{path}, line {row.line_number}"
        accuracy = _parse_accuracy(row.cells["accuracy"])
        if accuracy is None:
            raise HpcaError(f"{location}: the accuracy {row.cells['accuracy']!r} is not a number from 0 to 100")
        if not seed:
            raise HpcaError(f"{location}: {name} has no seed")
        if seed in accuracies:
            raise HpcaError(f"{location}: {name} has seed {seed} twice")
        accuracies[seed] = accuracy
    return accuracies


def _normalise_seed(text: str) -> str:
    match = _PADDED_INTEGER.fullmatch(text)
    return match[1] if match else text


def _parse_accuracy(text: str) -> float | None:
    """Return the number in a cell, or None if the cell holds no number from 0 to 100."""
    match = _ACCURACY.fullmatch(text)
    if match is None:
        return None
    accuracy = float(match[1].replace(",", "."))
    return accuracy if accuracy <= 100 else None


def _check_same_scale(path: Path, accuracies: list[float]) -> None:
    """Raise HpcaError if some accuracies look like fractions and others like percentages."""
    fractions = [accuracy for accuracy in accuracies if accuracy <= 1]
    if fractions and min(fractions) > 0 and max(accuracies) > _MIXED_SCALE_RATIO * max(fractions):
        raise HpcaError(
            f"{path}: accuracies of {min(accuracies):g} and {max(accuracies):g} look like a fraction and a percentage; "
            "use one scale for all of them"
        )


def _warn_of_unpaired_seeds(name: str, seeds: set[str]) -> None:
    if seeds:
        console.note(f"warning: {name}, seed {', '.join(sorted(seeds))} has no partner, so it is left out")
