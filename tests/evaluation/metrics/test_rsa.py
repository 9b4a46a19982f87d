"""The measure `rsa`."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from hpca_mode import HpcaError
from hpca_mode.evaluation.metrics import rsa
from tests.helpers.evaluation_studies import ONE_RULE, run_study, select_value
from tests.helpers.samples import randn, save_image, stripes

BRAIN = {"measure": "rsa", "data": "stimuli", "rdm": "rdm.npy"}


@given(seed=st.integers(0, 99), subjects=st.integers(1, 3))
def test_it_is_the_mean_of_spearmans_correlations_even_with_ties(seed, subjects):
    features = randn(7, 5, seed=seed)
    rdms = randn(subjects, 21, seed=seed + 100).round(decimals=1)
    expected = np.mean([spearmanr(pdist(features, "correlation"), rdm).statistic for rdm in rdms])
    assert rsa.measure(features, rdms)["rsa"] == pytest.approx(expected)


def test_the_noise_ceiling_of_three_subjects_worked_out_by_hand():
    # The sums of the ranks are 4, 6 and 8. Without the first subject they are 3, 4 and 5, and so on.
    rdms = np.array([[1, 2, 3], [2, 1, 3], [1, 3, 2]])
    lower, upper = rsa.noise_ceiling(rdms)
    assert upper == pytest.approx((1 + 0.5 + 0.5) / 3)
    assert lower == pytest.approx((1 + 0 + 0) / 3)


def test_a_stimulus_with_constant_features_leaves_it_undefined():
    features = randn(4, 5)
    features[2] = 0
    assert math.isnan(rsa.measure(features, torch.arange(6.0)[None])["rsa"])


def save_experiment():
    """Save stimuli, and two subjects whose dissimilarities rise with those of the pixels."""
    images, _ = stripes(11, seed=3)
    for number, image in enumerate(images):
        save_image(Path(f"stimuli/{number:02}.png"), image)
    distances = pdist(images.reshape(11, -1), "correlation")
    np.save("rdm.npy", np.stack([distances**3, np.exp(distances)]))


@pytest.mark.medium
@pytest.mark.plots
def test_pixels_match_a_brain_that_sees_pixels_and_the_report_gives_the_ceiling(npz):
    save_experiment()
    table = run_study(npz, {"brain": BRAIN | {"layer": [1, 2]}}, ONE_RULE | {"pixels": {"learner": "pixels"}})
    assert select_value(table, "condition == 'pixels' and measure == 'rsa'") == pytest.approx(1)
    assert select_value(table, "condition == 'a' and measure == 'rsa' and layer == 2") < 0.9
    rows = pd.read_csv("out/report/measures.csv").query("measure == 'rsa'")
    assert set(rows.noise_ceiling_low) == set(rows.noise_ceiling_high) == {1}
    assert "noise ceiling" in Path("out/report/plots/evaluation-brain.svg").read_text()


@pytest.mark.medium
def test_a_users_measure_gets_the_matrices_and_a_folder_refuses_other_ones(npz):
    def count(features, rdms):
        return {"stimuli": len(features), "subjects": len(rdms)}

    save_experiment()
    table = run_study(npz, {"brain": BRAIN | {"measure": count}}, only="a")
    assert table.query("evaluation == 'brain'").value.tolist() == [11, 2]
    np.save("rdm.npy", np.load("rdm.npy")[0])
    with pytest.raises(HpcaError, match="another version of its data"):
        run_study(npz, {"brain": BRAIN | {"measure": count}}, only="a")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rdm": None}, "rsa needs `data`"),
        ({"data": None}, "`rdm` needs `data`"),
        ({"rdm": "absent.npy"}, "absent.npy does not exist"),
        ({"measure": "tsne"}, "no effect on the measure tsne"),
    ],
)
def test_a_bad_evaluation_is_refused_before_anything_runs(npz, changes, cause):
    save_experiment()
    with pytest.raises(HpcaError, match=cause):
        run_study(npz, {"brain": BRAIN | changes})
    assert not Path("out").exists()
