"""Dropout from a given generator."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.evaluation.readouts.dropout import dropout, dropout_in_place


def make_generator():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("apply_dropout", [dropout, dropout_in_place])
@pytest.mark.parametrize("probability", [0.5, 0.1])
def test_dropout_is_unbiased_and_independent_between_columns(apply_dropout, probability):
    mask = apply_dropout(torch.ones(4001, 64), probability, make_generator())
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - probability)], rel=1e-4)
    assert (mask.mean(0) - 1).abs().max() < 0.07
    assert (mask.T.corrcoef() - torch.eye(64)).abs().max() < 0.08


@pytest.mark.medium
@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 0.9), st.sampled_from(["row-major", "column-major", "gaps"]))
def test_each_value_is_dropped_or_scaled_in_any_memory_layout(rows, columns, probability, layout):
    with_gaps = torch.arange(1.0, 2 * rows * columns + 1).view(rows, -1)[:, ::2]
    layouts = {
        "row-major": with_gaps.clone(),
        "column-major": with_gaps.T.clone(memory_format=torch.contiguous_format).T,
        "gaps": with_gaps,
    }
    scaled = with_gaps / (1 - probability)
    result = dropout_in_place(layouts[layout], probability, make_generator())
    torch.testing.assert_close(result, scaled * (result != 0), rtol=1e-4, atol=0)


def test_each_call_draws_a_new_mask():
    generator = make_generator()
    first = dropout_in_place(torch.ones(33, 31), 0.1, generator)
    second = dropout_in_place(torch.ones(33, 31), 0.1, generator)
    assert not torch.equal(first, second)


def test_the_mask_does_not_depend_on_the_block_size(monkeypatch):
    monkeypatch.setenv("HPCA_PLAIN", "1")
    in_one_block = dropout_in_place(torch.ones(33, 31), 0.1, make_generator())
    monkeypatch.setattr("hpca_mode.evaluation.readouts.dropout._CACHED_VALUES", 16)
    assert torch.equal(dropout_in_place(torch.ones(33, 31), 0.1, make_generator()), in_one_block)
