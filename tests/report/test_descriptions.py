"""The descriptions of the networks and of their training."""

import pytest

from hpca_mode.report.descriptions import describe_network, describe_training
from tests.helpers.made_up_trials import BACKPROP, load_section, with_label_limit, write_single_rule_folder
from tests.helpers.samples import layered


@pytest.fixture
def three_layers():
    layers = {"channels": 8, "kernel": 5, "pool": "max2"}, {"channels": 16}, {"kind": "dense", "channels": 1000}
    settings = layered(*layers, network__whiten=True, hebbian__epochs=2)
    return load_section(write_single_rule_folder(settings)).results["a"]


def test_the_architecture_is_described(three_layers):
    assert describe_network(three_layers) == (
        "2 convolutional layers of 8 and 16 channels (5×5 and 3×3 kernels), then 1 fully connected layer of 1,000 "
        "units, with batch normalisation, the triangle activation and pooling."
    )


def test_the_training_is_described(three_layers):
    assert describe_training(three_layers) == (
        "Trained with the rule hpca on whitened patches of the images for 2 epochs, using no labels."
    )


@pytest.mark.parametrize(("run_format", "labels"), [(4, "all labels"), (5, "2 labels per class")])
def test_supervised_training_used_all_labels_before_format_5(run_format, labels):
    folder = write_single_rule_folder(with_label_limit(BACKPROP, 2), run_format=run_format)
    assert describe_training(load_section(folder).results["a"]).endswith(f"using {labels}.")
