"""All of a report's files."""

from pathlib import Path

from hpca_mode.files import write_atomically
from hpca_mode.report import page, tables, wording
from hpca_mode.report.analysis import Section


def write_report(sections: list[Section], folder: Path) -> Path:
    """Returns the page."""
    kinds = {
        "summary": (tables.summary_numbers, tables.summary_text),
        "comparisons": (tables.comparison_numbers, tables.comparison_text),
    }
    for name, (numbers, text) in kinds.items():
        write_atomically(
            folder / f"{name}.csv", tables.as_csv([row for section in sections for row in numbers(section)])
        )
        titled = [
            (f"{section.title}. {wording.caveat(section)}", rows) for section in sections if (rows := text(section))
        ]
        markdown = [f"{tables.markdown_text(title)}\n\n{tables.as_markdown(rows)}" for title, rows in titled]
        write_atomically(folder / f"{name}.md", "\n".join(markdown))
        latex = [f"% {' '.join(title.split())}\n{tables.as_latex(rows)}" for title, rows in titled]
        write_atomically(folder / f"{name}.tex", "\n".join(latex))
    write_atomically(folder / "index.html", page.render(sections))
    return folder / "index.html"
