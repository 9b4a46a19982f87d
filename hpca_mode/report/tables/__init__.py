"""The report's tables. Each is built once, as a `table.ReportTable`, and every output format is rendered from that.

`accuracy`, `evaluations`, `training` and `classes` build the tables. `text_formats` and `latex` render them.
"""

from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import accuracy, classes, evaluations, training
from hpca_mode.report.tables.table import ReportTable


def build_tables(section: ReportSection) -> dict[str, ReportTable]:
    """Return every table of a section, by the stem of its file names."""
    return {
        "verdicts": accuracy.build_verdict_table(section),
        "summary": accuracy.build_summary_table(section),
        "comparisons": accuracy.build_comparison_table(section),
        "evaluations": evaluations.build_evaluation_table(section),
        "measures": evaluations.build_measure_table(section),
        "kernels": training.build_kernel_table(section),
        "cost": training.build_cost_table(section),
        "tuning": training.build_tuning_table(section),
        "recall": classes.build_recall_table(section),
        "confusion": classes.build_confusion_table(section),
        "order": classes.build_class_order_table(section),
        "class-turns": classes.build_class_turn_table(section),
    }


# SHIM: everything below.
from typing import Any  # noqa: E402

import pandas as pd  # noqa: E402

from hpca_mode.report.tables import error_rates, text_formats  # noqa: E402

Rows = list[dict[str, str]]
as_markdown = text_formats.render_markdown
error_rate_text = error_rates.format_error_rates


def as_csv(rows: list[dict[str, Any]]) -> str:
    return text_formats.render_csv(pd.DataFrame(rows))


def verdict_text(section: ReportSection) -> Rows:
    return accuracy.build_verdict_table(section).to_text()


def summary_text(section: ReportSection) -> Rows:
    return accuracy.build_summary_table(section).to_text()


def tuning_text(section: ReportSection) -> Rows:
    return training.build_tuning_table(section).to_text()


def evaluation_text(section: ReportSection) -> Rows:
    return evaluations.build_evaluation_table(section).to_text()
