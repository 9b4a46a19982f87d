"""How the figures of a rerun differ from those of the original run, and what else differed between the two."""

import pandas as pd

from hpca_mode.report.loading import load_sections
from hpca_mode.report.names import describe_eval_spec
from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.tables.text_formats import render_csv
from hpca_mode.report.verdicts import compute_verdicts
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Record
from hpca_mode.support.files import write_atomically

_KEYS = ["condition", "figure"]
_COMPARED_VERSIONS = ("hpca-mode", "torch", "numpy", "python", "hardware")


def compare_figures(original: RunFolder, rerun: RunFolder) -> pd.DataFrame:
    """Return a row for each figure of each condition, and write it to the rerun's report/rerun.csv.

    `hpca_mode.rerun` documents the columns.
    """
    pairs = _list_values(original, "old").merge(_list_values(rerun, "new"), how="left", on=[*_KEYS, "seed"])
    pairs["old"] = pairs.old.where(pairs.new.notna())  # The means must be over the same seeds.
    pairs["distance"] = (pairs.new - pairs.old).abs()
    table = pairs.groupby(_KEYS, sort=False, as_index=False).agg(
        seeds=("new", "count"),
        missing_seeds=("new", lambda values: values.isna().sum()),
        old=("old", "mean"),
        new=("new", "mean"),
        largest_difference=("distance", "max"),
    )
    write_atomically(rerun.path / "report" / "rerun.csv", render_csv(table))
    return table


def _list_values(folder: RunFolder, column: str) -> pd.DataFrame:
    rows = []
    for record in folder.read_records():
        for figure, value in _name_figures(record).items():
            if value is not None:
                rows.append((record.condition, figure, record.seed, value))
    return pd.DataFrame(rows, columns=[*_KEYS, "seed", column]).astype({column: float})


def _name_figures(record: Record) -> dict[str, float | None]:
    figures = {"accuracy": record.accuracy}
    if record.ridge:
        figures["balanced accuracy, ridge"] = record.ridge.balanced_accuracy
    for measurement in record.measurements:
        spec = measurement.point
        for metric, value in measurement.rows.items():
            figures[f"{spec.evaluation}: {metric} ({describe_eval_spec(spec)})"] = value
    return figures


def format_differences(table: pd.DataFrame) -> TextRows:
    """Return the rows of `compare_figures` in which any seed differs, as text."""
    rows = []
    for row in table[table.largest_difference > 0].itertuples():
        rows.append(
            {
                "Condition": row.condition,
                "Figure": row.figure,
                "Old": f"{row.old:.4g}",
                "New": f"{row.new:.4g}",
                "Difference": f"{row.new - row.old:+.3g}",
                "Largest in one seed": f"{row.largest_difference:.3g}",
            }
        )
    return rows


def describe_rerun(original: RunFolder, rerun: RunFolder, table: pd.DataFrame) -> list[str]:
    """Return sentences on how far the figures and the verdicts agree, and on what could make them differ."""
    compared = int((table.seeds > 0).sum())
    different = int((table.largest_difference > 0).sum())
    if not compared:
        sentences = ["No figure can be compared, since no trial has a result in both folders."]
    elif different:
        sentences = [f"{different} of {compared} figures differ from the original's in at least one seed."]
    else:
        sentences = [f"All {compared} figures equal the original's in every seed that both have."]
    missing = table[table.missing_seeds > 0].condition.unique()
    if len(missing):
        sentences.append(f"Some of the original's results are missing from the rerun: {', '.join(missing)}.")

    new_verdicts = _read_verdicts(rerun)
    for name, old_verdict in _read_verdicts(original).items():
        if new_verdicts.get(name, old_verdict) != old_verdict:
            sentences.append(f"The verdict on {name} was {old_verdict}, and is now {new_verdicts[name]}.")
    if original.read_spec().tuning:
        sentences.append("The tuning was not repeated: the rerun has the values that it chose.")
    return sentences + _describe_changed_code(original, rerun) + _describe_changed_versions(original, rerun)


def _read_verdicts(folder: RunFolder) -> dict[str, str]:
    sections = load_sections([folder])
    return {verdict.condition: verdict.verdict for section in sections for verdict in compute_verdicts(section)}


def _describe_changed_code(original: RunFolder, rerun: RunFolder) -> list[str]:
    old = original.read_spec()
    new = rerun.read_spec()

    def is_same(old_code: str | None, new_code: str | None) -> bool:
        return old_code == new_code or new_code in old.same_code.get(old_code or "", [])

    names = [name for name, each in old.conditions.items() if not is_same(each.code, new.conditions[name].code)]
    new_measures = {spec.evaluation: spec.code for spec in new.evaluate}
    old_measures = {spec.evaluation: spec.code for spec in old.evaluate}
    names += [name for name, code in old_measures.items() if not is_same(code, new_measures[name])]
    return (
        [f"These did not run with the original's own code or pretrained weights: {', '.join(names)}."] if names else []
    )


def _describe_changed_versions(original: RunFolder, rerun: RunFolder) -> list[str]:
    def list_versions(records: list[Record], key: str) -> str:
        values = {record.revision if key == "revision" else record.environment.get(key) for record in records}
        return " and ".join(sorted(str(value or "unrecorded") for value in values))

    old_records = original.read_records()
    new_records = rerun.read_records()
    changes = []
    for key in (*_COMPARED_VERSIONS, "revision") if old_records and new_records else ():
        old = list_versions(old_records, key)
        new = list_versions(new_records, key)
        if old != new:
            changes.append(f"{key} was {old}, and is now {new}")
    return [f"What else differs: {'; '.join(changes)}."] if changes else []
