"""The plots of a study with many evaluations."""

from pathlib import Path

import pytest

from tests.helpers.evaluation_studies import MANY_MEASURES, ONE_RULE, RULE_AND_BOUND, run_study


@pytest.mark.medium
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
