import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from hpca_mode.report import formatting, plots, tables
from hpca_mode.report.analysis import analyse
from hpca_mode.runs.folder import RunFolder
from tests.helpers.paths import PROJECT

STORED = PROJECT / "tests/stored"


@pytest.fixture
def folder(tmp_path):
    """A format 1 run folder, as the first release wrote it."""
    return Path(shutil.copytree(STORED / "run-format-1", tmp_path / "old"))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("version", "name", "control"),
    [
        (1, "softhebb-hpca", "softhebb-none"),
        (2, "hpca-wide", "hpca-wide-none"),
        (3, "krotov", "krotov-matched"),
        (4, "lc", "lc-matched"),
    ],
)
def test_a_stored_folder_opens_whole(version, name, control, hpca):
    folder = Path(shutil.copytree(STORED / f"run-format-{version}", "old"))
    assert hpca("status", folder, "--json").json()["done"] == 4
    basis = "ridge's balanced accuracy" if version > 3 else "the protocol's accuracy, over seeds alone"
    assert basis in hpca("report", folder).out and basis in (folder / "report/verdicts.md").read_text()
    stored, summary = (
        pd.read_csv(folder / "runs.csv"),
        pd.read_csv(folder / "report/summary.csv", index_col="condition"),
    )
    assert summary["mean"].to_dict() == pytest.approx(stored.groupby("condition")["accuracy"].mean().to_dict())
    found = hpca("compare", folder, name, control, "--json").json()
    assert summary.loc[name, "vs_control"] == pytest.approx(found["diff"])


@pytest.mark.plots
def test_the_page_is_self_contained_with_the_verdict_first(folder, hpca):
    hpca("report", folder)
    page = (folder / "report/index.html").read_text()
    assert re.findall("<h2>(.*?)<", page)[:3] == ["What was run", "Verdict", "Accuracy of every seed"]
    assert page.index("softhebb-hpca is undecided: ") < page.index("<h2>")
    assert "Activation maximisation" in page and "Learning curves" in page and page.count('title="seed') == 4
    assert (
        all(address.startswith("data:") for address in re.findall('(?:src|href)="(.*?)"', page))
        and "<script" not in page
    )
    latex = (folder / "report/summary.tex").read_text()
    assert latex.isascii() and r"Accuracy (\%)" in latex and r"$\pm$" in latex


def test_users_text_stays_text(folder, hpca):
    edit(folder / "run.json", lambda run: run["compare"].update({"=1+1<b>|": [["softhebb-hpca", "softhebb-none"]]}))
    edit(
        folder / "trials/softhebb-hpca.seed1.json",
        lambda trial: trial.update(status="failed", accuracy=None, error="<b>x</b>"),
    )
    assert "<b>x</b>" in hpca("report", folder).out
    assert "&lt;b&gt;x" in (folder / "report/index.html").read_text()
    assert "\n'=1+1" in (folder / "report/comparisons.csv").read_text()
    assert r"=1+1\<b\>\|" in (folder / "report/comparisons.md").read_text()


@pytest.mark.parametrize(
    ("scale", "dataset", "shown"),
    [("paper", "cifar10", True), ("custom", "cifar10", False), ("paper", "cifar10-5k", False)],
)
def test_the_papers_figure_stands_only_beside_its_protocol(scale, dataset, shown, folder):
    edit(
        folder / "run.json",
        lambda run: (run.update(scale=scale), [one.update(dataset=dataset) for one in run["conditions"].values()]),
    )
    assert (tables.summary_text(analyse([RunFolder(folder)])[0])[0].get("Paper") == "76.57 ± 0.55") == shown


@pytest.mark.parametrize(
    ("change", "sections"),
    [
        (lambda run: None, 1),
        (lambda run: run["data"].update(digest="x"), 2),
        (lambda run: run.update(scale="paper"), 2),
        (lambda run: run.update(backend="other"), 2),
    ],
)
def test_different_runs_are_never_pooled_and_a_seed_counts_once(change, sections, folder):
    copy = Path(shutil.copytree(folder, folder.with_name("copy")))
    edit(copy / "run.json", change)
    assert [
        section.results["softhebb-hpca"].summary.n for section in analyse([RunFolder(folder), RunFolder(copy)])
    ] == [2] * sections


def test_comparisons_across_studies_use_welchs_test(tiny_run, hpca):
    tiny_run("local", "--only=lc", "--only=lc-parameter-matched", "--seeds=2", "--out=runs/local", tiny="local")
    tiny_run("modular", "--only=modular-hpca-common", "--seeds=2", "--out=runs/modular")
    for path in Path("runs").glob("*/run.json"):  # As if their tiny budgets were the quick scale's own.
        edit(path, lambda run: run.update(scale="quick", changes={}))
    assert "lc: changed nothing" not in hpca("report", "runs/modular").out
    assert "lc: changed nothing" in hpca("report", "runs").out
    assert pd.read_csv("runs/report/comparisons.csv")["test"].tolist() == ["paired", "welch"]
    assert "Receptive fields" in Path("runs/report/index.html").read_text()


