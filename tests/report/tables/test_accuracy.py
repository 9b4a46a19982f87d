"""The summary table says where a number comes from fewer seeds than its row."""

from hpca_mode.report.tables.accuracy import RIDGE_ACCURACY_HEADING, build_summary_table
from tests.helpers.made_up_trials import make_section


def test_a_difference_over_fewer_seeds_shows_their_number():
    section = make_section({"rule": [53, 54, 55], "matched": [50]})
    assert build_summary_table(section).to_text()[0]["vs control"] == "+3.00 (n = 1)"


def test_the_ridge_accuracy_shows_its_number_of_seeds_if_a_trial_lacks_it():
    section = make_section({"rule": [53, 54], "matched": [50, 52]})
    section.results["r0"].records[1].ridge = None
    rule_row, control_row = build_summary_table(section).to_text()
    assert rule_row[RIDGE_ACCURACY_HEADING] == "53.00 (n = 1)"
    assert control_row[RIDGE_ACCURACY_HEADING] == "51.00 ± 1.41"


def test_failed_trials_are_counted_beside_the_finished_ones():
    section = make_section({"rule": [53, 54, 55]})
    section.results["r0"].records[2].status = "failed"
    assert build_summary_table(section).to_text()[0]["n"] == "2 (1 failed)"
