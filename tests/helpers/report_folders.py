"""Editable copies of the stored run folders, and a LaTeX compiler, for the tests of the report."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from hpca_mode.runs.folder import RunFolder
from tests.helpers.paths import PROJECT

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")


def copy_stored_run(run_format, name="stored"):
    """Copy the stored run folder of a format into the working directory."""
    return RunFolder(Path(shutil.copytree(PROJECT / f"tests/stored/run-format-{run_format}", name)))


@contextmanager
def edit_json(path):
    """Yield the content of a JSON file, and write it back afterwards without its checksum."""
    content = json.loads(path.read_text())
    content.pop("checksum", None)
    yield content
    path.write_text(json.dumps(content))


def copy_run_with_awkward_names():
    """Copy a run folder that has most kinds of table, and give it names that mean something in LaTeX."""
    folder = copy_stored_run(3)
    with edit_json(folder.path / "run.json") as run_spec:
        for family in ("[main]", "*post hoc", "α≤β", "50% & a_b {#} \\ ~^ $", "é ß 日本 Ω Α"):
            run_spec["compare"][family] = [["krotov-matched", "krotov"], ["krotov", "krotov-matched"]]
        run_spec["conditions"]["krotov"]["title"] = "Krotov & Hopfield"
        run_spec["conditions"]["krotov-matched"]["reference"] = "krotov"
    return folder


def assert_latex_compiles(body):
    """Compile an article with this body and no package but booktabs, in the working directory."""
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n", "ascii")
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], capture_output=True
    )
    assert process.returncode == 0, process.stdout.decode(errors="replace")[-800:]
