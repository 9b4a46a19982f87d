"""The slots that give a table of accuracies or verdicts."""

import textwrap

from hpca_mode.report.verdicts import verdicts as judge
from hpca_mode.config.flat_settings import format_value
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, difference
from hpca_mode.report.tables import Rows, error_rate_text, verdict_text
from hpca_mode.runs.folder import RunFolder
from tools.protocol import PRECISIONS
from tools.records import Records, get_precision


def list_changes(folder: RunFolder) -> list[str]:
    """Return the settings that a folder's command or study changed, as KEY=VALUE."""
    return [f"{key}={format_value(value)}" for key, value in folder.read_spec().changes.items()]


def _find_matched_control(records: Records, result: Result) -> Result | None:
    control_settings = result.settings.as_control("matched")
    for other in records.runs_on(result.condition.dataset, any_precision=True):
        is_computed_alike = other.backend == result.backend and get_precision(other) == get_precision(result)
        if is_computed_alike and other.settings == control_settings:
            return other
    return None


def _label(result: Result) -> str:
    label = result.name
    if get_precision(result) not in PRECISIONS:
        label += f" in {get_precision(result)}"
    changes = list_changes(result.folder)
    if changes:
        label += f" with {', '.join(changes)}"
    return label


def scores(records: Records, dataset: str, *names: str) -> Rows:
    """Return a row for each full-size run of these conditions, including changed runs and those in bfloat16."""
    rows = []
    for name in names:
        runs = [result for result in records.runs_on(dataset, any_precision=True) if result.name == name]
        for result in sorted(runs, key=_label):
            gain = difference(result, _find_matched_control(records, result))
            rows.append(
                {
                    "Condition": _label(result),
                    "Accuracy (%)": formatting.mean_and_sd(result.summary),
                    "Seeds": str(len(result.done)),
                    "Gain over its matched control": formatting.gain(gain, len(result.done)) or "no control was run",
                }
            )
    return rows


def against_control(records: Records, folder: str) -> Rows:
    """Return a row for each rule of a folder, beside the control that ran with it."""
    section = records.section(folder)
    rows = []
    for result in section.rules:
        control = section.control(result)
        rows.append(
            {
                "Condition": result.name,
                "Accuracy (%)": formatting.mean_and_sd(result.summary),
                "Its control (%)": formatting.mean_and_sd(control.summary if control else None),
                "Gain": formatting.gain(difference(result, control)),
                "Seeds": str(len(result.done)),
            }
        )
    return rows


def verdicts(records: Records, folder: str, *without: str) -> Rows:
    """Return a folder's verdicts, most accurate rule first. `without` names columns to omit, by their first word."""
    rows = sorted(verdict_text(records.section(folder)), key=lambda row: -float(row["Accuracy (%)"].split()[0]))
    return [{column: cell for column, cell in row.items() if column.split()[0] not in without} for row in rows]


def sentences(records: Records, folder: str) -> str:
    """Return the sentences that end a folder's run, as a block of terminal output."""
    paragraphs = [textwrap.fill(verdict.sentence, width=88) for verdict in judge(records.section(folder))]
    return "\n\n```text\n" + "\n\n".join(paragraphs) + "\n```\n\n"


def error_rates(records: Records) -> Rows:
    """Return the table of the verdict's measured error rates."""
    return error_rate_text(records.benchmark("verdicts")["verdicts"]["rows"])
