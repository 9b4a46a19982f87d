"""The groups of DataFrame columns that several tables share, and the display columns that show them."""

from dataclasses import asdict
from functools import partial
from typing import Any

from hpca_mode.config.flat_settings import format_value
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import OWN_READOUT, ShownSpecs, format_name, format_title
from hpca_mode.report.number_formats import FormattedNumber, format_gain, format_summary
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import Comparison, Interval, Summary
from hpca_mode.report.tables.table import DisplayColumn, NameCell, Row

CONDITION_COLUMN = DisplayColumn("Condition", lambda row: row["_condition"])


def make_condition_cell(
    section: ReportSection, result: ConditionResult, eval_specs: ShownSpecs = OWN_READOUT
) -> NameCell:
    """Return the cell for the column `_condition`: the name of the row's own condition, with its caveats."""
    return NameCell(format_name(result, eval_specs), format_title(section, result, eval_specs))


def make_name_cell(section: ReportSection, name: str | None) -> NameCell:
    """Return a cell with the bare name of a condition. It is empty if the section has no such condition."""
    if name not in section.results:
        return NameCell("", "")
    return NameCell(name, format_title(section, section.results[name]))


def section_fields(section: ReportSection) -> dict[str, str]:
    """Return the columns that tell the sections apart in a CSV file."""
    return {
        "dataset": section.dataset,
        "split": section.key.split,
        "scale": section.key.scale,
        "changes": section.key.changes,
        "precision": section.key.precision,
    }


def sweep_fields(section: ReportSection, result: ConditionResult) -> dict[str, Any]:
    """Return a column for each swept key. It is empty unless the result is a cell of a sweep over that key."""
    values = result.condition.values if result.condition.sweep else {}
    return {key: values.get(key) for key in section.swept_keys}


def make_sweep_columns(section: ReportSection) -> list[DisplayColumn]:
    """Return the display columns of `sweep_fields`."""
    return [DisplayColumn(key, partial(_format_swept_value, key)) for key in section.swept_keys]


def _format_swept_value(key: str, row: Row) -> str:
    return "" if row[key] is None else format_value(row[key])


def summary_fields(summary: Summary | None) -> dict[str, Any]:
    """Return the columns `n`, `mean` and `sd`."""
    return asdict(summary) if summary else {"n": 0, "mean": None, "sd": None}


def format_summary_fields(row: Row, spec: str = ".2f") -> FormattedNumber:
    """Format the columns of `summary_fields` as `mean ± SD`."""
    summary = Summary(row["n"], row["mean"], row["sd"]) if row["n"] else None
    return format_summary(summary, spec)


def interval_fields(prefix: str, interval: Interval | None) -> dict[str, float | None]:
    """Return the columns `PREFIX_low` and `PREFIX_high`."""
    low, high = interval or (None, None)
    return {f"{prefix}_low": low, f"{prefix}_high": high}


def read_interval(row: Row, prefix: str) -> Interval | None:
    """Return the interval that `interval_fields` stored."""
    low = row[f"{prefix}_low"]
    return None if low is None else (low, row[f"{prefix}_high"])


def difference_fields(prefix: str, comparison: Comparison | None) -> dict[str, float | None]:
    """Return the columns `PREFIX`, `PREFIX_low`, `PREFIX_high` and `PREFIX_n`."""
    if comparison is None:
        return {prefix: None, **interval_fields(prefix, None), f"{prefix}_n": None}
    return {prefix: comparison.diff, **interval_fields(prefix, comparison.ci), f"{prefix}_n": comparison.n}


def format_difference_fields(row: Row, prefix: str, row_n: int, spec: str = ".2f") -> FormattedNumber:
    """Format the columns of `difference_fields`. The number of seeds is shown if it is not `row_n`."""
    difference = format_gain(row[prefix], read_interval(row, prefix), spec)
    return difference.with_sample_size(row[f"{prefix}_n"], row_n)
