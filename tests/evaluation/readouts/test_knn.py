"""The k-nearest-neighbours readout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from hpca_mode.evaluation.readouts.knn import fit_knn
from tests.helpers.probe_data import accuracy_on_easy_task, cyclic_labels, make_features, make_probe_data, standardise


@pytest.mark.medium
@given(st.integers(1, 30), st.sampled_from([20, 1100]))
def test_the_predictions_match_scikit_learn(num_neighbours, count):
    labels = cyclic_labels(count)
    train = make_features(labels, 4, seed=0, signal=0.8)
    test = make_features(cyclic_labels(40), 4, seed=1, signal=0.8)
    reference = KNeighborsClassifier(
        min(num_neighbours, count), metric="cosine", weights=lambda distances: np.exp(-distances / 0.07)
    )
    expected = reference.fit(standardise(train, train), labels).predict(standardise(test, train))
    data = make_probe_data(train, labels, test)
    assert data.predict_test_images(fit_knn(data, num_neighbours)).tolist() == expected.tolist()


@pytest.mark.parametrize("scale", [1, 1e-4, 1e4])
def test_it_classifies_features_of_any_scale(scale):
    assert accuracy_on_easy_task(lambda data: fit_knn(data, num_neighbours=5), scale) > 0.95
