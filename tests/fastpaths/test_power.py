"""`rectified_power` is max(0, x)^q."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.fastpaths.power import rectified_power


def test_values_worked_out_by_hand():
    assert rectified_power(torch.tensor([-1.0, 0, 4]), 0.7).tolist() == [0, 0, pytest.approx(2.6390, abs=1e-4)]


@given(st.floats(0.05, 8))
def test_the_fast_form_is_the_plain_one_and_keeps_its_zeros(power):
    values = torch.tensor([-5.0, -1e-30, 0, 1e-3, 0.5, 1, 70])
    assert_close(rectified_power(values, power), values.relu() ** power, rtol=1e-4, atol=0)
