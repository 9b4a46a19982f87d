"""Write all the files of a report: its tables, its methods paragraph, its plots and its page."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hpca_mode.report import captions, notices, plots
from hpca_mode.report.methods import write_methods
from hpca_mode.report.page import SectionContent, render_page
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import build_tables
from hpca_mode.report.tables.latex import render_latex
from hpca_mode.report.tables.latex_escape import escape_latex
from hpca_mode.report.tables.table import ReportTable
from hpca_mode.report.tables.text_formats import escape_markdown, render_csv, render_markdown
from hpca_mode.report.verdicts import compute_verdicts
from hpca_mode.support.files import write_atomically
from hpca_mode.support.spreadsheets import write_csv

#: The tables whose files are written even if they have no rows.
_ALWAYS_WRITTEN = "summary", "comparisons"
#: The tables that get no CSV file, because summary.csv has their numbers.
_WITHOUT_CSV = ("kernels",)


def write_report(sections: list[ReportSection], directory: Path) -> Path:
    """Write the report into a directory, and return the path of its page."""
    contents = [SectionContent(section, build_tables(section), plots.draw(section)) for section in sections]
    _write_tables(contents, directory)
    _write_methods(sections, directory)
    _write_plots(contents, directory / "plots")
    page_path = directory / "index.html"
    write_atomically(page_path, render_page(contents))
    return page_path


class _CaptionedTable(NamedTuple):
    caption: str
    table: ReportTable


def _write_tables(contents: list[SectionContent], directory: Path) -> None:
    """Write each table as CSV, Markdown and LaTeX. A file holds that table of every section."""
    parts_by_name: dict[str, list[_CaptionedTable]] = {}
    for content in contents:
        for name, caption in _make_captions(content).items():
            parts_by_name.setdefault(name, []).append(_CaptionedTable(caption, content.tables[name]))

    for name, parts in parts_by_name.items():
        displayed_parts = [part for part in parts if part.table.displayed_rows]
        if not displayed_parts and name not in _ALWAYS_WRITTEN:
            continue
        if name not in _WITHOUT_CSV:
            write_csv(directory / f"{name}.csv", _render_joined_csv([part.table for part in parts]))
        is_csv_only = not parts[0].table.display_columns
        if not is_csv_only:
            write_atomically(directory / f"{name}.md", "\n".join(map(_render_markdown_part, displayed_parts)))
            write_atomically(directory / f"{name}.tex", "\n".join(map(_render_latex_part, displayed_parts)))


def _make_captions(content: SectionContent) -> dict[str, str]:
    """Return the caption of each table of a section. Each has the warnings, since it may be read on its own."""
    section = content.section
    sentences = [captions.write_heading(section), captions.describe_majority_rate(section)]
    shared_caption = " ".join(sentences + notices.list_warnings(section))
    captions_by_name = dict.fromkeys(content.tables, shared_caption)
    captions_by_name["verdicts"] += " " + captions.explain_verdicts(compute_verdicts(section))
    return captions_by_name


def _render_joined_csv(tables: list[ReportTable]) -> str:
    frames = [table.csv_frame for table in tables if not table.frame.empty]
    return render_csv(pd.concat(frames, ignore_index=True)) if frames else ""


def _render_markdown_part(part: _CaptionedTable) -> str:
    return f"{escape_markdown(part.caption)}\n\n{render_markdown(part.table.to_text())}"


def _render_latex_part(part: _CaptionedTable) -> str:
    return f"% {escape_latex(part.caption)}\n{render_latex(part.table)}"


def _write_methods(sections: list[ReportSection], directory: Path) -> None:
    """Write each section's methods paragraph, followed by its numbered references, as Markdown and as LaTeX."""
    paragraphs = []
    for paragraph, references in map(write_methods, sections):
        paragraphs += [paragraph, *(f"[{number}] {text}" for number, text in enumerate(references, start=1))]
    for suffix, escape in (("md", escape_markdown), ("tex", escape_latex)):
        write_atomically(directory / f"methods.{suffix}", "\n\n".join(map(escape, paragraphs)) + "\n")


def _write_plots(contents: list[SectionContent], directory: Path) -> None:
    """Write each plot in each format. If there are several sections, a file's name starts with its section's number."""
    for number, content in enumerate(contents, start=1):
        prefix = f"{number}-" if len(contents) > 1 else ""
        for plot in content.plots:
            for suffix, data in plot.files.items():
                write_atomically(directory / f"{prefix}{plot.name}.{suffix}", data)
