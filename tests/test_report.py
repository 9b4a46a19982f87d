import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from hpca_mode.report import plots, tables, wording
from hpca_mode.report.analysis import analyse
from hpca_mode.runs.folder import RunFolder

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def folder(tmp_path):
    """A format 1 run folder, as the first release wrote it."""
    return Path(shutil.copytree(STORED / "run-format-1", tmp_path / "old"))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("version", "name", "control"), [(1, "softhebb-hpca", "softhebb-none"), (2, "hpca-wide", "hpca-wide-none")]
)
def test_a_stored_folder_opens_whole(version, name, control, hpca):
    folder = Path(shutil.copytree(STORED / f"run-format-{version}", "old"))
    assert hpca("status", folder, "--json").json()["done"] == 4
    assert hpca("report", folder).status == 0
    stored, summary = (
        pd.read_csv(folder / "runs.csv"),
        pd.read_csv(folder / "report/summary.csv", index_col="condition"),
    )
    assert summary["mean"].to_dict() == pytest.approx(stored.groupby("condition")["accuracy"].mean().to_dict())
    found = hpca("compare", folder, name, control, "--json").json()
    assert summary.loc[name, "vs_control"] == pytest.approx(found["diff"])


def test_the_page_is_self_contained_with_the_verdict_first(folder, hpca):
    hpca("report", folder)
    page = (folder / "report/index.html").read_text()
    assert re.findall("<h2>(.*?)<", page)[:2] == ["Verdict", "Accuracy of every seed"]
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
    ("accuracies", "change", "headline"),
    [
        ((90, 91), 1, "beats"),
        ((10, 11), 1, "is worse"),
        ((40, 70), 1, "no clear gain"),
        ((90, 91), 1e-5, "changed nothing"),
    ],
)
def test_verdicts(accuracies, change, headline, folder):
    for seed, accuracy in enumerate(accuracies):
        edit(folder / f"trials/softhebb-none.seed{seed}.json", lambda trial: trial.update(accuracy=50))
        edit(
            folder / f"trials/softhebb-hpca.seed{seed}.json",
            lambda trial, value=accuracy: trial.update(accuracy=value, weight_change=[change] * 2),
        )
    (verdict,) = wording.verdicts(analyse([RunFolder(folder)])[0])
    assert headline in verdict.headline


@pytest.mark.parametrize(
    ("scale", "dataset", "shown"),
    [("paper", "cifar10", True), ("custom", "cifar10", False), ("paper", "cifar10-5k", False)],
)
def test_the_papers_figure_stands_only_beside_its_protocol(scale, dataset, shown, folder):
    edit(
        folder / "run.json",
        lambda run: (run.update(scale=scale), run["conditions"]["softhebb-hpca"].update(dataset=dataset)),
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
    assert "lc changed nothing" not in hpca("report", "runs/modular").out
    assert "lc changed nothing" in hpca("report", "runs").out
    assert pd.read_csv("runs/report/comparisons.csv")["test"].tolist() == ["paired", "welch"]
    assert "Receptive fields" in Path("runs/report/index.html").read_text()


def test_the_sharing_plot_holds_only_conditions_that_differ_in_sharing_alone(tiny_run):
    def lines():
        svg = plots.sharing(analyse([RunFolder(Path("out"))])[0])
        return svg and re.findall(r"<!-- (\S+) kernels, rule (\w+) -->", svg.decode())

    tiny_run("sharing", "--only=shared-2-none", "--only=specific-2")
    assert lines() is None
    tiny_run("sharing", "--only=shared-2")
    assert sorted(lines()) == [("position-specific", "hpca"), ("shared", "hpca")]


def test_our_own_conditions_never_stand_as_the_papers(folder):
    def full_size(run):
        run.update(scale="paper", study="beyond")
        for condition in run["conditions"].values():
            condition.update(dataset="cifar10")
        run["conditions"]["hpca-sparse"] = run["conditions"]["softhebb-hpca"]

    edit(folder / "run.json", full_size)
    assert wording.caveat(analyse([RunFolder(folder)])[0]).endswith("It does not have these conditions: hpca-sparse.")
