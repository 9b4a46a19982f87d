"""The networks of the bundled studies have the sizes and the properties that the paper and the docs state."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from hpca_mode import HpcaError
from hpca_mode.data.split import Split
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.layers.interface import StepInfo
from hpca_mode.support.precision import use_precision
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.layers import CIFAR_SHAPE, IMAGE_SHAPE, random_images
from tests.helpers.samples import CPU, condition, feature_count, features_of, layerwise, relative, split, tiny

#: The conditions that hold the project's records, with settings that make them small.
RECORD_CONDITIONS = {
    "hpca-fast": {"network__channels": "[8,6,8,6]", "patches__steps": 5, "hebbian__batch_size": 32},
    "hpca-online": {"network__channels": "[8,6,8,6]"},
    "lc-sparse": {"network__channels": 6, "patches__steps": 5, "hebbian__batch_size": 16},
}


def count_weights(settings):
    return sum(cost.weights for cost in settings.costs(CIFAR_SHAPE))


def train_small(name, train):
    encoder, _ = learn_encoder(condition(name, **RECORD_CONDITIONS[name]), train, 0, Runtime())
    return encoder.learner


@pytest.mark.medium
@pytest.mark.parametrize(
    ("name", "network_weights", "readout_weights"),
    [
        ("fc", 61_440_000, 43_542_538),
        ("lc", 1_500_000, 43_542_538),
        ("lc-parameter-matched", 1_500_000, 4_422_298),
        ("softhebb-hpca", 5_647_392, 245_770),
        ("modular-hpca", 5_647_392, 245_770),
    ],
)
def test_the_parameter_counts_are_the_papers(name, network_weights, readout_weights):
    settings = condition(name)
    network = layerwise(settings, CIFAR_SHAPE, 0)
    width = features_of(network)(random_images(1, CIFAR_SHAPE)).shape[1]
    head = ReadoutHead(settings.readout, width, 10, 0)
    assert sum(map(torch.numel, network.weight_matrices())) == network_weights
    assert sum(map(torch.numel, head.parameters())) == readout_weights
    assert count_weights(settings) == network_weights
    assert feature_count(settings, CIFAR_SHAPE) == width


@pytest.mark.parametrize("name", ["softhebb", "modular-bcm"])
@pytest.mark.parametrize(
    ("data", "shape", "expected"), [("mnist", (1, 28, 28), 13_824), ("stl10", (3, 96, 96), 221_184)]
)
def test_the_feature_counts_on_other_data_sets(name, data, shape, expected):
    assert feature_count(condition(name, data), shape) == expected


@pytest.mark.medium
@given(st.lists(st.sampled_from([1, 3, 5, 9]), min_size=3, max_size=3), st.sampled_from(["max4", "avg4", "avg2"]))
def test_the_image_size_that_an_error_suggests_is_the_smallest_that_works(kernels, pool):
    settings = condition("softhebb", network__channels="[2,2,2]", network__kernel=kernels, network__pool=pool)
    with pytest.raises(HpcaError, match="too small for layer 1") as error:
        settings.check_shape((1, 1, 1))
    side = int(re.search(r"--image-size (\d+)", str(error.value))[1])

    shape = (1, side, side)
    extract_features = features_of(layerwise(settings, shape, 0))
    assert extract_features(random_images(1, shape)).shape == (1, feature_count(settings, shape))
    with pytest.raises(RuntimeError):
        extract_features(random_images(1, (1, side - 1, side - 1)))
    with pytest.raises(HpcaError, match=f"--image-size {side}"):
        settings.check_shape((1, side, side - 1))


@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-hpca", "lc-per-sample"])
def test_bfloat16_rounds_the_products_but_keeps_float32_weights(name):
    exact = layerwise(tiny(name), IMAGE_SHAPE, 0, torch.float32)
    exact.train_step([0.1 * random_images(8)], StepInfo())
    rounded = layerwise(tiny(name), IMAGE_SHAPE, 0, torch.bfloat16)
    with use_precision("bfloat16", CPU):
        rounded.train_step([0.1 * random_images(8)], StepInfo())
        rounded_features = features_of(rounded)(random_images(4))
    assert rounded.layers[0].weight.dtype == torch.float32
    assert 1e-4 < relative(rounded_features, features_of(exact)(random_images(4))) < 0.05


@pytest.mark.medium
@pytest.mark.parametrize("name", RECORD_CONDITIONS)
def test_the_record_networks_learn_without_labels(name):
    train = split(24)
    relabelled = Split(train.images, np.roll(train.labels, 1))
    assert_close(train_small(name, relabelled).model_state(), train_small(name, train).model_state(), rtol=0, atol=0)


@pytest.mark.parametrize("name", RECORD_CONDITIONS)
def test_the_record_networks_have_a_linear_readout(name):
    assert condition(name).readout.hidden == 0


class SolverRecorder(TorchDispatchMode):
    """A mode that collects the names of the operators that decompose or invert a matrix."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if re.search(r"(?<!w)eig|inv|solve|cholesky|svd|qr\.", function.__name__):  # "weight" must not match.
            self.names.add(function.__name__)
        return function(*args, **kwargs or {})


@pytest.mark.medium
@pytest.mark.parametrize(("name", "uses_solver"), [("hpca-online", False), ("hpca-fast", True)])
def test_only_the_online_network_learns_without_a_decomposition_or_an_inverse(name, uses_solver):
    with SolverRecorder() as recorder:
        train_small(name, split(24))
    assert bool(recorder.names) == uses_solver


def test_the_online_network_takes_plain_steps_on_small_batches():
    online = condition("hpca-online")
    assert online.learner_name == "layerwise"
    assert online.hebbian.batch_size <= condition("softhebb").hebbian.batch_size
    assert {layer.step for layer in online.layers} == {"plain"}  # The other steps depend on other weights.


def test_the_controls_of_pair_pooling_keep_the_lower_layers_and_share_the_pooling():
    fast = condition("hpca-fast")
    softhebb_pairs = condition("softhebb-pairs")
    assert condition("hpca-fast-no-pairs").layers[:3] == fast.layers[:3]
    assert condition("softhebb-no-pairs").layers == condition("softhebb").layers
    assert softhebb_pairs.layers[:2] == condition("softhebb").layers[:2]
    assert softhebb_pairs.readout == fast.readout
    assert feature_count(softhebb_pairs, CIFAR_SHAPE) == feature_count(fast, CIFAR_SHAPE)


@pytest.mark.parametrize("name", ["lc-sparse", "lc-sparse-two-layers", "lc-sparse-coupled", "lc-sparse-pruned"])
def test_the_local_networks_share_no_weights_and_have_at_most_20000_units_per_layer(name):
    settings = condition(name)
    assert {layer.kind for layer in settings.layers} == {"local"}
    assert max(cost.responses for cost in settings.costs(CIFAR_SHAPE)) <= 20_000
