"""The record-setting conditions keep to their terms, and their new parts follow their equations."""

from math import prod

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from hpca_mode import hpca_update
from hpca_mode.data.dataset import Split
from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Step
from hpca_mode.layers.wiring import couple_neighbours, prune
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import condition, feature_count, layered, layerwise, randn, relative, split

CIFAR, SMALL = (3, 32, 32), (3, 7, 6)
LOCAL = {"kind": "local", "channels": 4, "padding": "none", "norm": "none", "step": "plain", "rate": 0.5}
NARROW = {
    "hpca-fast": {"network__channels": "[8,6,8,6,8]", "patches__steps": 5, "hebbian__batch_size": 32},
    "hpca-online": {"network__channels": "[8,6,8,6,6,8]"},
    "lc-sparse": {"network__channels": 6, "patches__steps": 5, "hebbian__batch_size": 16},
}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.__name__)
        return function(*args, **kwargs or {})


def learned(name, data):
    return learn_encoder(condition(name, **NARROW[name]), data, 0, Runtime())[0].learner


@pytest.mark.parametrize("name", NARROW)
def test_the_features_learn_without_the_labels(name):
    data = split(24)
    ours, relabelled = (learned(name, one) for one in (data, Split(data.images, np.roll(data.labels, 1))))
    assert_close(ours.model_state(), relabelled.model_state(), rtol=0, atol=0)
    assert condition(name).readout.hidden == 0


@pytest.mark.parametrize(("name", "solves"), [("hpca-online", False), ("hpca-fast", True)])
def test_the_online_network_learns_without_a_decomposition_or_an_inverse(name, solves):
    with Operations() as seen:
        learned(name, split(24))
    words = "eig", "inv", "solve", "cholesky", "svd", "qr."
    assert any(word in one for word in words for one in seen.names if "weight" not in one) == solves


def test_the_online_network_streams_small_batches_at_softhebbs_size():
    online, softhebb = condition("hpca-online"), condition("softhebb")
    assert online.learner_name == "layerwise" and online.hebbian.batch_size <= softhebb.hebbian.batch_size
    assert {layer.step for layer in online.layers} == {"plain"}  # The other steps look at other weights.
    assert feature_count(online, CIFAR) == feature_count(softhebb, CIFAR)
    weights = [sum(cost.weights for cost in one.costs(CIFAR)) for one in (online, softhebb)]
    assert weights[0] < weights[1]


@pytest.mark.parametrize("name", ["lc-sparse", "lc-sparse-two-layers", "lc-sparse-coupled", "lc-sparse-pruned"])
def test_the_local_networks_share_nothing_and_keep_to_20000_units_a_layer(name):
    settings = condition(name)
    assert {layer.kind for layer in settings.layers} == {"local"}
    assert max(cost.responses for cost in settings.costs(CIFAR)) <= 20_000


@given(st.integers(1, 4), st.integers(1, 4), st.floats(0, 0.99))
def test_coupling_mixes_a_response_with_those_of_the_places_around(rows, columns, share):
    grid = randn(rows, columns, 3, 2)
    found = couple_neighbours(grid.flatten(0, 1), (rows, columns), share).view(grid.shape)
    for row, column in np.ndindex(rows, columns):
        around = grid[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].mean((0, 1))
        assert_close(found[row, column], (1 - share) * grid[row, column] + share * around)


def test_a_coupled_layer_learns_from_the_mixed_response_and_passes_on_its_own():
    batch = randn(5, *SMALL, dtype=torch.float32)
    plain, joined = (layerwise(layered(LOCAL | {"coupling": share}), SMALL, 0).parts[0] for share in (0, 0.6))
    before, patches = joined.weight.flatten(2).clone(), joined.patches(joined.padded(batch)).matrix
    assert torch.equal(joined.learn([batch], Step(), pass_on=True)[0], plain.learn([batch], Step(), pass_on=True)[0])
    activity = couple_neighbours(patches @ before.mT, (5, 4), 0.6)
    assert relative(joined.weight.flatten(2) - before, 0.5 * hpca_update(patches, activity, before)) < 1e-5


@given(st.sampled_from([(4, 3, 3, 2), (2, 3, 5, 5, 1)]), st.floats(0.01, 1))
def test_pruning_leaves_the_strongest_pixels_as_they_were(shape, keep):
    before = randn(*shape)
    prune(after := before.clone(), keep)
    strengths, live = before.square().sum(-1).flatten(-2), after.ne(0).any(-1).flatten(-2)
    assert (live.sum(-1) == max(1, round(keep * prod(shape[-3:-1])))).all()
    assert torch.equal(after[after != 0], before[after != 0])
    assert (strengths.where(live, torch.inf).amin(-1) > strengths.where(~live, 0).amax(-1)).all()


def test_a_field_moves_to_the_pixels_that_carry_the_signal():
    block = layerwise(
        layered(LOCAL | {"kind": "dense", "channels": 1, "keep": 0.25, "rate": 0.05}), (1, 4, 4), 0
    ).parts[0]
    start, signal = block.weight.flatten() != 0, torch.zeros(16)
    signal[[int(start.nonzero()[0]), *(~start).nonzero()[:3, 0].tolist()]] = 1
    for step in range(100):
        batch = randn(16, 1, seed=step) * signal + 0.05 * randn(16, 16, seed=100 + step)
        block.learn([batch.float().view(16, 1, 4, 4)], Step(), pass_on=False)
    assert start.sum() == 4 and torch.equal(block.weight.flatten() != 0, signal == 1)


def test_a_control_has_the_pruned_fields_and_no_use_for_coupling():
    assert condition("lc-sparse-coupled-none") == condition("lc-sparse-none") != condition("lc-sparse-pruned-none")


@pytest.mark.parametrize(
    ("layer", "rule", "message"),
    [({"coupling": 0.5}, "hpca", "needs kind: local"), ({"keep": 0.5}, "backprop", "neither coupling nor keep")],
)
def test_wiring_that_could_not_act_is_refused(layer, rule, message):
    with pytest.raises(HpcaError, match=message):
        layered({"channels": 4} | layer, rule=rule)
