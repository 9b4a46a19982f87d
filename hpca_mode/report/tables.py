"""The summary and comparison tables: as numbers for CSV, and as text for people."""

import re
from dataclasses import asdict
from typing import Any

import pandas as pd
from tabulate import tabulate

from hpca_mode.report import wording
from hpca_mode.report.analysis import Section, difference
from hpca_mode.report.statistics import Comparison, Interval

Rows = list[dict[str, str]]


def _without_empty_columns(rows: Rows) -> Rows:
    return [{key: cell for key, cell in row.items() if any(other[key] for other in rows)} for row in rows]


def summary_text(section: Section) -> Rows:
    rows = []
    for result in section.results.values():
        summary, failed = result.summary, len(result.records) - len(result.done)
        rows.append(
            {
                "Condition": result.name,
                "n": str(len(result.done)) + f" ({failed} failed)" * bool(failed),
                "Accuracy (%)": wording.mean_and_sd(summary),
                "95% interval": wording.interval(summary.ci) if summary and summary.ci else "",
                "vs reference": wording.gain(difference(result, section.reference(result))),
                "vs control": wording.gain(difference(result, section.control(result))),
                "Weight change": wording.weight_change(result),
                "Paper": wording.paper_figure(result.name, section.paper(result)),
            }
        )
    return _without_empty_columns(rows)


def comparison_text(section: Section) -> Rows:
    return [
        {
            "Family": test.family,
            "A − B": f"{test.a} − {test.b}",
            "Test": test.result.test,
            "n": str(test.result.n),
            "Difference": f"{test.result.diff:+.2f}",
            "95% interval": wording.interval(test.result.ci, "+.2f"),
            "t": wording.number(test.result.t),
            "df": wording.number(test.result.df, ".4g"),
            "p": wording.number(test.result.p, ".3g"),
            "Holm p": wording.number(test.holm, ".3g"),
            "Effect": wording.number(test.result.effect),
            "Wilcoxon p": wording.number(test.result.wilcoxon_p, ".3g") if test.result.test == "paired" else "",
        }
        for test in section.tests()
    ]


def _bounds(prefix: str, interval: Interval | None) -> dict[str, float | None]:
    return dict(zip((f"{prefix}_low", f"{prefix}_high"), interval or (None, None), strict=True))


def _gain(prefix: str, comparison: Comparison | None) -> dict[str, float | None]:
    return {prefix: comparison and comparison.diff, **_bounds(prefix, comparison and comparison.ci)}  # type: ignore[dict-item, arg-type]


def _where(section: Section) -> dict[str, str]:
    return {key: getattr(section.kind, key) for key in ("dataset", "split", "scale", "changes", "precision")}


def summary_numbers(section: Section) -> list[dict[str, Any]]:
    rows = []
    for result in section.results.values():
        summary, control, paper = result.summary, section.control(result), section.paper(result)
        rows.append(
            {"condition": result.name, **_where(section), "backend": result.backend}
            | (asdict(summary) if summary else {"n": 0, "mean": None, "sd": None})
            | _bounds("ci", summary.ci if summary else None)
            | {
                "reference": result.condition.reference,
                **_gain("vs_reference", difference(result, section.reference(result))),
            }
            | {"control": control and control.name, **_gain("vs_control", difference(result, control))}
            | {"paper": paper[0] if paper else None, "changed_nothing": result.inert}
            | {f"weight_change_{layer}": change for layer, change in enumerate(result.weight_change, 1)}
        )
    return rows


def comparison_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {"family": test.family, "a": test.a, "b": test.b, **_where(section)}
        | {key: value for key, value in asdict(test.result).items() if key != "ci"}
        | _bounds("ci", test.result.ci)
        | {"holm_p": test.holm}
        for test in section.tests()
    ]


def as_csv(rows: list[dict[str, Any]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, so such text gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    return str(pd.DataFrame(rows).map(inert).to_csv(index=False, lineterminator="\n")) if rows else ""


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|<>&]|\](?=\())", r"\\\1", " ".join(text.split()))


def as_markdown(rows: Rows) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *[map(markdown_text, row.values()) for row in rows]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(rows: Rows) -> str:
    """For booktabs. A row that opens with a bracket or a star would join the line break before it; no name does."""
    table = tabulate(rows, headers="keys", tablefmt="latex_booktabs", disable_numparse=True)
    return table.replace("±", r"$\pm$").replace("−", "$-$") + "\n"
