"""Which runs are set beside the paired comparisons of the paper's table 3."""

import json
import shutil

import pytest

from tests.helpers.paths import PROJECT
from tools import table_three
from tools.records import Records

pytestmark = pytest.mark.medium

RESULTS = PROJECT / "results"
SCORES = {"lc": [50, 52, 54], "fc": [49, 50, 51], "lc-no-pooling": [48, 49, 50]}


@pytest.fixture
def results(tmp_path):
    """One folder that holds both runs of a pair, and two that each hold one run of another."""
    shutil.copytree(RESULTS / "paper/cifar10-local", tmp_path / "paper/cifar10-local")
    for folder, left_out in (("pooled", "lc-no-pooling"), ("unpooled", "lc")):
        ignore = shutil.ignore_patterns(f"{left_out}.seed*")
        shutil.copytree(RESULTS / "paper/cifar10-local-pooling", tmp_path / "paper" / folder, ignore=ignore)
    for path in tmp_path.glob("*/*/trials/*.json"):
        record = json.loads(path.read_text())
        if record["condition"] in SCORES:
            path.write_text(json.dumps(record | {"accuracy": SCORES[record["condition"]][record["seed"]]}))
    return tmp_path


def table(results):
    """A − B → the paper's figure, ours, and our number of seeds."""
    return {row["A − B"]: [row["Paper"], row["Ours"], row["n"]] for row in table_three.rows(Records(results))}


def test_a_pair_is_found_within_a_folder_and_across_two(results):
    # The differences are 1, 2, 3 and 2, 3, 4. Their SD is 1, so the interval reaches 4.303/√3 = 2.48 each way.
    found = table(results)
    assert found["lc − fc"] == ["+7.82 [+7.14, +8.49]", "+2.00 [-0.48, +4.48]", "3"]
    assert found["lc − lc-no-pooling"] == ["+0.39 [-0.25, +1.03]", "+3.00 [+0.52, +5.48]", "3"]


def test_runs_that_a_reduction_made_equal_are_no_pair(results):
    assert table(results)["lc − lc-parameter-matched"][1] == "no pair of runs"


def test_nor_are_runs_that_differ_in_a_further_setting(results):
    path = results / "paper/unpooled/run.json"
    run_spec = json.loads(path.read_text())
    run_spec["conditions"]["lc-no-pooling"]["settings"]["readout"]["epochs"] += 1
    path.write_text(json.dumps(run_spec))
    assert table(results)["lc − lc-no-pooling"][1] == "no pair of runs"


@pytest.mark.parametrize(
    ("folders", "label"),
    [
        (["pooled"], ", only A in bfloat16"),
        (["unpooled"], ", only B in bfloat16"),
        (["pooled", "unpooled"], " in bfloat16"),
    ],
)
def test_a_pair_says_which_of_its_runs_were_rounded(results, folders, label):
    for folder in folders:
        path = results / "paper" / folder / "run.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"precision": "bfloat16"}))
    assert table(results)["lc − lc-no-pooling"][1] == "+3.00 [+0.52, +5.48]" + label
