"""A learner's options, when the class is used directly in Python."""

import pytest

from hpca_mode import HpcaError, Learner


class WithRate(Learner):
    rate: float = 0.1


def test_an_option_keeps_its_default():
    assert WithRate().rate == 0.1


def test_a_value_is_converted_to_the_options_type():
    assert WithRate(rate="0.5").rate == 0.5


def test_an_attribute_of_the_base_class_is_no_option():
    with pytest.raises(HpcaError, match="unknown option 'views'"):
        WithRate(views=2)
