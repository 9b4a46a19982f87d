"""Which conditions are compared, and with which test."""

from pathlib import Path

import pandas as pd
import pytest

from tests.helpers.report_folders import edit_json
from tests.helpers.runs import OUT
from tests.helpers.samples import written

pytestmark = pytest.mark.medium

STUDY_OF_DATA_SIZES = """
conditions:
  all:
  fewer-train: {reference: all, data.train_images: 30}
  fewer-test: {reference: all, data.test_images: 9}
compare: {sizes: [[fewer-train, all], [fewer-test, all]]}
"""


def test_two_benchmarks_share_a_report_and_are_compared_with_welchs_test(tiny_run, hpca):
    tiny_run("local", "--only=lc", "--only=lc-parameter-matched", "--seeds=2", "--out=runs/local", tiny="local")
    tiny_run("modular", "--only=modular-hpca-common", "--seeds=2", "--out=runs/modular")
    for path in Path("runs").glob("*/run.json"):
        with edit_json(path) as run_spec:  # Otherwise their different tiny settings would keep them apart.
            run_spec.update(scale="quick", changes={})

    assert "lc: changed nothing" not in hpca("report", "runs/modular").out
    assert "lc: changed nothing" in hpca("report", "runs").out
    assert pd.read_csv("runs/report/comparisons.csv")["test"].tolist() == ["paired", "welch"]
    assert "Receptive fields" in Path("runs/report/index.html").read_text()


@pytest.mark.parametrize("order", ["given", "content"])
def test_conditions_may_differ_in_their_training_images_but_not_in_their_test_images(order, tiny_run):
    only = "--only=all", "--only=fewer-train", "--only=fewer-test"
    outcome = tiny_run(written("s.yaml", STUDY_OF_DATA_SIZES), *only, "--seeds=2", f"--set=data.order={order}")
    assert pd.read_csv(OUT / "report/comparisons.csv")["a"].tolist() == ["fewer-train"]
    assert "different test images (9 and 30)" in outcome.out
