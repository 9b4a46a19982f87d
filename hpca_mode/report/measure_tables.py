# SHIM: the old names, for tools/.
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import classes, training
from hpca_mode.report.tables.table import TextRows


def order_text(section: ReportSection) -> TextRows:
    return classes.build_class_order_table(section).to_text()


def cost_text(section: ReportSection) -> TextRows:
    rows = training.build_cost_table(section).to_text()
    for row in rows:
        row["Operations an image"] = row["Operations per image"]
        row["Operations to learn"] = row["Training operations"]
    return rows
