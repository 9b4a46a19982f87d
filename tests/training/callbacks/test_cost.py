"""The counts of operations and memory in a trial's record."""

import pandas as pd
import pytest
import torch
from torch import nn

import hpca_mode
from tests.helpers.samples import TINY
from tests.helpers.trials import read_record, run_conditions

pytestmark = pytest.mark.medium

PIXELS = 3 * 12 * 12
UNITS = 50
SCRATCH_VALUES = 2**20
DENSE_PARAMETERS = (PIXELS + 1) * UNITS
DENSE_OPERATIONS = 2 * PIXELS * UNITS


class Dense(hpca_mode.Learner):
    """One linear layer. A step allocates two large tensors, one after the other, and computes a gradient."""

    def build(self, shape, classes):
        self.layer = nn.Linear(PIXELS, UNITS)

    def features(self, images):
        return [self.layer(images.flatten(1))]

    def learn(self, views, labels):
        scratch = torch.zeros(SCRATCH_VALUES)
        del scratch
        scratch = torch.zeros(SCRATCH_VALUES)[:5].add_(1)  # Neither the view nor the in-place sum allocates.
        self.features(views[0])[0].square().mean().backward()
        return scratch.sum()


DENSE = {"learner": Dense, "hebbian.epochs": 3, "hebbian.batch_size": 25, "readout.epochs": 1}


def test_the_cost_of_a_learner_is_that_of_its_products_and_tensors(npz):
    run_conditions({"a": DENSE}, npz, only="a")
    counts = read_record("a").counts
    assert counts["feature_parameters"] == DENSE_PARAMETERS
    assert counts["image_operations"] == DENSE_OPERATIONS
    assert counts["images_seen"] == 3 * 60
    assert counts["learning_operations"] == 3 * 60 * 2 * DENSE_OPERATIONS  # Forward, and the weights' gradient.
    # The weights, their gradient, and one of the two scratch tensors, in float32.
    assert counts["peak_bytes"] == pytest.approx(4 * (2 * DENSE_PARAMETERS + SCRATCH_VALUES), rel=0.03)


def test_the_report_charges_a_matched_control_nothing_for_learning(npz):
    run_conditions({"a": DENSE}, npz, only=["a", "a-matched"])
    control = pd.read_csv("out/report/cost.csv", index_col="condition").loc["a-matched"]
    assert control["image_operations"] == DENSE_OPERATIONS
    assert control["learning_operations"] == 0


def test_the_cost_of_a_rule_includes_the_frozen_layers_below_it(npz):
    def hebb(patches, activity, weight):
        return activity.T @ patches

    condition = {"rule": hebb, "layers": [{"kind": "conv", "channels": 4}] * 2, "readout.epochs": 1}
    run_conditions({"a": condition}, npz, only="a")

    # Two operations for each of 12×12 positions, 4 units, 3×3 offsets and each input channel.
    first_layer = 2 * 144 * 4 * 9 * 3
    second_layer = 2 * 144 * 4 * 9 * 4
    first_stage = 2 * first_layer  # The response and the update.
    second_stage = first_layer + 2 * second_layer
    counts = read_record("a").counts
    assert counts["image_operations"] == first_layer + second_layer
    assert counts["learning_operations"] == 60 * (first_stage + second_stage)


WINOGRAD_SETTINGS = TINY["conv"] | {"network.channels": "[16,8]"}
#: Each case takes a fast path that multiplies a different number of times from the plain path.
FAST_PATH_CASES = [
    ("softhebb", "softhebb", WINOGRAD_SETTINGS, "winograd"),
    # Its lateral filter is fused into the C routine.
    ("modular", "modular-bcm", TINY["conv"], "convolution"),
    # Its positions have different numbers of units.
    ("local", "lc", TINY["local"] | {"local.units": 100}, "population"),
    ("beyond", "hpca-sparse", TINY["patches"] | {"network.channels": "[48]"}, "sparse-products"),
    # With this few units, the plain path goes through ZᵀZ.
    ("beyond", "hpca-sparse", TINY["patches"] | {"network.channels": "[32]"}, "sparse-products"),
]


def run_bundled(study, name, settings, data, out):
    hpca_mode.run(study, data=data, only=name, set=settings, seeds=1, out=out, backend="builtin", allow_flips=True)
    return read_record(name, out)


@pytest.mark.parametrize(("study", "name", "settings", "fast_path"), FAST_PATH_CASES)
def test_the_operations_are_the_same_without_the_fast_paths(study, name, settings, fast_path, npz, monkeypatch):
    monkeypatch.setenv("HPCA_PLAIN", "0")
    fast = run_bundled(study, name, settings, npz, out="fast")
    monkeypatch.setenv("HPCA_PLAIN", "1")
    plain = run_bundled(study, name, settings, npz, out="plain")

    assert fast_path in fast.fast_paths
    assert fast.counts["image_operations"] == plain.counts["image_operations"]
    assert fast.counts["learning_operations"] == plain.counts["learning_operations"]


def test_the_counts_are_the_same_on_more_threads(npz):
    on_one_thread = run_bundled("softhebb", "softhebb", WINOGRAD_SETTINGS, npz, out="one")
    torch.set_num_threads(3)
    try:
        on_three_threads = run_bundled("softhebb", "softhebb", WINOGRAD_SETTINGS, npz, out="three")
    finally:
        torch.set_num_threads(1)
    assert on_three_threads.counts == on_one_thread.counts
