"""Ridge with very many classes, which the direct solver usually handles."""

import numpy as np
import pytest
import torch
from sklearn.utils import compute_sample_weight

from hpca_mode.evaluation.readouts.ridge import direct, fitting, regression, spectrum
from hpca_mode.evaluation.readouts.ridge.fitting import fit_ridge, select_penalty_on_test_images
from hpca_mode.evaluation.readouts.ridge.validation import PENALTIES
from hpca_mode.training.flop_counter import FlopCounter
from hpca_mode.training.resources import estimate_ridge_bytes
from tests.helpers.probe_data import cyclic_labels, make_features, make_probe_data, sklearn_ridge_scores

pytestmark = pytest.mark.medium


@pytest.mark.parametrize(
    ("width", "max_direct_size"), [(60, 16), (500, 16), (500, 0)], ids=["covariance", "gram matrix", "lanczos"]
)
def test_the_penalty_and_the_scores_match_scikit_learn(width, max_direct_size, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_EXACT_IMAGES", 0)
    monkeypatch.setattr(fitting, "_MAX_DIRECT_SIZE_PER_CLASS", max_direct_size)
    for module in (direct, regression, spectrum):
        monkeypatch.setattr(module, "MANY_CLASSES_BATCH_SIZE", 128)
    num_classes = 150
    labels = torch.cat([cyclic_labels(300, num_classes), cyclic_labels(100, 7)])
    held_out_labels = cyclic_labels(200, num_classes)
    train = make_features(labels, width, seed=0, signal=1)
    held_out = make_features(held_out_labels, width, seed=1, signal=1)
    weights = compute_sample_weight("balanced", held_out_labels.numpy())

    def reference_scores(penalty):
        return sklearn_ridge_scores(train, labels, held_out, num_classes, penalty, balanced=True)

    def error(penalty):
        return weights @ np.square(reference_scores(penalty) - np.eye(num_classes)[held_out_labels]).sum(1)

    data = make_probe_data(train, labels, held_out, num_classes)
    penalty = select_penalty_on_test_images(data, held_out_labels, balanced=True)
    assert penalty == min(PENALTIES.tolist(), key=error)
    scores = fit_ridge(data, balanced=True, penalty=penalty).scores(held_out.clone())
    assert np.abs(scores.numpy() - reference_scores(penalty)).max() < 2e-3


def count_fit(num_classes, width):
    """Count the operations and the memory of a fit to four images of each class."""
    labels = cyclic_labels(4 * num_classes, num_classes)
    train = make_features(labels, width, seed=0)
    data = make_probe_data(train, labels, train[:10], num_classes)
    with FlopCounter() as counter:
        fit_ridge(data, balanced=True)
    return counter


def test_twice_the_classes_and_images_take_at_most_twice_the_operations():
    assert count_fit(2000, width=100).operations <= 2 * count_fit(1000, width=100).operations


@pytest.mark.parametrize(("num_classes", "width"), [(2000, 100), (300, 1500)])
def test_the_memory_stays_within_its_estimate(num_classes, width):
    assert count_fit(num_classes, width).peak_bytes < estimate_ridge_bytes(4 * num_classes, 10, width, num_classes)
