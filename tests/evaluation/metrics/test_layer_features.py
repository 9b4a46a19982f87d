"""The features that the measures read, in whole runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import hpca_mode
from tests.helpers.evaluation_studies import (
    MANY_MEASURES,
    RULE_AND_BOUND,
    literal_debiased_cka,
    run_study,
    select_value,
)
from tests.helpers.samples import stripes

pytestmark = pytest.mark.medium

#: Two conditions and their controls.
NUM_TRIALS = 4
#: The supervised condition trains a copy of itself to choose ridge's penalty.
NUM_PENALTY_COPIES = 1


def embed_test_images(condition, layer):
    images, _ = stripes(30, seed=1)
    return hpca_mode.load_model(f"out/models/{condition}.seed0.safetensors").embed(images, layer=layer)


def sort_rows(table):
    columns = ["condition", "evaluation", "layer", "measure", "corruption", "strength"]
    return table.sort_values(columns, ignore_index=True)


def test_every_trial_learns_once_and_gets_a_row_for_every_result(npz, learnings):
    table = run_study(npz, MANY_MEASURES, RULE_AND_BOUND)
    rows_per_evaluation = {"protocol": 1, "code": 10, "orientation": 1, "alike": 2, "noisy": 4, "attacked": 1}
    assert len(learnings) == NUM_TRIALS + NUM_PENALTY_COPIES
    assert table.groupby("condition").size().tolist() == [sum(rows_per_evaluation.values())] * NUM_TRIALS
    assert table.accuracy.notna().equals(table.measure == "accuracy")
    assert table.query("measure == 'accuracy'").eval("accuracy == value").all()


def test_the_measures_read_the_features_that_a_saved_model_gives(npz):
    evaluate = {name: MANY_MEASURES[name] for name in ("code", "alike")}
    table = run_study(npz, evaluate, RULE_AND_BOUND, only=["a-matched", "bound"], keep_models=True)
    for layer in (1, 2):
        control = embed_test_images("a-matched", layer)
        bound = embed_test_images("bound", layer)
        assert bound.min() >= 0, "network.standardise must not centre them"
        shares = np.linalg.svd(bound, compute_uv=False) / np.linalg.norm(bound, "nuc")
        expected = {
            ("bound", "effective_rank"): np.exp(-shares @ np.log(shares)),
            ("bound", "debiased_cka"): 1,
            ("a-matched", "debiased_cka"): literal_debiased_cka(torch.from_numpy(control), torch.from_numpy(bound)),
        }
        for (condition, measure), value in expected.items():
            query = f"layer == {layer} and condition == '{condition}' and measure == '{measure}'"
            assert select_value(table, query) == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize(("keep_models", "retrained_trials"), [(True, 0), (False, NUM_TRIALS)])
def test_measures_that_are_added_later_give_the_same_results(keep_models, retrained_trials, npz, learnings):
    at_once = run_study(npz, MANY_MEASURES, RULE_AND_BOUND, out="at-once")
    run_study(npz, {}, RULE_AND_BOUND, keep_models=keep_models)
    learnings.clear()
    added_later = run_study(npz, MANY_MEASURES, RULE_AND_BOUND)
    pd.testing.assert_frame_equal(sort_rows(added_later), sort_rows(at_once))
    assert len(learnings) == retrained_trials + NUM_PENALTY_COPIES


@pytest.mark.parametrize("other", ["bound", "bound-matched"])
def test_a_condition_to_compare_with_is_trained_again_if_its_weights_are_gone(other, npz):
    evaluate = {"alike": {"measure": "similarity", "to": other}}
    at_once = run_study(npz, evaluate, RULE_AND_BOUND, only=["a", other], out="at-once")
    run_study(npz, {}, RULE_AND_BOUND, only=other)
    for path in Path("out/work").rglob("*.safetensors"):
        path.unlink()
    later = run_study(npz, evaluate, RULE_AND_BOUND, only="a")
    expected = at_once.query("condition == 'a'").value.tolist()
    assert later.query("condition == 'a'").value.tolist() == pytest.approx(expected)
