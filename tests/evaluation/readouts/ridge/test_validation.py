"""How ridge chooses its penalty."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.utils import compute_sample_weight

from hpca_mode.evaluation.readouts.ridge import fitting
from hpca_mode.evaluation.readouts.ridge.fitting import fit_ridge, select_penalty_on_test_images
from hpca_mode.evaluation.readouts.ridge.validation import PENALTIES
from tests.helpers.probe_data import cyclic_labels, make_features, make_probe_data, sklearn_ridge_scores, standardise
from tests.helpers.samples import randn


def chosen_penalty(data):
    return fit_ridge(data, balanced=False).penalty


def shuffled(labels):
    return labels[torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))]


def make_subject_data(num_subjects, width, signal):
    """Return data in which each subject has one class, an appearance of its own, and one to five images."""
    subjects = torch.arange(num_subjects).repeat_interleave(1 + torch.arange(num_subjects) % 5)
    labels = subjects % 3
    features = randn(num_subjects, width)[subjects] + 0.3 * randn(len(subjects), width, seed=1)
    features = (features + signal * randn(3, width, seed=2)[labels]).float()
    return make_probe_data(features, labels, features, subject_ids=subjects)


@pytest.mark.medium
def test_with_few_images_the_penalty_has_the_least_leave_one_out_error():
    labels = cyclic_labels(60)
    train = make_features(labels, 40, seed=0, signal=0.8)
    labels[:20] = 0
    weights = compute_sample_weight("balanced", labels.numpy())
    targets = np.eye(3)[labels]

    def error(penalty):
        scores = cross_val_predict(
            Ridge(60 * penalty), standardise(train, train), targets, cv=LeaveOneOut(), params={"sample_weight": weights}
        )
        return weights @ np.square(scores - targets).sum(1)

    expected = min(np.logspace(-1.5, 1.5, 7), key=error)
    assert fit_ridge(make_probe_data(train, labels, train), balanced=True).penalty == pytest.approx(expected)


@pytest.mark.parametrize("count", [300, 1500])
def test_random_labels_get_a_larger_penalty_than_true_ones(count):
    labels = cyclic_labels(count)
    train = make_features(labels, 200, seed=0, signal=0.8)
    for_true_labels = chosen_penalty(make_probe_data(train, labels, train))
    assert chosen_penalty(make_probe_data(train, shuffled(labels), train)) >= 10 * for_true_labels


@pytest.mark.medium
@pytest.mark.parametrize("count", [300, 1500])
def test_duplicates_do_not_lower_the_penalty(count):
    train = make_features(cyclic_labels(count), 200, seed=0, signal=0.8)
    labels = shuffled(cyclic_labels(count))
    doubled = make_probe_data(train.repeat(2, 1), labels.repeat(2), train, duplicate_ids=torch.arange(count).repeat(2))
    assert chosen_penalty(doubled) == chosen_penalty(make_probe_data(train, labels, train))


@pytest.mark.medium
@pytest.mark.parametrize("signal", [0.3, 1])
def test_with_subjects_the_penalty_has_the_least_leave_one_subject_out_error(signal):
    data = make_subject_data(20, 30, signal)
    features = data.train_features(data.all_items).double().numpy()
    targets = np.eye(3)[data.labels]

    def error(penalty):
        model = Ridge(alpha=penalty * len(features))
        scores = cross_val_predict(model, features, targets, groups=data.subject_ids.numpy(), cv=LeaveOneGroupOut())
        return np.square(scores - targets).sum()

    assert chosen_penalty(data) == min(PENALTIES.tolist(), key=error)


@pytest.mark.parametrize("max_exact_images", [0, 1024], ids=["lanczos", "exact"])
def test_recognising_subjects_is_not_rewarded(max_exact_images, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_EXACT_IMAGES", max_exact_images)
    data = make_subject_data(60, 100, signal=0)
    assert chosen_penalty(data) >= 10 * chosen_penalty(replace(data, subject_ids=None))


@pytest.mark.medium
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(
    ("num_train", "num_held_out", "width", "signal"),
    [(3, 3, 20, 1), (60, 3, 80, 0.3), (200, 90, 30, 1), (1300, 200, 150, 0.1)],
)
def test_the_penalty_for_held_out_images_matches_scikit_learn(num_train, num_held_out, width, signal, balanced):
    pattern = torch.tensor([0, 1, 2, 0, 0, 0, 0, 1])
    labels = pattern[torch.arange(num_train) % 8]
    held_out_labels = pattern[torch.arange(num_held_out) % 8]
    train = make_features(labels, width, seed=0, signal=signal)
    held_out = make_features(held_out_labels, width, seed=1, signal=signal)
    weights = compute_sample_weight("balanced" if balanced else None, held_out_labels.numpy())

    def error(penalty):
        scores = sklearn_ridge_scores(train, labels, held_out, 3, penalty, balanced)
        return weights @ np.square(scores - np.eye(3)[held_out_labels]).sum(1)

    penalty = select_penalty_on_test_images(make_probe_data(train, labels, held_out), held_out_labels, balanced)
    assert penalty == min(PENALTIES.tolist(), key=error)


def test_held_out_images_of_other_classes_do_not_choose_the_penalty():
    labels = cyclic_labels(120)
    train = make_features(labels, 20, seed=0, signal=2)
    held_out = make_features(labels, 20, seed=1, signal=2)
    held_out[labels == 0] *= 1000
    data = make_probe_data(train, labels, held_out)
    assert select_penalty_on_test_images(data, labels, balanced=True) > 10
    assert select_penalty_on_test_images(data, labels, balanced=True, classes=torch.tensor([1, 2])) < 10
