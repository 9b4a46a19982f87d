"""The benchmark of the verdict's error rates."""

import numpy as np
import pytest

from hpca_mode.bench import calibration
from hpca_mode.data.sources import load_dataset
from tests.helpers.samples import CPU


def simulate_predictions(generator, labels, skill):
    """Return eight seeds' predictions for two classes, which are right for skill / (skill + 1) of the images."""
    chance_of_being_right = generator.beta(skill, 1, len(labels))
    is_right = generator.random((8, len(labels))) < chance_of_being_right
    return np.where(is_right, labels, 1 - labels)


@pytest.mark.medium
def test_a_real_gain_is_found_with_many_images_only():
    generator = np.random.default_rng(0)
    labels = np.arange(4000) % 2
    rule = simulate_predictions(generator, labels, skill=4)
    control = simulate_predictions(generator, labels, skill=3)

    rows = calibration.estimate_error_rates({"balanced": calibration.PredictionPool(labels, rule, control)}, studies=20)

    assert [(row["images"], row["power"] > 0.8) for row in rows] == [
        (30, False),
        (30, False),
        (2000, True),
        (2000, True),
    ]
    assert rows[0]["real_gain"] == pytest.approx(80 - 75, abs=1.5)


@pytest.mark.slow
def test_false_findings_are_rare_with_really_trained_networks():
    network = calibration.NETWORK | {"network.channels": [8], "data.train_images": 300, "data.validation_share": 0.3}
    pools = calibration.train_pools(load_dataset("mnist-5k"), CPU, seeds=4, network=network)

    rows = calibration.estimate_error_rates(pools, studies=100)

    assert {row["classes"] for row in rows} == {"balanced", "9:1"}
    assert np.mean([row["false_with_equal_networks"] for row in rows]) <= 0.05
    assert np.mean([row["false_with_random_labels"] for row in rows]) <= 0.05
