"""The table of evaluations."""

import pytest

from hpca_mode.config.evaluations import OWN, EvalSpec
from hpca_mode.report.tables.evaluations import build_evaluation_table
from hpca_mode.runs.tables import measurement_table
from tests.helpers.made_up_trials import USER_LEARNER, load_section, write_single_rule_folder


@pytest.mark.plots
def test_a_learners_own_predictions_are_an_evaluation(hpca):
    folder = write_single_rule_folder(USER_LEARNER, "matched", eval_specs=[EvalSpec(evaluation=OWN, readout=OWN)])
    row = build_evaluation_table(load_section(folder)).to_text()[0]
    assert row["Evaluation"] == "own"
    assert row["Readout"] == "its own predictions"
    assert row["Accuracy (%)"] == "70.50 ± 0.71"

    measurements = measurement_table(folder.read_spec(), folder.read_records())
    assert measurements.query("condition == 'a' and evaluation == 'own'").accuracy.tolist() == [70, 71]
    assert "its own predictions" in hpca("report", "out").out
