"""The learning rate schedules, against values worked out by hand."""

import pytest

from hpca_mode.learners.published.schedules import constant_then_linear, warmup_then_cosine

COSINE = {"warmup_share": 0.1, "initial": 1, "peak": 1.1, "final": 0.1}


def test_constant_then_linear():
    assert [constant_then_linear(step, 8) for step in (0, 4, 6, 8, 99)] == [1, 1, 0.5, 0, 0]


def test_warmup_then_cosine():
    factors = [warmup_then_cosine(step, 100, **COSINE) for step in (0, 5, 10, 55, 100, 999)]
    assert factors == pytest.approx([1, 1.05, 1.1, 0.6, 0.1, 0.1])


def test_a_schedule_without_a_length_is_constant():
    assert constant_then_linear(99, None) == 1
    assert warmup_then_cosine(99, None, **COSINE) == 1
