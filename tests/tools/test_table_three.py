"""Which runs are set beside the paired comparisons of the paper's table 3."""

import json
import shutil

import pytest

from tests.helpers.paths import PROJECT
from tools import table_three
from tools.records import Records

pytestmark = pytest.mark.medium

RESULTS = PROJECT / "results"
SCORES = {"lc": [50, 52, 54], "fc": [49, 50, 51], "lc-linear-readout": [48, 49, 50]}


@pytest.fixture
def results(tmp_path):
    for name in ("cifar10-local", "cifar10-local-pooling", "cifar10-local-linear"):
        shutil.copytree(RESULTS / "paper" / name, tmp_path / "paper" / name)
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
    assert found["lc − lc-linear-readout"] == ["+3.58 [+2.80, +4.36]", "+3.00 [+0.52, +5.48]", "3"]


def test_runs_that_a_reduction_made_equal_are_no_pair(results):
    assert table(results)["lc − lc-parameter-matched"][1] == "no pair of runs"


def test_nor_are_runs_that_differ_in_a_further_setting(results):
    path = results / "paper/cifar10-local-linear/run.json"
    run_spec = json.loads(path.read_text())
    run_spec["conditions"]["lc-linear-readout"]["settings"]["readout"]["epochs"] += 1
    path.write_text(json.dumps(run_spec))
    assert table(results)["lc − lc-linear-readout"][1] == "no pair of runs"


@pytest.mark.parametrize(
    ("folders", "label"),
    [
        (["cifar10-local-pooling"], ", only A in bfloat16"),
        (["cifar10-local-linear"], ", only B in bfloat16"),
        (["cifar10-local-pooling", "cifar10-local-linear"], " in bfloat16"),
    ],
)
def test_a_pair_says_which_of_its_runs_were_rounded(results, folders, label):
    for folder in folders:
        path = results / "paper" / folder / "run.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"precision": "bfloat16"}))
    assert table(results)["lc − lc-linear-readout"][1] == "+3.00 [+0.52, +5.48]" + label
