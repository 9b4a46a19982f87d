import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode import hpca_update
from hpca_mode.layers.patches import PatchRows
from hpca_mode.rules.activity import keep_top_fraction, keep_winner, signed_softmax
from hpca_mode.rules.base import View
from hpca_mode.rules.bcm import bcm_update
from hpca_mode.rules.hpca import sparse_hpca_update
from hpca_mode.rules.softhebb import SoftHebb
from hpca_mode.rules.step import take_step
from tests.helpers.samples import randn

sizes = st.integers(1, 12)


def test_hpca_on_values_worked_out_by_hand():
    patches, activity, weight = torch.tensor([[1.0, 2]]), torch.tensor([[1.0, 3]]), torch.eye(2)
    assert hpca_update(patches, activity, weight).tolist() == [[0, -1], [0, -3]]
    assert hpca_update(patches, activity, weight, ordered=True).tolist() == [[0, 2], [0, -3]]


@given(sizes, sizes, sizes, st.booleans())
def test_hpca_is_its_per_sample_sum_and_changes_no_argument(n, o, d, ordered):
    arguments = randn(n, d), randn(n, o, seed=1), randn(o, d, seed=2)
    patches, activity, weight = copies = [argument.clone() for argument in arguments]
    literal = torch.zeros_like(weight)
    for p, z in zip(patches, activity, strict=True):
        for j in range(o):
            literal[j] += z[j] * (p - sum(z[k] * weight[k] for k in range(j + 1 if ordered else o))) / n
    assert_close(hpca_update(*arguments, ordered=ordered), literal)
    assert all(map(torch.equal, arguments, copies))


@given(sizes, sizes, sizes, st.floats(0.01, 1))
def test_sparse_hpca_is_the_same_rule(n, o, d, fraction):
    arguments = randn(n, d), keep_top_fraction(randn(n, o, seed=1), fraction), randn(o, d, seed=2)
    assert_close(sparse_hpca_update(*arguments), hpca_update(*arguments))


@pytest.mark.parametrize("ordered", [False, True])
def test_hpca_converges_to_the_principal_subspace(ordered):
    rotation = torch.linalg.qr(randn(6, 6, seed=3)).Q
    patches, weight = randn(400, 6) * torch.tensor([2, 1.6, 1.2, 0.6, 0.4, 0.2]) @ rotation, 0.1 * randn(3, 6, seed=1)
    for _ in range(1200):
        weight += 0.05 * hpca_update(patches, patches @ weight.T, weight, ordered=ordered)
    top = torch.linalg.eigh(patches.T @ patches).eigenvectors[:, [5, 4, 3]]
    assert_close(weight.T @ weight, top @ top.T, atol=1e-6, rtol=0)
    assert ((weight @ top).abs() - torch.eye(3)).abs().max().lt(1e-6) == ordered


@pytest.mark.parametrize(
    "shapes", [((4, 3), (5, 2), (2, 3)), ((4, 3), (4, 2), (3, 2)), ((3,), (2,), (2, 3)), ((0, 3), (0, 2), (2, 3))]
)
def test_hpca_names_wrong_shapes(shapes):
    with pytest.raises(ValueError, match="N×D, N×O and O×D"):
        hpca_update(*map(torch.zeros, shapes))


@given(sizes, sizes, sizes)
def test_softhebb_is_its_per_sample_sum(n, o, d):
    patches, weight = randn(n, d), randn(o, d, seed=1)
    response = patches @ weight.T
    literal = torch.zeros_like(weight)
    for p, u in zip(patches, response, strict=True):
        for j, share in enumerate((0.65 * u).softmax(0)):
            literal[j] += (share if j == u.argmax() else -share) * (p - u[j] * weight[j])
    view = View(PatchRows(patches), lambda: response, None, None, None, step=0, rate=1, images=n)
    assert_close(SoftHebb(temperature=0.65).update([view], weight, {})[0], literal)


@given(sizes, sizes, sizes)
def test_bcm_is_its_dense_form(n, o, d):
    patches, response, threshold = randn(n, d), randn(n, o, seed=1), randn(o, seed=2).abs()
    activity = keep_winner(response)
    moved = 0.7 * threshold + 0.3 * activity.square().mean(0)
    assert_close(bcm_update(patches, response, threshold, 0.3), ((activity * (activity - moved)).T @ patches, moved))


def test_ties_go_to_the_lowest_channel():
    response = torch.tensor([[1.0, 2, 2]])
    assert keep_winner(response).tolist() == [[0, 2, 0]]
    assert signed_softmax(response, 1).sign().tolist() == [[-1, 1, -1]]


def test_softmax_tails_are_never_denormal():
    tails = signed_softmax(torch.arange(0.0, -200, -1)[None], 1).abs()
    assert tails.min() > 1e10 * torch.finfo(torch.float32).tiny


def test_sparse_activity_keeps_at_least_one_and_rectifies():
    assert keep_top_fraction(torch.tensor([[1.0, 3, 2], [-2, -1, -3]]), 0.02).tolist() == [[0, 3, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("step", "moved"),
    [
        ("plain", [3.5, 2, 1, 1]),
        ("scaled", [3.125, 3.5, 0.25, 1]),
        ("adaptive", [3.25, 3, 0.25e-5, 1]),
        ("unit", [0.663969, 0.747760, 0.447214, 0.894427]),
    ],
)
def test_steps_on_values_worked_out_by_hand(step, moved):
    weight = torch.tensor([[3.0, 4], [0, 1]])
    take_step(step, 0.5, torch.tensor([[1.0, -4], [2, 0]]), weight)
    assert weight.flatten().tolist() == pytest.approx(moved, rel=1e-4)
