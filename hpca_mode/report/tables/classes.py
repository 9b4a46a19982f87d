"""The tables about individual classes: their recalls and confusions, and the effect of learning them one by one."""

from hpca_mode.report.comparisons import compare_conditions, compare_ridge_accuracies
from hpca_mode.report.confusion import compute_confusion_matrix, compute_control_recalls
from hpca_mode.report.number_formats import FormattedNumber, format_summary
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import fields
from hpca_mode.report.tables.table import Cell, DisplayColumn, ReportTable, Row


def build_recall_table(section: ReportSection) -> ReportTable:
    """Return a table of the ridge readout's recall, with a row for each condition and class.

    A rule's rows also show its control, so the controls' own rows appear only in the CSV file.
    """
    rows = []
    for result in section.results.values():
        matrix = compute_confusion_matrix(section, result)
        if matrix is None:
            continue
        images_per_class = matrix.images_per_class
        control_recalls = compute_control_recalls(section, result)
        name_cell = fields.make_name_cell(section, result.name)
        for label, recall in matrix.recalls.items():
            row = {
                "condition": result.name,
                "class": matrix.class_names[label],
                "images": images_per_class[label],
                "recall": recall,
                **fields.section_fields(section),
                "_displayed": not result.settings.is_control,
                "_condition": name_cell,
                "_control_recall": control_recalls.get(label),
            }
            rows.append(row)

    columns = [
        fields.CONDITION_COLUMN,
        DisplayColumn("Class", lambda row: row["class"]),
        DisplayColumn("Images", lambda row: FormattedNumber(str(row["images"]))),
        DisplayColumn("Recall (%)", lambda row: _format_recall(row["recall"])),
        DisplayColumn("Control's recall (%)", lambda row: _format_recall(row["_control_recall"])),
    ]
    return ReportTable.from_rows(rows, columns)


def _format_recall(recall: float | None) -> Cell:
    return "" if recall is None else FormattedNumber(f"{recall:.1f}")


def build_confusion_table(section: ReportSection) -> ReportTable:
    """Return a table, for CSV only, with a row for each pair of a true and a predicted class that occurs."""
    rows = []
    shared_fields = fields.section_fields(section)
    for result in section.results.values():
        matrix = compute_confusion_matrix(section, result)
        if matrix is None:
            continue
        entries = matrix.counts.tocoo()
        for label, predicted_label, n_images in zip(entries.row, entries.col, entries.data, strict=True):
            row = {
                "condition": result.name,
                "class": matrix.class_names[label],
                "predicted": matrix.class_names[predicted_label],
                "images": float(n_images),
                **shared_fields,
            }
            rows.append(row)
    return ReportTable.from_rows(rows)


def build_class_order_table(section: ReportSection) -> ReportTable:
    """Return a table that compares each rule that learned class by class with the same rule on shuffled images."""
    rows = []
    for result in section.rules:
        shuffled = section.find_shuffled(result)
        if shuffled is None or not result.finished_trials:
            continue
        row = {
            "condition": result.name,
            "shuffled": shuffled.name,
            **fields.section_fields(section),
            **fields.difference_fields("vs_shuffled", compare_conditions(result, shuffled)),
            **fields.difference_fields("ridge_vs_shuffled", compare_ridge_accuracies(result, shuffled)),
            "_condition": fields.make_condition_cell(section, result),
            "_shuffled": fields.make_name_cell(section, shuffled.name),
            "_accuracy": result.summary,
            "_shuffled_accuracy": shuffled.summary,
            "_n_finished": len(result.finished_trials),
        }
        rows.append(row)

    columns = [
        fields.CONDITION_COLUMN,
        DisplayColumn("Reference", lambda row: row["_shuffled"]),
        DisplayColumn("By class (%)", lambda row: format_summary(row["_accuracy"])),
        DisplayColumn("Shuffled (%)", lambda row: format_summary(row["_shuffled_accuracy"])),
        DisplayColumn("vs shuffled", lambda row: _format_order_effect(row, "vs_shuffled")),
        DisplayColumn("vs shuffled, by ridge", lambda row: _format_order_effect(row, "ridge_vs_shuffled")),
    ]
    return ReportTable.from_rows(rows, columns)


def _format_order_effect(row: Row, prefix: str) -> Cell:
    return fields.format_difference_fields(row, prefix, row["_n_finished"])


def build_class_turn_table(section: ReportSection) -> ReportTable:
    """Return a table, for CSV only, of each class's recall after each class that a rule learned in turn."""
    rows = []
    shared_fields = fields.section_fields(section)
    for result in section.rules:
        for last_label, recalls in result.recalls_after_each_class.items():
            class_names = result.class_names
            for class_name, recall in zip(class_names, recalls, strict=True):
                row = {
                    "condition": result.name,
                    "after_class": class_names[last_label],
                    "class": class_name,
                    "recall": recall,
                    **shared_fields,
                }
                rows.append(row)
    return ReportTable.from_rows(rows)