def test_the_sharing_plot_holds_only_conditions_that_differ_in_sharing_alone(tiny_run):
    def lines():
        return sorted(plots.sharing_lines(analyse([RunFolder(Path("out"))])[0]))

    tiny_run("sharing", "--only=shared-2-none", "--only=specific-2")
    assert lines() == []
    tiny_run("sharing", "--only=shared-2")
    assert lines() == [(False, "hpca"), (True, "hpca")]


def test_the_ridge_has_its_own_count_of_seeds_where_a_trial_lacks_it():
    folder = Path(shutil.copytree(STORED / "run-format-4", "mixed"))
    edit(folder / "trials/lc.seed1.json", lambda trial: trial.update(ridge=None))
    kept = json.loads((folder / "trials/lc.seed0.json").read_text())["ridge"]["balanced_accuracy"]
    rows = tables.summary_text(analyse([RunFolder(folder)])[0])
    rule, control = (row["Balanced, by ridge (%)"] for row in rows)
    assert rule == f"{kept:.2f} (n = 1)" and "±" in control and "n =" not in control


def test_our_own_conditions_never_stand_as_the_papers(folder):
    def full_size(run):
        run.update(scale="paper", study="beyond")
        for condition in run["conditions"].values():
            condition.update(dataset="cifar10")
        run["conditions"]["hpca-sparse"] = run["conditions"]["softhebb-hpca"]

    edit(folder / "run.json", full_size)
    assert formatting.caveat(analyse([RunFolder(folder)])[0]).endswith(
        "It does not have these conditions: hpca-sparse."
    )


@pytest.mark.plots
def test_every_plot_is_written_as_pdf_and_svg(hpca):
    hpca("report", shutil.copytree(STORED / "run-format-3", "new"))
    names = {path.name for path in Path("new/report/plots").iterdir()}
    stems = "accuracy", "evaluation-depth", "tuning-krotov", "readout-loss", "filters"
    assert {f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "svg")} <= names
    assert Path("new/report/plots/filters.pdf").read_bytes().startswith(b"%PDF")


@pytest.fixture
def awkward(hpca):
    """A report with every table, and with names that mean something in LaTeX."""
    folder = Path(shutil.copytree(STORED / "run-format-3", "new"))
    families = "[main]", "*post hoc", "α≤β", "50% & a_b {#} \\ ~^ $", "é ß 日本 Ω Α"

    def change(run):
        run["compare"].update({name: [["krotov-matched", "krotov"], ["krotov", "krotov-matched"]] for name in families})
        run["conditions"]["krotov"].update(title="Krotov & Hopfield")
        run["conditions"]["krotov-matched"].update(reference="krotov")

    edit(folder / "run.json", change)
    assert hpca("report", folder).status == 0
    return folder / "report"


def test_latex_has_titles_true_minus_signs_and_aligned_figures(awkward, tiny_run):
    comparisons = (awkward / "comparisons.tex").read_text()
    assert comparisons.isascii() and r"Krotov \& Hopfield, matched control" in comparisons and "r@{}l" in comparisons
    assert "& $-$" in comparisons and not re.search(r"[ \[]-\d", comparisons.split("midrule")[1])
    tiny_run("softhebb", "--only=softhebb", "--only=softhebb-hpca")
    assert re.search(
        r"& Reference &.*SoftHebb network, HPCA & .* & SoftHebb &",
        Path("out/report/summary.tex").read_text(),
        re.DOTALL,
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_latex_compiles(awkward):
    tables_in = "\n\n".join(f"\\input{{{path.name}}}" for path in awkward.glob("*.tex"))
    assert tables_in.count("input") == 6
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (awkward / "paper.tex").write_text(f"{preamble}\n{tables_in}\n\\end{{document}}\n")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], cwd=awkward, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-800:]


@pytest.mark.slow
@pytest.mark.plots
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_nothing_is_cut_off_at_laptop_or_phone_widths(awkward, tmp_path):
    """Each frame holds the page at one width, and reports the right-most edge of anything in it."""
    widths, page = (375, 800, 1100, 1200, 1440), html.escape((awkward / "index.html").read_text())
    edge = "Math.max(...[...this.contentDocument.body.querySelectorAll('*')].map(e => e.getBoundingClientRect().right))"
    frames = (f'<iframe style="width:{n}px" srcdoc="{page}" onload="this.title = {edge}"></iframe>' for n in widths)
    (tmp_path / "frames.html").write_text('<meta charset="utf-8">' + "".join(frames), "utf-8")
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update dump-dom"
    )
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # It will not start as root otherwise.
    done = subprocess.run([*command, (tmp_path / "frames.html").as_uri()], capture_output=True, text=True, timeout=120)
    edges = list(map(float, re.findall(r'title="([\d.]+)"></iframe>', done.stdout)))
    assert len(edges) == len(widths) and all(200 < edge <= width for edge, width in zip(edges, widths, strict=True)), (
        edges
    )
