"""The plots of accuracy."""

import pytest

from hpca_mode.report.plots.accuracy import SharingLine, group_by_weight_sharing
from hpca_mode.runs.folder import RunFolder
from tests.helpers.made_up_trials import load_section
from tests.helpers.runs import OUT


@pytest.mark.medium
def test_the_sharing_plot_has_only_conditions_that_differ_in_nothing_but_sharing(tiny_run):
    tiny_run("sharing", "--only=shared-2-none", "--only=specific-2")
    assert group_by_weight_sharing(load_section(RunFolder(OUT))) == {}

    tiny_run("sharing", "--only=shared-2")
    assert set(group_by_weight_sharing(load_section(RunFolder(OUT)))) == {
        SharingLine(shares_weights=True, rule="hpca"),
        SharingLine(shares_weights=False, rule="hpca"),
    }
