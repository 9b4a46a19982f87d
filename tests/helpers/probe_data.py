"""Made-up features for the tests of the readouts, and scikit-learn's ridge as a reference."""

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.utils import compute_sample_weight

from hpca_mode.evaluation.feature_stores import MemoryStore
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from tests.helpers.samples import CPU, randn


def cyclic_labels(count, num_classes=3):
    return torch.arange(count) % num_classes


def make_features(labels, width, seed, signal=0.3):
    """Return noise around a mean for each class. The means are the same for every seed."""
    means = randn(int(labels.max()) + 1, width, seed=100)
    return (randn(len(labels), width, seed=seed) + signal * means[labels]).float()


def make_store(features):
    store = MemoryStore(*features.shape, torch.float32, CPU)
    store.append(features)
    return store


def make_probe_data(train, labels, test, num_classes=3, duplicate_ids=None, subject_ids=None):
    """Return `ProbeData` for two tables of features. By default every training image is distinct."""
    return ProbeData(
        train_store=make_store(train),
        labels=labels,
        test_store=make_store(test),
        num_test_images=len(test),
        num_classes=num_classes,
        seed=0,
        duplicate_ids=torch.arange(len(labels)) if duplicate_ids is None else duplicate_ids,
        subject_ids=subject_ids,
    )


def accuracy_on_easy_task(fit, scale):
    """Return the share of test images that `fit(data)` gets right, for well-separated classes at this scale."""
    labels = cyclic_labels(90)
    train = scale * make_features(labels, 30, seed=0, signal=0.8)
    test = scale * make_features(labels, 30, seed=1, signal=0.8)
    data = make_probe_data(train, labels, test)
    return (data.predict_test_images(fit(data)) == labels).float().mean()


def standardise(features, train):
    """Standardise features by the training features' statistics, and return a float64 array."""
    return ((features - train.mean(0)) / train.std(0, correction=0)).double().numpy()


def sklearn_ridge_scores(train, labels, test, num_classes, penalty, balanced):
    """Return the test images' scores under scikit-learn's ridge regression, with the penalty on our scale."""
    weights = compute_sample_weight("balanced", labels.numpy()) if balanced else None
    model = Ridge(penalty * len(train))
    model.fit(standardise(train, train), np.eye(num_classes)[labels], weights)
    return model.predict(standardise(test, train))
