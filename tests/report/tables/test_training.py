"""The table of the tuning."""

import pytest

from hpca_mode.report.tables.training import build_tuning_table
from hpca_mode.runs.records import TuningResult, TuningTrial
from tests.helpers.made_up_trials import BUILTIN_RULE, load_section, write_single_rule_folder


@pytest.mark.parametrize(("objective", "score"), [("ridge", "balanced accuracy, ridge"), ("protocol", "accuracy")])
def test_the_tuning_table_shows_the_chosen_trial_and_names_its_score(objective, score):
    trials = [TuningTrial(values={"rate": 1}, accuracy=50), TuningTrial(values={"rate": 2}, accuracy=60)]
    tuned = TuningResult(key="", space={}, trials=trials, objective=objective)
    section = load_section(write_single_rule_folder(BUILTIN_RULE, tuning={"a": tuned}))
    assert build_tuning_table(section).to_text() == [
        {"Condition": "a", "Trials": "2", "Chosen": "rate=2", "Validation (%)": "60.00", "Score": score}
    ]
