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
