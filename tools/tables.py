"""Tables for the docs."""

from hpca_mode.config.display import as_text
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, difference
from hpca_mode.report.tables import Rows, error_rate_text, verdict_text
from hpca_mode.runs.folder import RunFolder
from tools.protocol import PRECISIONS
from tools.records import Records, precision_of


def changes_of(folder: RunFolder) -> list[str]:
    """What its command or its study changed, as KEY=VALUE."""
    return [f"{key}={as_text(value)}" for key, value in folder.manifest().changes.items()]


def _matched_control(records: Records, result: Result) -> Result | None:
    wanted = result.settings.as_control("matched"), result.backend, precision_of(result)
    others = records.on(result.condition.dataset, any_precision=True)
    return next((other for other in others if (other.settings, other.backend, precision_of(other)) == wanted), None)


def _label(result: Result) -> str:
    changes, precision = ", ".join(changes_of(result.folder)), precision_of(result)
    label = result.name if precision in PRECISIONS else f"{result.name} in {precision}"
    return f"{label} with {changes}" if changes else label


def scores(records: Records, dataset: str, *names: str) -> Rows:
    """Every full-size run of these conditions. A run with changed settings or in bfloat16 has a row of its own."""
    rows = []
    for name in names:
        runs = [result for result in records.on(dataset, any_precision=True) if result.name == name]
        for result in sorted(runs, key=_label):
            gain = difference(result, _matched_control(records, result))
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
    """Each rule of a folder beside the control that ran with it."""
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
    """A folder's verdicts, the most accurate rule first. `without` names columns by their first word."""
    rows = sorted(verdict_text(records.section(folder)), key=lambda row: -float(row["Accuracy (%)"].split()[0]))
    return [{column: cell for column, cell in row.items() if column.split()[0] not in without} for row in rows]


def error_rates(records: Records) -> Rows:
    return error_rate_text(records.benchmark("verdicts")["verdicts"]["rows"])
