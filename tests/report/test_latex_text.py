"""Titles as LaTeX."""

import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from hpca_mode.report.latex_text import escaped
from tests.helpers.samples import written

SCRIPTS = [one for one in map(chr, range(sys.maxunicode)) if unicodedata.decomposition(one).startswith("<su")]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("λ₁=1", r"$\lambda_{1}$=1"),
        ("W₁₂", "W$_{12}$"),
        ("10⁻³", "10$^{-3}$"),
        ("σᵢ²", r"$\sigma_{\mathrm{i}}^{2}$"),
        ("xₘₐₓ⁽ⁿ⁺¹⁾", r"x$_{\mathrm{max}}^{(\mathrm{n}+1)}$"),
        ("x₁²₃", "x$_{1}^{2}${}$_{3}$"),
        ("Wᵀ aᵦ", r"W$^{\mathrm{T}}$ a$_{\beta}$"),
        ("$₁", r"\${}$_{1}$"),
        ("‖w‖₂ → ∞", r"$\|$w$\|_{2}$ $\to$ $\infty$"),
        ("x̄ θ̂ é", r"\={x} $\hat{\theta}$ \'{e}"),
        ("½ µ ϵ ∈ ℝ", r"$\frac{1}{2}$ $\mu$ $\epsilon$ $\in$ $\mathbf{R}$"),
        ("ΗΡΧ Λ", r"HPX $\Lambda$"),
        ("日", "{[U+65E5]}"),
    ],
)
def test_signs(text, latex):
    assert escaped(text) == latex


def test_a_title_reaches_the_tables(tiny_run):
    assert tiny_run(written("s.yaml", "conditions: {a: {rule: oja, title: 'λ₁=10⁻³'}}")).status == 0
    assert r"$\lambda_{1}$=10$^{-3}$" in Path("out/report/summary.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_every_sign_compiles_with_booktabs_alone():
    signs = [*map(chr, (*range(0x20, 0x400), *range(0x2000, 0x2400))), *SCRIPTS, "𝔼", "⟨", "⩽"]
    lines = [escaped(f"{sign}{sign}₁²{sign} λ{sign}\u0302 {sign}²₁") for sign in signs]
    body = "\n\n".join(lines)
    assert body.isascii()
    written(
        "paper.tex", f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\n\\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-800:]
