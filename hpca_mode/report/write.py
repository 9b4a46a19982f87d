"""Write all the files of a report: its tables, its plots and its page."""

from pathlib import Path

import pandas as pd

from hpca_mode.report import captions, notices, plots
from hpca_mode.report.page import SectionContent, render_page
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables import build_tables
from hpca_mode.report.tables.latex import render_latex
from hpca_mode.report.tables.latex_escape import escape_latex
from hpca_mode.report.tables.table import ReportTable
from hpca_mode.report.tables.text_formats import escape_markdown, render_csv, render_markdown
from hpca_mode.report.verdicts import compute_verdicts
from hpca_mode.support.files import write_atomically

#: The tables whose files are written even if they have no rows.
_ALWAYS_WRITTEN = "summary", "comparisons"
#: The table that gets no CSV file, because summary.csv has its numbers.
_WITHOUT_CSV = "kernels"


def write_report(sections: list[ReportSection], directory: Path) -> Path:
    """Write the report into a directory, and return the path of its page."""
    tables = [build_tables(section) for section in sections]
    _write_tables(sections, tables, directory)

    contents = []
    for number, (section, section_tables) in enumerate(zip(sections, tables, strict=True), start=1):
        section_plots = plots.draw(section)
        prefix = f"{number}-" if len(sections) > 1 else ""
        for plot in section_plots:
            for suffix, content in plot.files.items():
                write_atomically(directory / "plots" / f"{prefix}{plot.name}.{suffix}", content)
        contents.append(SectionContent(section, section_tables, section_plots))

    page_path = directory / "index.html"
    write_atomically(page_path, render_page(contents))
    return page_path


def _write_tables(sections: list[ReportSection], tables: list[dict[str, ReportTable]], directory: Path) -> None:
    """Write each table as CSV, Markdown and LaTeX. A file holds that table of every section."""
    section_captions = [_write_caption(section) for section in sections]
    table_names = tables[0] if tables else _ALWAYS_WRITTEN
    for name in table_names:
        parts = [section_tables[name] for section_tables in tables]
        if name not in _ALWAYS_WRITTEN and not any(part.displayed_rows for part in parts):
            continue
        if name != _WITHOUT_CSV:
            write_atomically(directory / f"{name}.csv", _render_joined_csv(parts))
        if parts and not parts[0].display_columns:
            continue

        markdown = []
        latex = []
        for section, caption, table in zip(sections, section_captions, parts, strict=True):
            rows = table.to_text()
            if not rows:
                continue
            if name == "verdicts":
                caption += " " + captions.explain_verdicts(compute_verdicts(section))
            markdown.append(f"{escape_markdown(caption)}\n\n{render_markdown(rows)}")
            latex.append(f"% {escape_latex(caption)}\n{render_latex(table)}")
        write_atomically(directory / f"{name}.md", "\n".join(markdown))
        write_atomically(directory / f"{name}.tex", "\n".join(latex))


def _write_caption(section: ReportSection) -> str:
    sentences = [captions.write_heading(section), captions.describe_majority_rate(section)]
    return " ".join(sentences + notices.list_warnings(section))


def _render_joined_csv(parts: list[ReportTable]) -> str:
    frames = [part.csv_frame for part in parts if not part.frame.empty]
    return render_csv(pd.concat(frames, ignore_index=True)) if frames else ""
