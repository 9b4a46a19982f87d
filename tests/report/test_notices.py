"""The warnings that accompany the tables."""

import numpy as np
import pytest

from hpca_mode.report.notices import list_warnings
from tests.helpers.made_up_trials import load_section
from tests.helpers.report_folders import copy_stored_run, edit_json
from tests.helpers.runs import OUT
from tests.helpers.samples import save_npz


@pytest.mark.medium
def test_every_output_warns_of_the_majority_rate_and_of_duplicate_images(tiny_run):
    grey = np.full((60, 12, 12, 3), 9, np.uint8)
    data = save_npz("grey.npz", x_train=grey, x_test=grey[:50], y_train=np.arange(60) == 0, y_test=np.arange(50) == 0)
    outcome = tiny_run("softhebb", "--only=softhebb", "--data", data)
    for text in (outcome.out, (OUT / "report/index.html").read_text(), (OUT / "report/summary.md").read_text()):
        assert "is 98.00%" in text
        assert "at or below the majority rate: softhebb" in text
        assert "50 of the scored images are exact duplicates" in text


def test_an_ordinary_run_has_no_warnings():
    assert list_warnings(load_section(copy_stored_run(4))) == []


def test_trials_of_different_revisions_get_a_warning():
    folder = copy_stored_run(4)
    with edit_json(folder.record_path("lc", 1)) as record:
        record["revision"] = "0abc"
    (warning,) = list_warnings(load_section(folder))
    assert "mix different revisions" in warning
