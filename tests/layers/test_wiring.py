"""Coupling between neighbouring positions, and the pruning of receptive fields."""

from math import prod

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode import hpca_update
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.wiring import couple_neighbours, prune
from tests.helpers.layers import build_layer, patch_matrix, random_images
from tests.helpers.samples import condition, randn, relative

SHAPE = (3, 7, 6)
LOCAL_LAYER = {"kind": "local", "channels": 4, "padding": "none", "norm": "none", "step": "plain", "rate": 0.5}


@pytest.mark.medium
@given(st.integers(1, 4), st.integers(1, 4), st.floats(0, 0.99))
def test_coupling_mixes_each_response_with_the_mean_around_it(rows, columns, coupling):
    response = randn(rows, columns, 3, 2)
    coupled = couple_neighbours(response.flatten(0, 1), (rows, columns), coupling).view(response.shape)
    for row, column in np.ndindex(rows, columns):
        neighbourhood = response[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        expected = (1 - coupling) * response[row, column] + coupling * neighbourhood.mean((0, 1))
        assert_close(coupled[row, column], expected)


def test_a_coupled_layer_learns_from_the_mixed_response():
    block = build_layer(LOCAL_LAYER | {"coupling": 0.6}, SHAPE)
    images = random_images(5, SHAPE)
    weight = block.weight.flatten(2).clone()
    patches = patch_matrix(block, images)
    block.learn([images], StepInfo(), return_outputs=False)

    activity = couple_neighbours(patches @ weight.mT, map_size=(5, 4), coupling=0.6)
    assert relative(block.weight.flatten(2) - weight, 0.5 * hpca_update(patches, activity, weight)) < 1e-5


def test_coupling_does_not_affect_the_output():
    views = [random_images(5, SHAPE)]
    (coupled,) = build_layer(LOCAL_LAYER | {"coupling": 0.6}, SHAPE).learn(views, StepInfo(), return_outputs=True)
    (uncoupled,) = build_layer(LOCAL_LAYER, SHAPE).learn(views, StepInfo(), return_outputs=True)
    assert torch.equal(coupled, uncoupled)


@given(st.sampled_from([(4, 3, 3, 2), (2, 3, 5, 5, 1)]), st.floats(0.01, 1))
def test_pruning_keeps_the_strongest_pixels_unchanged(shape, keep):
    original = randn(*shape)
    pruned = original.clone()
    prune(pruned, keep)

    is_kept = pruned.ne(0).any(-1).flatten(-2)
    strength = original.square().sum(-1).flatten(-2)
    weakest_kept = strength.where(is_kept, torch.inf).amin(-1)
    strongest_pruned = strength.where(~is_kept, 0).amax(-1)
    assert (is_kept.sum(-1) == max(1, round(keep * prod(shape[-3:-1])))).all()
    assert (weakest_kept > strongest_pruned).all()
    assert torch.equal(pruned[pruned != 0], original[pruned != 0])


def test_a_pruned_receptive_field_moves_to_the_pixels_that_carry_the_signal():
    block = build_layer(LOCAL_LAYER | {"kind": "dense", "channels": 1, "keep": 0.25, "rate": 0.05}, shape=(1, 4, 4))
    is_kept = block.weight.flatten() != 0
    assert is_kept.sum() == 4

    # The signal is in one pixel of the initial field, and in three pixels outside it.
    has_signal = torch.zeros(16, dtype=torch.bool)
    has_signal[is_kept.nonzero()[:1]] = True
    has_signal[(~is_kept).nonzero()[:3]] = True
    for seed in range(100):
        batch = randn(16, 1, seed=seed) * has_signal + 0.05 * randn(16, 16, seed=100 + seed)
        block.learn([batch.float().view(16, 1, 4, 4)], StepInfo(), return_outputs=False)
    assert torch.equal(block.weight.flatten() != 0, has_signal)


def test_an_untrained_control_ignores_coupling_but_not_pruning():
    assert condition("lc-sparse-coupled-none") == condition("lc-sparse-none")
    assert condition("lc-sparse-pruned-none") != condition("lc-sparse-none")
