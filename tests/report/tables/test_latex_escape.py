"""Any text becomes ASCII that LaTeX prints as text."""

import sys
import unicodedata

import pytest
from pylatexenc.latexencode import get_builtin_uni2latex_dict

from hpca_mode.report.tables.latex_escape import escape_latex
from tests.helpers.report_folders import assert_latex_compiles, needs_latex


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        (r"\emph{50%}", r"{\textbackslash}emph\{50\%\}"),
        ("two\n\nlines", "two lines"),
        ("[a]", "{[a]}"),
        ("*a", "{*a}"),
        ("λ₁", r"\ensuremath{\lambda}\ensuremath{_1}"),
        ("wᵢ Wᵀ", r"w\textsubscript{i} W\textsuperscript{T}"),
        ("x̄", r"\ensuremath{\bar{x}}"),
        ("∈ ℝ", r"\ensuremath{\in} R"),
        ("a 日", "a [U+65E5]"),
    ],
)
def test_text_is_escaped(text, latex):
    assert escape_latex(text) == latex


@pytest.mark.medium
@needs_latex
def test_every_character_compiles_without_packages():
    scripts = [code for code in range(sys.maxunicode) if unicodedata.decomposition(chr(code)).startswith("<su")]
    code_points = {*range(0x400), *range(0x2000, 0x2400), *scripts, *get_builtin_uni2latex_dict()}
    characters = map(chr, sorted(code_points))
    lines = [escape_latex(f"{sign}{sign}₁²{sign} λ{sign}\u0302 {sign}²₁") for sign in characters]
    assert_latex_compiles("\n\n".join(lines))
