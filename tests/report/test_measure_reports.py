"""What the report shows of the measures of a layer."""

from pathlib import Path

import pandas as pd
import pytest

from hpca_mode.report.loading import load_sections
from hpca_mode.report.notices import list_warnings
from hpca_mode.runs.folder import RunFolder
from tests.helpers.evaluation_studies import MANY_MEASURES, ONE_RULE, RULE_AND_BOUND, run_study

#: The 97.5th percentile of Student's t with two degrees of freedom.
T_FOR_THREE_SEEDS = 4.302653


def oja(patches, activity, weight):
    return activity.T @ patches - activity.square().sum(0)[:, None] * weight


def copy_first_kernel(patches, activity, weight):
    return weight[:1] - weight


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


def test_a_collapsed_layer_gets_a_warning(npz):
    collapsing = {"rule": copy_first_kernel, "hebbian.step": "plain", "hebbian.rate": 0.7}
    run_study(npz, {}, ONE_RULE | {"same": collapsing})
    (section,) = load_sections([RunFolder(Path("out"))])
    first, second = [line for line in list_warnings(section) if "collapsed" in line]
    assert first.startswith("Layer 1 of same has collapsed")
    assert second.startswith("Layer 2 of same has collapsed")
    assert "100% of its kernels" in first
    assert "has collapsed" in Path("out/report/index.html").read_text()


@pytest.mark.plots
def test_the_plots_name_the_controls_and_the_classes(npz):
    conditions = ONE_RULE | {"bound": RULE_AND_BOUND["bound"] | {"hebbian.order": "by-class"}}
    evaluate = MANY_MEASURES | {"map": {"measure": "tsne"}, "way": {"readout": "ridge", "at": [0.5, 1]}}
    run_study(npz, evaluate, conditions)
    expected_phrases = {
        "evaluation-code": ["matched control", "shuffled control", "effective rank"],
        "distribution-orientation": ["macaque V1", "matched control"],
        "evaluation-noisy": ["blur", "matched control"],
        "evaluation-attacked": ["PGD"],
        "evaluation-way": ["images seen"],
        "evaluation-map": ["diagonal", "a, matched control"],
        "own-loss": ["images seen", "shuffled control"],
        "class-turns": ["diagonal"],
    }
    for name, phrases in expected_phrases.items():
        svg = Path(f"out/report/plots/{name}.svg").read_text()
        for phrase in phrases:
            assert phrase in svg, name
