"""The ridge classifier with a given penalty, a choice of classes, held-out images, and many classes."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.utils import compute_sample_weight

from hpca_mode.evaluation.features import InMemory
from hpca_mode.evaluation.readouts import ridge
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.evaluation.readouts.ridge import PENALTIES, classifier, held_out_penalty
from hpca_mode.training.capacity import ridge_bytes
from hpca_mode.training.flop_counter import FlopCounter
from tests.helpers.samples import CPU, randn


def stored(rows):
    store = InMemory(*rows.shape, torch.float32, CPU)
    store.append(rows)
    return store


def features(labels, width, seed, signal=0.3):
    """Return noise around a mean for each class. The means are the same for every seed."""
    means = randn(int(labels.max()) + 1, width, seed=100)
    return (randn(len(labels), width, seed=seed) + signal * means[labels]).float()


def make_problem(train, labels, scored, classes):
    return ProbeData(stored(train), labels, stored(scored), len(scored), classes, 0, torch.arange(len(labels)))


def scikit_learns_scores(train, labels, scored, classes, penalty, balanced):
    mean = train.mean(0)
    spread = train.std(0, correction=0)
    weights = compute_sample_weight("balanced", labels.numpy()) if balanced else None
    model = Ridge(penalty * len(train))
    model.fit(((train - mean) / spread).double().numpy(), np.eye(classes)[labels], weights)
    return model.predict(((scored - mean) / spread).double().numpy())


@pytest.mark.parametrize("count", [60, 1200])
@pytest.mark.parametrize("penalty", PENALTIES[[3, 9]].tolist())
def test_a_given_penalty_is_the_one_that_is_fitted(count, penalty):
    labels = torch.arange(count) % 3
    train = features(labels, 40, seed=0)
    scored = features(labels[:30], 40, seed=1)
    fitted = classifier(make_problem(train, labels, scored, 3), balanced=False, penalty=penalty)
    wanted = scikit_learns_scores(train, labels, scored, 3, penalty, balanced=False)
    assert fitted.penalty == penalty
    assert fitted.scores(scored).numpy() == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("count", [90, 1200])
def test_classes_that_are_left_out_change_no_score(count):
    labels = torch.arange(count) % 3
    train = features(labels, 50, seed=0)
    scored = features(labels[:60], 50, seed=1)
    alone = classifier(make_problem(train, labels, scored, 3), balanced=True)

    # The classes 0, 2 and 5 have two outlying images each, which come before the others.
    numbers = torch.tensor([1, 3, 4])
    more_labels = torch.cat([torch.tensor([0, 0, 2, 2, 5, 5]), numbers[labels]])
    more_train = torch.cat([30 * randn(6, 50, seed=2).float(), train])
    among_others = classifier(make_problem(more_train, more_labels, scored, 6), True, classes=numbers.flip(0))

    scores = among_others.scores(scored.clone())
    assert among_others.penalty == alone.penalty
    assert scores[:, numbers].equal(alone.scores(scored.clone()))
    assert scores[:, [0, 2, 5]].isneginf().all()


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(
    ("count", "held", "width", "signal"), [(3, 3, 20, 1), (60, 3, 80, 0.3), (200, 90, 30, 1), (1300, 200, 150, 0.1)]
)
def test_the_held_out_penalty_has_the_least_error_by_scikit_learn(count, held, width, signal, balanced):
    pattern = torch.tensor([0, 1, 2, 0, 0, 0, 0, 1])
    labels = pattern[torch.arange(count) % 8]
    held_labels = pattern[torch.arange(held) % 8]
    train = features(labels, width, seed=0, signal=signal)
    scored = features(held_labels, width, seed=1, signal=signal)
    weights = compute_sample_weight("balanced" if balanced else None, held_labels.numpy())

    def error(penalty):
        scores = scikit_learns_scores(train, labels, scored, 3, penalty, balanced)
        return weights @ np.square(scores - np.eye(3)[held_labels]).sum(1)

    found = held_out_penalty(make_problem(train, labels, scored, 3), held_labels, balanced)
    assert found == min(PENALTIES.tolist(), key=error)


def test_held_out_images_of_other_classes_do_not_choose_the_penalty():
    labels = torch.arange(120) % 3
    train = features(labels, 20, seed=0, signal=2)
    scored = features(labels, 20, seed=1, signal=2)
    scored[labels == 0] *= 1000
    problem = make_problem(train, labels, scored, 3)
    assert held_out_penalty(problem, labels, balanced=True) > 10
    assert held_out_penalty(problem, labels, balanced=True, classes=torch.tensor([1, 2])) < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 0.5}, "one of PENALTIES"),
        ({"classes": torch.tensor([3])}, "no labelled image"),
        ({"classes": torch.tensor([0, 4])}, "from 0 to 3"),
    ],
)
def test_an_impossible_option_raises_an_error(options, message):
    labels = torch.arange(9) % 3
    rows = features(labels, 4, seed=0)
    with pytest.raises(ValueError, match=message):
        classifier(make_problem(rows, labels, rows, 4), balanced=True, **options)


@pytest.mark.parametrize(
    ("width", "direct_per_class"), [(60, 16), (500, 16), (500, 0)], ids=["covariance", "Gram matrix", "iteration"]
)
def test_many_classes_get_scikit_learns_penalty_and_scores(width, direct_per_class, monkeypatch):
    monkeypatch.setattr(ridge, "EXACT", 0)
    monkeypatch.setattr(ridge, "_ROWS", 128)
    monkeypatch.setattr(ridge, "_DIRECT_PER_CLASS", direct_per_class)
    classes = 150
    labels = torch.cat([torch.arange(300) % classes, torch.arange(100) % 7])
    held_labels = torch.arange(200) % classes
    train = features(labels, width, seed=0, signal=1)
    scored = features(held_labels, width, seed=1, signal=1)
    weights = compute_sample_weight("balanced", held_labels.numpy())
    wanted = {one: scikit_learns_scores(train, labels, scored, classes, one, True) for one in PENALTIES.tolist()}

    def error(penalty):
        return weights @ np.square(wanted[penalty] - np.eye(classes)[held_labels]).sum(1)

    problem = make_problem(train, labels, scored, classes)
    penalty = held_out_penalty(problem, held_labels, balanced=True)
    assert penalty == min(wanted, key=error)
    assert np.abs(classifier(problem, True, penalty).scores(scored).numpy() - wanted[penalty]).max() < 2e-3


def cost_of(classes, width):
    """Count the operations and the memory of a fit to four images of each class."""
    labels = torch.arange(4 * classes) % classes
    train = features(labels, width, seed=0)
    problem = make_problem(train, labels, train[:10], classes)
    with FlopCounter() as tally:
        classifier(problem, balanced=True)
    return tally


def test_twice_the_classes_and_images_take_at_most_twice_the_operations():
    assert cost_of(2000, width=100).operations <= 2 * cost_of(1000, width=100).operations


@pytest.mark.parametrize(("classes", "width"), [(2000, 100), (300, 1500)])
def test_many_classes_stay_within_the_memory_bound(classes, width):
    assert cost_of(classes, width).peak_bytes < ridge_bytes(4 * classes, 10, width, classes)
