"""Tables for a paper. They need booktabs and nothing else, and hold only ASCII."""

import re

from hpca_mode.report import formatting
from hpca_mode.report.analysis import Section
from hpca_mode.report.latex_text import escaped
from hpca_mode.report.tables import Rows

_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?"
#: A figure, and what may follow it: an SD, an interval, or a remark in brackets.
_FIGURE = re.compile(rf"({_NUMBER}%?)((?: ± {_NUMBER})?(?: \[{_NUMBER}, {_NUMBER}\])?(?: \(.*\))?)")
_NAMES = "Condition", "Control", "Reference"


def _signed(text: str) -> str:
    """With true minus signs."""
    return escaped(re.sub(r"(?<![\w])-(?=\d)|(?<=\de)-", "−", text))


def _padded(figures: list[str]) -> list[str]:
    """Set flush right, they have their decimal points in line."""
    decimals = [len(found[1]) if (found := re.search(r"\.(\d+)$", figure)) else None for figure in figures]
    most = max((count for count in decimals if count), default=0)
    gaps = ("0" * (most - count) if count else "" for count in decimals)
    return [_signed(figure) + (f"\\phantom{{{gap}}}" if gap else "") for figure, gap in zip(figures, gaps, strict=True)]


def _with_names(section: Section, rows: Rows) -> Rows:
    """Titles in place of names, and each difference's reference named beside it."""
    titles = {
        key: formatting.display_name(section, one)
        for one in section.results.values()
        for key in (one.name, formatting.marked(one))
    }
    for one in section.results.values():  # The table of evaluations has a column for the labels that were seen.
        titles.setdefault(formatting.marked(one, points=()), formatting.display_name(section, one, points=()))
    references = {formatting.marked(one): one.condition.reference or "" for one in section.results.values()}
    named = []
    for row in rows:
        cells = {}
        for heading, cell in row.items():
            if heading == "vs reference":
                cells["Reference"] = references[row["Condition"]] if cell else ""
            cells[heading] = (
                " − ".join(titles.get(name, name) for name in cell.split(" − ")) if heading == "A − B" else cell
            )
        named.append(
            {heading: titles.get(cell, cell) if heading in _NAMES else cell for heading, cell in cells.items()}
        )
    return named


def as_latex(section: Section, rows: Rows) -> str:
    """A column of figures is set as two that touch, so that the figures line up whatever follows them."""
    rows, columns = _with_names(section, rows), []
    for heading in (heading for heading in rows[0] if heading != "Note"):
        cells = [row[heading] for row in rows]
        figures = [_FIGURE.fullmatch(cell) for cell in cells]
        if heading in (*_NAMES, "Family", "A − B", "Evaluation", "Measure", "Chosen", "Class"):
            columns.append(("l", escaped(heading), list(map(escaped, cells))))
        elif any(figures) and all(
            found or " " not in cell or cell == "no result" for found, cell in zip(figures, cells, strict=True)
        ):
            halves = [(found[1], found[2]) if found else (cell, "") for found, cell in zip(figures, cells, strict=True)]
            lefts = _padded([left for left, _ in halves])
            set_apart = [
                (f"{left} & ~{_signed(right)}" if right else f"{left} & ")
                for left, (_, right) in zip(lefts, halves, strict=True)
            ]
            columns.append(("r@{}l", f"\\multicolumn{{2}}{{c}}{{{escaped(heading)}}}", set_apart))
        else:
            columns.append(("l", escaped(heading), list(map(_signed, cells))))
    forms, headings, bodies = zip(*columns, strict=True)
    lines = [" & ".join(line) + r" \\" for line in (headings, *zip(*bodies, strict=True))]
    parts = [f"\\begin{{tabular}}{{{''.join(forms)}}}", r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"]
    return "\n".join([*parts, "\\end{tabular}\n"])
