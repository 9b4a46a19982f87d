"""The fitted ridge classifier. Up to 1,024 images it comes from the exact solver, and beyond that from Lanczos."""

import pytest
import torch

from hpca_mode.evaluation.readouts.ridge.fitting import fit_ridge
from hpca_mode.evaluation.readouts.ridge.validation import PENALTIES
from tests.helpers.probe_data import (
    accuracy_on_easy_task,
    cyclic_labels,
    make_features,
    make_probe_data,
    sklearn_ridge_scores,
)
from tests.helpers.samples import randn


def predict(data, balanced):
    return data.predict_test_images(fit_ridge(data, balanced))


@pytest.mark.medium
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(("count", "width"), [(3, 5), (30, 4), (30, 80), (1100, 6), (1030, 1100), (1500, 300)])
def test_the_predictions_match_scikit_learn(count, width, balanced):
    train = make_features(cyclic_labels(count), width, seed=0, signal=0.8)
    test = make_features(cyclic_labels(200), width, seed=1, signal=0.8)
    labels = torch.where(torch.arange(count) % 10 < 5, cyclic_labels(count), 0)  # Class 0 becomes the largest.
    data = make_probe_data(train, labels, test)
    classifier = fit_ridge(data, balanced)
    expected = sklearn_ridge_scores(train, labels, test, 3, classifier.penalty, balanced).argmax(1)
    assert (data.predict_test_images(classifier).numpy() != expected).sum() <= 1


@pytest.mark.parametrize("count", [60, 1200])
@pytest.mark.parametrize("penalty", PENALTIES[[3, 9]].tolist())
def test_a_given_penalty_is_the_one_that_is_fitted(count, penalty):
    labels = cyclic_labels(count)
    train = make_features(labels, 40, seed=0)
    test = make_features(labels[:30], 40, seed=1)
    classifier = fit_ridge(make_probe_data(train, labels, test), balanced=False, penalty=penalty)
    expected = sklearn_ridge_scores(train, labels, test, 3, penalty, balanced=False)
    assert classifier.penalty == penalty
    assert classifier.scores(test).numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("scale", [1, 1e-4, 1e4])
def test_it_classifies_features_of_any_scale(scale):
    assert accuracy_on_easy_task(lambda data: fit_ridge(data, balanced=False), scale) > 0.95


def make_rare_class_data(count, scale=1):
    """Return two classes, of which class 1 is a quarter of one of three clusters."""
    clusters = cyclic_labels(count)
    labels = ((clusters == 0) & (torch.arange(count) < count / 4)).long()
    train = scale * make_features(clusters, 3, seed=0, signal=0.8)
    test = scale * make_features(cyclic_labels(300), 3, seed=1, signal=0.8)
    return make_probe_data(train, labels, test)


@pytest.mark.parametrize("count", [300, 1500])
def test_only_a_balanced_fit_predicts_a_rare_class(count):
    data = make_rare_class_data(count)
    in_rare_cluster = cyclic_labels(300) == 0
    assert predict(data, balanced=True)[in_rare_cluster].float().mean() > 0.5
    assert predict(data, balanced=False).sum() < 5


@pytest.mark.parametrize("count", [300, 1500])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_features_changes_no_prediction(count, scale):
    expected = predict(make_rare_class_data(count), balanced=True)
    assert predict(make_rare_class_data(count, scale), balanced=True).equal(expected)


@pytest.mark.parametrize("count", [30, 1100])
def test_constant_features_give_every_image_the_same_class(count):
    data = make_probe_data(torch.zeros(count, 20), cyclic_labels(count), torch.zeros(40, 20))
    assert len(predict(data, balanced=True).unique()) == 1


@pytest.mark.parametrize("count", [90, 1200])
def test_classes_that_are_left_out_change_no_score(count):
    labels = cyclic_labels(count)
    train = make_features(labels, 50, seed=0)
    test = make_features(labels[:60], 50, seed=1)
    alone = fit_ridge(make_probe_data(train, labels, test), balanced=True)

    # The classes 0, 2 and 5 have two outlying images each, which come before the others.
    kept_classes = torch.tensor([1, 3, 4])
    more_labels = torch.cat([torch.tensor([0, 0, 2, 2, 5, 5]), kept_classes[labels]])
    more_train = torch.cat([30 * randn(6, 50, seed=2).float(), train])
    data = make_probe_data(more_train, more_labels, test, num_classes=6)
    among_others = fit_ridge(data, balanced=True, classes=kept_classes.flip(0))

    scores = among_others.scores(test.clone())
    assert among_others.penalty == alone.penalty
    assert scores[:, kept_classes].equal(alone.scores(test.clone()))
    assert scores[:, [0, 2, 5]].isneginf().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 0.5}, "one of PENALTIES"),
        ({"classes": torch.tensor([3])}, "no labelled image"),
        ({"classes": torch.tensor([0, 4])}, "from 0 to 3"),
    ],
)
def test_an_impossible_option_raises_an_error(options, message):
    labels = cyclic_labels(9)
    features = make_features(labels, 4, seed=0)
    with pytest.raises(ValueError, match=message):
        fit_ridge(make_probe_data(features, labels, features, num_classes=4), balanced=True, **options)
