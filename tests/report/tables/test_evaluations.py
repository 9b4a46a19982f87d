"""The tables of evaluations and of measures."""

from pathlib import Path

import pandas as pd
import pytest

from hpca_mode.config.evaluations import OWN, EvalSpec
from hpca_mode.report.tables.evaluations import build_evaluation_table
from hpca_mode.runs.tables import measurement_table
from tests.helpers.evaluation_studies import MANY_MEASURES, run_study
from tests.helpers.made_up_trials import USER_LEARNER, load_section, write_single_rule_folder

pytestmark = pytest.mark.medium

#: The 97.5th percentile of Student's t with two degrees of freedom.
T_FOR_THREE_SEEDS = 4.302653


def oja(patches, activity, weight):
    return activity.T @ patches - activity.square().sum(0)[:, None] * weight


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


def test_each_measure_is_paired_with_its_controls_by_seed(npz):
    table = run_study(npz, {"code": MANY_MEASURES["code"]}, {"a": {"rule": oja}}, seeds=3)
    ranks = table.query("measure == 'effective_rank' and layer == 2").pivot(index="seed", columns="condition").value
    row = pd.read_csv("out/report/measures.csv").query("condition == 'a' and measure == 'effective_rank'").iloc[1]
    for column, control in (("vs_control", "a-matched"), ("vs_blind", "a-blind")):
        gains = ranks["a"] - ranks[control]
        margin = T_FOR_THREE_SEEDS * gains.sem()
        assert row[column] == pytest.approx(gains.mean())
        assert row[f"{column}_low"] == pytest.approx(gains.mean() - margin)
        assert row[f"{column}_high"] == pytest.approx(gains.mean() + margin)
    assert "by default" not in Path("out/report/measures.md").read_text()


def test_the_default_representation_is_in_the_report_but_not_in_the_returned_table(npz):
    table = run_study(npz, {})
    assert set(table.measure) == {"accuracy"}
    assert len(pd.read_csv("out/report/measures.csv")) == 2 * 2 * 5  # conditions × layers × statistics
