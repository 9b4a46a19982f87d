"""The paper's accuracies, each with our best run and how the two compare."""

from collections import Counter
from typing import Literal, NamedTuple

from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.paper import load_paper_accuracies
from hpca_mode.report.tables.table import TextRows
from tools.cells import format_mean, format_published
from tools.protocol import format_departures, get_tolerance, is_papers_row
from tools.records import Records, describe_rounding

Outcome = Literal["reproduced", "missed", "reduced or changed", "not run"]
_TITLES = {"cifar10": "CIFAR-10", "mnist": "MNIST", "stl10": "STL-10"}


class PaperRow(NamedTuple):
    """One of the paper's accuracies, with our best run of it if there is one."""

    dataset: str
    name: str
    result: ConditionResult | None

    @property
    def outcome(self) -> Outcome:
        if self.result is None or self.result.summary is None:
            return "not run"
        if not is_papers_row(self.result):
            return "reduced or changed"
        distance = abs(self.result.summary.mean - load_paper_accuracies()[self.dataset][self.name][0])
        return "reproduced" if distance <= get_tolerance(self.dataset, self.name) else "missed"

    def cells(self) -> dict[str, str]:
        return {
            "Data": _TITLES[self.dataset],
            "Condition": self.name,
            "Paper": format_published(self.name, load_paper_accuracies()[self.dataset][self.name]),
            "Ours": format_mean(self.result.summary) + describe_rounding(self.result) if self.result else "",
            "Seeds": str(len(self.result.finished_trials)) if self.result else "",
            "Outcome": self.outcome,
        }


def _list_rows(records: Records) -> list[PaperRow]:
    return [
        PaperRow(data, name, records.find_best(data, name))
        for data, names in load_paper_accuracies().items()
        for name in names
    ]


def at_the_protocol(records: Records) -> TextRows:
    """Return the table of the rows that we have run with the paper's protocol."""
    return [row.cells() for row in _list_rows(records) if row.outcome in ("reproduced", "missed")]


def every_row(records: Records) -> TextRows:
    """Return the table of all of the paper's rows."""
    return [
        row.cells() | {"Changes to the protocol": format_departures(row.result) if row.result else ""}
        for row in _list_rows(records)
    ]


def count(records: Records) -> str:
    """Return the sentences that count the rows by their outcome."""
    rows = _list_rows(records)
    counts = Counter(row.outcome for row in rows)
    complete = [
        row for row in rows if row.result and is_papers_row(row.result) and len(row.result.finished_trials) >= 10
    ]
    return (
        f"Of the paper's {len(rows)} rows, we have reproduced {counts['reproduced']} and missed {counts['missed']}. "
        f"We have only a reduced or changed run of {counts['reduced or changed']}, and no run of {counts['not run']}. "
        f"We have the paper's ten seeds for {len(complete) or 'none'}."
    )


def not_run(records: Records) -> str:
    """Return the rows that have no run, as a list for the end of a sentence."""
    parts = []
    for dataset, names in load_paper_accuracies().items():
        missing = [f"`{name}`" for name in names if records.find_best(dataset, name) is None]
        if len(missing) == len(names):
            parts.append(f"every row on {_TITLES[dataset]}")
        elif missing:
            parts.append(f"{', '.join(missing)} on {_TITLES[dataset]}")
    return "; ".join(parts) or "none"
