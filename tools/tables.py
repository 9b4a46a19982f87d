"""The slots that give a table of accuracies or verdicts."""

import textwrap

from hpca_mode.config.flat_settings import format_value
from hpca_mode.report.comparisons import compare_conditions
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.tables.accuracy import build_verdict_table
from hpca_mode.report.tables.error_rates import format_error_rates
from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.verdicts import compute_verdicts
from hpca_mode.runs.folder import RunFolder
from tools.cells import format_difference, format_mean
from tools.records import Records, describe_rounding, get_precision


def list_changes(folder: RunFolder) -> list[str]:
    """Return the settings that a folder's command or study changed, as KEY=VALUE."""
    return [f"{key}={format_value(value)}" for key, value in folder.read_spec().changes.items()]


def _find_matched_control(records: Records, result: ConditionResult) -> ConditionResult | None:
    control_settings = result.settings.as_control("matched")
    for other in records.runs_on(result.condition.dataset, any_precision=True):
        is_computed_alike = other.backend == result.backend and get_precision(other) == get_precision(result)
        if is_computed_alike and other.settings == control_settings:
            return other
    return None


def _label(result: ConditionResult) -> str:
    label = result.name + describe_rounding(result)
    changes = list_changes(result.folder)
    if changes:
        label += f" with {', '.join(changes)}"
    return label


def scores(records: Records, dataset: str, *names: str) -> TextRows:
    """Return a row for each full-size run of these conditions, including changed runs and those in bfloat16."""
    rows = []
    for name in names:
        runs = [result for result in records.runs_on(dataset, any_precision=True) if result.name == name]
        for result in sorted(runs, key=_label):
            gain = compare_conditions(result, _find_matched_control(records, result))
            rows.append(
                {
                    "Condition": _label(result),
                    "Accuracy (%)": format_mean(result.summary),
                    "Seeds": str(len(result.finished_trials)),
                    "Gain over its matched control": format_difference(gain, len(result.finished_trials))
                    or "no control was run",
                }
            )
    return rows


def against_control(records: Records, folder: str) -> TextRows:
    """Return a row for each rule of a folder, beside the control that ran with it."""
    section = records.section(folder)
    rows = []
    for result in section.rules:
        control = section.find_control(result)
        rows.append(
            {
                "Condition": result.name,
                "Accuracy (%)": format_mean(result.summary),
                "Its control (%)": format_mean(control.summary if control else None),
                "Gain": format_difference(compare_conditions(result, control)),
                "Seeds": str(len(result.finished_trials)),
            }
        )
    return rows


def verdicts(records: Records, folder: str, *without: str) -> TextRows:
    """Return a folder's verdicts, most accurate rule first. `without` names columns to omit, by their first word."""
    rows = sorted(
        build_verdict_table(records.section(folder)).to_text(), key=lambda row: -float(row["Accuracy (%)"].split()[0])
    )
    return [{column: cell for column, cell in row.items() if column.split()[0] not in without} for row in rows]


def sentences(records: Records, folder: str) -> str:
    """Return the sentences that end a folder's run, as a block of terminal output."""
    paragraphs = []
    for verdict in compute_verdicts(records.section(folder)):
        text = f"{verdict.sentence} {verdict.advice}"
        paragraphs.append(textwrap.fill(text.strip(), width=88, break_on_hyphens=False))
    return "\n\n```text\n" + "\n\n".join(paragraphs) + "\n```\n\n"


def error_rates(records: Records) -> TextRows:
    """Return the table of the verdict's measured error rates."""
    return format_error_rates(records.benchmark("verdicts")["verdicts"]["rows"])
