"""The shortcuts that ridge takes with features that are costly to read, as those of pair pooling are."""

from dataclasses import replace

import pytest
import torch

from hpca_mode.evaluation.feature_stores import ExpandingStore
from hpca_mode.evaluation.readouts.ridge.fitting import MIN_IMAGES_FOR_ONE_FIT, fit_ridge
from tests.helpers.probe_data import cyclic_labels, make_features, make_probe_data
from tests.helpers.samples import randn

pytestmark = pytest.mark.medium
WIDTH = 200


def make_data(count, **options):
    """Return three classes whose features are correlated, so that Lanczos needs several passes."""
    mixing = (randn(WIDTH, WIDTH, seed=7) / torch.arange(1, WIDTH + 1).unsqueeze(1) ** 0.5).float()
    train = make_features(cyclic_labels(count), WIDTH, seed=0, signal=0.1) @ mixing
    test = make_features(cyclic_labels(3000), WIDTH, seed=1, signal=0.1) @ mixing
    return make_probe_data(train, cyclic_labels(count), test, **options)


def fit_and_count(data, costly):
    """Return the test accuracy in percent, and the number of passes over the training features."""
    rows_read = []

    def count_rows(rows):
        rows_read.append(len(rows))
        return rows

    data = replace(data, train_store=ExpandingStore(data.train_store, count_rows, WIDTH), is_costly_to_read=costly)
    predictions = data.predict_test_images(fit_ridge(data, balanced=True))
    return 100 * float((predictions == cyclic_labels(3000)).float().mean()), sum(rows_read) / len(data.labels)


@pytest.mark.parametrize(("count", "share_of_passes"), [(6000, 0.95), (MIN_IMAGES_FOR_ONE_FIT, 0.5)])
def test_the_shortcuts_save_passes_and_keep_the_accuracy(count, share_of_passes):
    data = make_data(count)
    usual_accuracy, usual_passes = fit_and_count(data, costly=False)
    accuracy, passes = fit_and_count(data, costly=True)
    assert 60 < usual_accuracy < 95
    assert accuracy == pytest.approx(usual_accuracy, abs=1)
    assert passes < share_of_passes * usual_passes


def test_every_subject_is_in_the_fit():
    # Each subject has a feature of its own, so a fit that left one out could not classify it.
    count = MIN_IMAGES_FOR_ONE_FIT + 4
    subjects = torch.arange(count) % 6
    features = torch.eye(6)[subjects]
    data = make_probe_data(features, subjects % 3, torch.eye(6), subject_ids=subjects)
    data.is_costly_to_read = True
    assert data.predict_test_images(fit_ridge(data, balanced=True)).tolist() == [0, 1, 2, 0, 1, 2]
