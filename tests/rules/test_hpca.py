"""The Hebbian PCA update."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode import hpca_update
from hpca_mode.rules.activity import keep_top_fraction
from hpca_mode.rules.hpca import sparse_hpca_update
from tests.helpers.samples import randn

SIZES = st.integers(1, 12)


def random_arguments(count, units, inputs):
    return randn(count, inputs), randn(count, units, seed=1), randn(units, inputs, seed=2)


@pytest.mark.parametrize(("ordered", "expected"), [(False, [[0, -1], [0, -3]]), (True, [[0, 2], [0, -3]])])
def test_values_worked_out_by_hand(ordered, expected):
    patches = torch.tensor([[1.0, 2]])
    activity = torch.tensor([[1.0, 3]])
    assert hpca_update(patches, activity, torch.eye(2), ordered=ordered).tolist() == expected


@pytest.mark.medium
@given(SIZES, SIZES, SIZES, st.booleans())
def test_the_update_is_the_mean_of_the_updates_for_single_samples(count, units, inputs, ordered):
    patches, activity, weight = random_arguments(count, units, inputs)
    expected = torch.zeros_like(weight)
    for patch, z in zip(patches, activity, strict=True):
        for unit in range(units):
            reconstructing_units = range(unit + 1 if ordered else units)
            reconstruction = sum(z[other] * weight[other] for other in reconstructing_units)
            expected[unit] += z[unit] * (patch - reconstruction) / count
    assert_close(hpca_update(patches, activity, weight, ordered=ordered), expected)


@given(SIZES, SIZES, SIZES, st.booleans())
def test_no_argument_is_changed(count, units, inputs, ordered):
    arguments = random_arguments(count, units, inputs)
    hpca_update(*arguments, ordered=ordered)
    assert_close(arguments, random_arguments(count, units, inputs), rtol=0, atol=0)


@given(SIZES, SIZES, SIZES, st.floats(0.01, 1))
def test_the_sparse_form_gives_the_same_update(count, units, inputs, sparsity):
    patches, response, weight = random_arguments(count, units, inputs)
    activity = keep_top_fraction(response, sparsity)
    assert_close(sparse_hpca_update(patches, activity, weight), hpca_update(patches, activity, weight))


def learn_three_components(ordered):
    """Return the learned weights, and the top three eigenvectors of the data, both as rows."""
    rotation = torch.linalg.qr(randn(6, 6, seed=3)).Q
    patches = randn(400, 6) * torch.tensor([2, 1.6, 1.2, 0.6, 0.4, 0.2]) @ rotation
    weight = 0.1 * randn(3, 6, seed=1)
    for _ in range(1200):
        weight += 0.05 * hpca_update(patches, patches @ weight.T, weight, ordered=ordered)
    eigenvectors = torch.linalg.eigh(patches.T @ patches).eigenvectors
    return weight, eigenvectors[:, [5, 4, 3]].T


@pytest.mark.medium
def test_the_weights_converge_to_some_orthonormal_basis_of_the_principal_subspace():
    weight, components = learn_three_components(ordered=False)
    assert_close(weight.T @ weight, components.T @ components, atol=1e-6, rtol=0)
    assert (weight @ components.T).abs().diagonal().min() < 0.99


@pytest.mark.medium
def test_the_ordered_form_converges_to_the_principal_components_themselves():
    weight, components = learn_three_components(ordered=True)
    signs = (weight * components).sum(1, keepdim=True).sign()
    assert_close(weight * signs, components, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "shapes", [((4, 3), (5, 2), (2, 3)), ((4, 3), (4, 2), (3, 2)), ((3,), (2,), (2, 3)), ((0, 3), (0, 2), (2, 3))]
)
def test_wrong_shapes_raise_an_error(shapes):
    with pytest.raises(ValueError, match="N×D, N×O and O×D"):
        hpca_update(*map(torch.zeros, shapes))
