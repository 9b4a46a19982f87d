"""Our results are shown beside the paper's only if they follow its protocol."""

import pytest

from hpca_mode.report.captions import describe_protocol
from hpca_mode.report.tables.accuracy import build_summary_table
from tests.helpers.made_up_trials import load_section
from tests.helpers.report_folders import copy_stored_run, edit_json


def copy_run_as(scale, dataset):
    folder = copy_stored_run(1)
    with edit_json(folder.path / "run.json") as run_spec:
        run_spec["scale"] = scale
        for condition in run_spec["conditions"].values():
            condition["dataset"] = dataset
    return folder


@pytest.mark.parametrize(
    ("scale", "dataset", "cell"),
    [("paper", "cifar10", "76.57 ± 0.55"), ("custom", "cifar10", None), ("paper", "cifar10-5k", None)],
)
def test_the_papers_accuracy_appears_only_for_its_scale_and_data(scale, dataset, cell):
    rows = build_summary_table(load_section(copy_run_as(scale, dataset))).to_text()
    assert rows[0].get("Paper") == cell


def test_conditions_that_the_paper_lacks_are_named():
    folder = copy_run_as("paper", "cifar10")
    with edit_json(folder.path / "run.json") as run_spec:
        run_spec["study"] = "beyond"
        run_spec["conditions"]["hpca-sparse"] = run_spec["conditions"]["softhebb-hpca"]
    assert describe_protocol(load_section(folder)).endswith("These conditions are not in the paper: hpca-sparse.")
