"""The tables about training: how the kernels changed, what the training cost, and what the tuning tried."""

from typing import Any

from hpca_mode.config.flat_settings import format_value
from hpca_mode.report.names import OBJECTIVE_NAMES
from hpca_mode.report.number_formats import FormattedNumber, format_with_si_prefix
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import fields
from hpca_mode.report.tables.table import Cell, DisplayColumn, ReportTable, Row

#: The heading for each key of a record's `counts` that the table of costs shows.
_COST_HEADINGS = {
    "feature_parameters": "Parameters",
    "readout_parameters": "Readout parameters",
    "image_operations": "Operations per image",
    "images_seen": "Images seen",
    "learning_operations": "Training operations",
    "peak_bytes": "Peak memory",
}


def build_kernel_table(section: ReportSection) -> ReportTable:
    """Return a table of how each rule changed its kernels. Each cell holds a list with a value per layer."""
    rows = []
    for result in section.rules:
        if result.finished_trials and not result.settings.has_fixed_features:
            row = {
                "_condition": fields.make_condition_cell(section, result),
                "weight_change": result.mean_per_layer("weight_change"),
                "angle": result.mean_per_layer("angle"),
                "length_ratio": result.mean_per_layer("length_ratio"),
            }
            rows.append(row)

    columns = [
        fields.CONDITION_COLUMN,
        DisplayColumn("Weight change", lambda row: ", ".join(f"{value:.2g}" for value in row["weight_change"])),
        DisplayColumn("Rotation", lambda row: ", ".join(f"{value:.1f}°" for value in row["angle"])),
        DisplayColumn("Length ratio", lambda row: ", ".join(f"{value:.3g}" for value in row["length_ratio"])),
    ]
    return ReportTable.from_rows(rows, columns)


def build_cost_table(section: ReportSection) -> ReportTable:
    """Return a table of the parameters, operations and memory of each condition that recorded them."""
    rows = []
    for result in section.results.values():
        counts = {key: result.mean_count(key) for key in _COST_HEADINGS}
        if counts["image_operations"] is not None:
            row = {
                "condition": result.name,
                **fields.section_fields(section),
                **counts,
                "_condition": fields.make_condition_cell(section, result),
            }
            rows.append(row)
    return ReportTable.from_rows(rows, [fields.CONDITION_COLUMN, *map(_make_cost_column, _COST_HEADINGS)])


def _make_cost_column(key: str) -> DisplayColumn:
    unit = "B" if key == "peak_bytes" else ""
    return DisplayColumn(_COST_HEADINGS[key], lambda row: format_with_si_prefix(row[key], unit))


def build_tuning_table(section: ReportSection) -> ReportTable:
    """Return a table with a row for each tuning trial. Only the chosen trial of each condition is displayed."""
    rows = []
    for result in section.results.values():
        tuned = result.tuned
        if tuned is None:
            continue
        for number, trial in enumerate(tuned.trials):
            is_chosen = trial is tuned.best
            row = {
                "condition": result.name,
                "trial": number,
                "validation_accuracy": trial.accuracy,
                "chosen": is_chosen,
                "pruned": trial.pruned,
                "objective": tuned.objective,
                **{key: _to_csv_value(value) for key, value in trial.values.items()},
                "_displayed": is_chosen,
                "_condition": fields.make_condition_cell(section, result),
                "_n_trials": len(tuned.trials),
                "_values": trial.values,
            }
            rows.append(row)

    columns = [
        fields.CONDITION_COLUMN,
        DisplayColumn("Trials", lambda row: FormattedNumber(str(row["_n_trials"]))),
        DisplayColumn("Chosen", _format_tuned_values),
        DisplayColumn("Validation (%)", _format_validation_score),
        DisplayColumn("Score", lambda row: OBJECTIVE_NAMES[row["objective"]]),
    ]
    return ReportTable.from_rows(rows, columns)


def _to_csv_value(value: Any) -> float | str:
    return value if isinstance(value, int | float) else format_value(value)


def _format_tuned_values(row: Row) -> Cell:
    return ", ".join(f"{key}={format_value(value)}" for key, value in row["_values"].items())


def _format_validation_score(row: Row) -> Cell:
    score = row["validation_accuracy"]
    return "all failed" if score is None else FormattedNumber(f"{score:.2f}")
