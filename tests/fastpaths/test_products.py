"""`matmul` and its variants agree with torch's matrix product."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode import fastpaths
from hpca_mode.fastpaths import counting
from hpca_mode.fastpaths.products import DifferentiableMatmul, FastProducts, matmul
from tests.helpers.fastpaths import SIZES, guarded_randn

pytestmark = pytest.mark.usefixtures("instruction_set")

MATRIX_LAYOUTS = {
    "row-major": lambda rows, columns: guarded_randn(rows, columns),
    "column-major": lambda rows, columns: guarded_randn(columns, rows).T,
    "strided": lambda rows, columns: guarded_randn(2 * rows, 2 * columns)[1::2, 1::2],
    "column-major slice": lambda rows, columns: guarded_randn(2 * columns, 2 * rows).T[rows:, columns:],
    "expanded": lambda rows, columns: guarded_randn(1, columns).expand(rows, columns),
}
LAYOUTS = st.sampled_from(list(MATRIX_LAYOUTS))


@pytest.mark.medium
@settings(max_examples=60)
@given(SIZES, SIZES, SIZES, LAYOUTS, LAYOUTS)
@example(300, 530, 1100, "row-major", "column-major")
@example(20, 9000, 17, "column-major", "row-major")
@example(1100, 1300, 10, "row-major", "column-major")
@example(16, 1100, 700, "row-major", "row-major")
def test_the_product_is_the_same_in_any_memory_layout(rows, inner, columns, left_layout, right_layout):
    left = MATRIX_LAYOUTS[left_layout](rows, inner)
    right = MATRIX_LAYOUTS[right_layout](inner, columns)
    product = matmul(left, right)
    assert_close(product, (left.double() @ right.double()).float(), rtol=1e-5, atol=2e-5 * inner**0.5)
    assert product.is_contiguous()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        pytest.param(guarded_randn(30, 40).double(), guarded_randn(40, 50).double(), id="float64"),
        pytest.param(guarded_randn(2, 30, 40), guarded_randn(40, 50), id="stack"),
        pytest.param(guarded_randn(30, 40).requires_grad_(), guarded_randn(40, 50), id="gradient"),
    ],
)
def test_what_the_c_routines_do_not_support_is_left_to_torch(left, right):
    fastpaths.used.clear()
    product = matmul(left, right)
    assert not fastpaths.used
    assert torch.equal(product, left @ right)
    assert product.requires_grad == left.requires_grad


@pytest.mark.parametrize("columns", [3, 30])
def test_the_gradients_are_those_of_torch(columns):
    left = guarded_randn(27, 25).requires_grad_()
    right = guarded_randn(columns, 25).T.requires_grad_()
    actual = torch.autograd.grad(DifferentiableMatmul.apply(left, right).sin().sum(), (left, right))
    expected = torch.autograd.grad((left @ right).sin().sum(), (left, right))
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("active_units", "skipped_units"), [([], 128), ([127], 96), (range(1, 128, 2), 64), (range(65), 0)]
)
def test_the_weight_gradient_skips_inactive_units_if_they_are_at_least_half(active_units, skipped_units):
    inputs = guarded_randn(27, 25)
    weight = guarded_randn(128, 25).requires_grad_()
    output_gradient = torch.zeros(27, 128)
    for unit in active_units:  # Each is active for just one item, and only slightly.
        output_gradient[unit % 27, unit] = -1e-20

    skipped_before = counting.skipped
    DifferentiableMatmul.apply(inputs, weight.T).backward(output_gradient)
    assert_close(weight.grad, output_gradient.T @ inputs, rtol=1e-5, atol=0)
    assert counting.skipped - skipped_before == skipped_units * inputs.numel()


def test_a_gradient_that_is_not_a_number_is_not_skipped():
    weight = guarded_randn(128, 25).requires_grad_()
    output_gradient = torch.zeros(27, 128)
    output_gradient[3, 7] = torch.nan
    DifferentiableMatmul.apply(guarded_randn(27, 25), weight.T).backward(output_gradient)
    assert weight.grad.isnan().all(dim=1).nonzero().tolist() == [[7]]


def test_a_users_products_take_the_fast_path_and_other_operations_are_unchanged():
    left, right = guarded_randn(40, 30), guarded_randn(30, 50)

    def compute():
        return [left @ right, torch.mm(left, right), left @ right[:, 0], left[None] @ right, (left @ right).relu()]

    fastpaths.used.clear()
    with FastProducts():
        results = compute()
    assert "product" in fastpaths.used
    assert_close(results, compute(), rtol=1e-4, atol=1e-4)
