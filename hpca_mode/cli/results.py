"""The output of `hpca report` and `hpca compare`."""

import errno
import shutil
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path

from hpca_mode.errors import HpcaError
from hpca_mode.report import captions, notices
from hpca_mode.report.compare_csv import compare_in_csv
from hpca_mode.report.loading import find_run_folders, load_sections
from hpca_mode.report.number_formats import format_interval, format_number
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import accuracy, classes, evaluations, training
from hpca_mode.report.tables.table import ReportTable
from hpca_mode.report.verdicts import compute_verdicts, verdicts_to_json
from hpca_mode.support.console import print_json, print_table

#: The width of terminal, in characters, that the tables need in order to show their intervals.
_FULL_WIDTH = 120


def report(paths: list[Path], out: Path | None, as_json: bool) -> list[ReportSection]:
    """Write the report's files, print its sentences and tables or else the JSON, and return its sections."""
    from hpca_mode.report.write import write_report  # It imports matplotlib, which the other commands do not need.

    sections = load_sections(find_run_folders(paths))
    if as_json:
        print_json(verdicts_to_json(sections))
    directory = out or _choose_report_directory(paths)
    try:
        page_path = write_report(sections, directory)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise HpcaError(f"{directory} cannot be written to; give --out another folder for the report") from error
    if as_json:
        return sections

    print_sentences(sections)
    for section in sections:
        if len(sections) > 1:
            print(f"\n{captions.write_heading(section)}")
        _print_section(section)
    print(f"\nReport: {page_path}", flush=True)
    return sections


def _choose_report_directory(paths: list[Path]) -> Path:
    """Return report/ inside a single path, or beside the first of several."""
    parent = paths[0] if len(paths) == 1 else paths[0].resolve().parent
    return parent / "report"


def print_sentences(sections: list[ReportSection]) -> None:
    """Print each section's heading, and then a paragraph for each rule with its verdict and what to try next."""
    for section in sections:
        print(f"\nStudy {', '.join(section.studies)} on {captions.write_heading(section)}")
        for verdict in compute_verdicts(section):
            paragraph = f"{verdict.sentence} {verdict.advice}".strip()
            if sys.stdout.isatty():
                width = min(_FULL_WIDTH, shutil.get_terminal_size().columns)
                paragraph = textwrap.fill(paragraph, width, subsequent_indent="  ", break_on_hyphens=False)
            print(f"\n{paragraph}")
    sys.stdout.flush()  # Otherwise a later note on standard error could appear before them.


def _print_section(section: ReportSection) -> None:
    is_narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < _FULL_WIDTH
    _print_summary(section, is_narrow)

    measures = evaluations.build_measure_table(section, include_defaults=False)
    detail_tables = [
        training.build_kernel_table(section),
        training.build_tuning_table(section),
        evaluations.build_evaluation_table(section),
        measures.without_columns(evaluations.CONTROL_VALUE_HEADING),
        classes.build_class_order_table(section),
    ]
    for table in detail_tables:
        _print_report_table(table, with_intervals=not is_narrow)

    _print_verdicts(section, is_narrow)
    for warning in notices.list_warnings(section):
        print(warning)
    for failure in notices.list_failures(section):
        print(f"FAILED {failure}")


def _print_report_table(table: ReportTable, with_intervals: bool) -> None:
    rows = table.to_text(with_intervals)
    if rows:
        print()
        print_table(rows)


def _print_summary(section: ReportSection, is_narrow: bool) -> None:
    table = accuracy.build_summary_table(section).without_columns("95% interval")
    if is_narrow:
        table = table.without_columns(accuracy.RIDGE_ACCURACY_HEADING)
    _print_report_table(table, with_intervals=not is_narrow)

    intervals = "The report has their 95% intervals." if is_narrow else "Their 95% intervals cover only the seeds."
    print(f"\nAccuracies are the mean ± SD. The differences refer to the column Accuracy, paired by seed. {intervals}")
    majority_rate = captions.describe_majority_rate(section)
    if majority_rate:
        print(majority_rate)


def _print_verdicts(section: ReportSection, is_narrow: bool) -> None:
    """Print the table of verdicts. Its notes are too long for a column, so they follow it."""
    table = accuracy.build_verdict_table(section)
    hidden_headings = ["Accuracy (%)", "Note"]
    if is_narrow:
        hidden_headings += ["Corrected p", accuracy.RIDGE_ACCURACY_HEADING]
    _print_report_table(table.without_columns(*hidden_headings), with_intervals=True)

    print()
    explanation = captions.explain_verdicts(compute_verdicts(section))
    if explanation:
        print(explanation)
    for row in table.to_text():
        if row.get("Note"):
            print(f"{row['Condition']}: {row['Note']}.")


def compare(path: Path, a: str, b: str, as_json: bool) -> None:
    """Print a paired t-test of condition `a` minus condition `b`, from a table of trials."""
    comparison = compare_in_csv(path, a, b)
    if as_json:
        print_json(asdict(comparison))
        return
    interval = format_interval(comparison.ci, "+.4g")
    print(f"{a} − {b}: {comparison.diff:+.4g} over {comparison.n} paired seeds, 95% interval {interval}")
    statistics = {
        "t": comparison.t,
        "df": comparison.df,
        "p": comparison.p,
        "Cohen's dz": comparison.effect,
        "Wilcoxon p": comparison.wilcoxon_p,
    }
    print(", ".join(f"{name} = {format_number(value, '.4g')}" for name, value in statistics.items()))
