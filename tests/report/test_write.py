"""The files that `hpca report` writes."""

import pandas as pd
import pytest

from tests.helpers.report_folders import copy_stored_run, edit_json

pytestmark = pytest.mark.medium


@pytest.mark.parametrize(
    ("run_format", "name", "control", "metric"),
    [
        (1, "softhebb-hpca", "softhebb-none", "the protocol's accuracy, over seeds alone"),
        (2, "hpca-wide", "hpca-wide-none", "the protocol's accuracy, over seeds alone"),
        (3, "krotov", "krotov-matched", "the protocol's accuracy, over seeds alone"),
        (4, "lc", "lc-matched", "the ridge readout's balanced accuracy"),
    ],
)
def test_a_folder_of_every_earlier_format_gives_a_consistent_report(run_format, name, control, metric, hpca):
    path = copy_stored_run(run_format).path
    assert hpca("status", path, "--json").json()["done"] == 4
    assert metric in hpca("report", path).out
    assert metric in (path / "report/verdicts.md").read_text()

    summary = pd.read_csv(path / "report/summary.csv", index_col="condition")
    stored_means = pd.read_csv(path / "runs.csv").groupby("condition")["accuracy"].mean()
    assert summary["mean"].to_dict() == pytest.approx(stored_means.to_dict())
    comparison = hpca("compare", path, name, control, "--json").json()
    assert summary.loc[name, "vs_control"] == pytest.approx(comparison["diff"])


def test_users_text_stays_text_in_every_format(hpca):
    path = copy_stored_run(1).path
    with edit_json(path / "run.json") as run_spec:
        run_spec["compare"]["=1+1<b>|"] = [["softhebb-hpca", "softhebb-none"]]
    with edit_json(path / "trials/softhebb-hpca.seed1.json") as record:
        record.update(status="failed", accuracy=None, error="<b>x</b>")

    assert "<b>x</b>" in hpca("report", path).out
    assert "&lt;b&gt;x" in (path / "report/index.html").read_text()
    assert "\n'=1+1" in (path / "report/comparisons.csv").read_text()
    assert r"=1+1\<b\>\|" in (path / "report/comparisons.md").read_text()


@pytest.mark.plots
def test_every_plot_is_written_as_pdf_and_svg(hpca):
    path = copy_stored_run(3).path
    hpca("report", path)
    for stem in ("accuracy", "evaluation-depth", "tuning-krotov", "readout-loss", "filters"):
        assert (path / f"report/plots/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in (path / f"report/plots/{stem}.svg").read_text()
