"""The formatting of numbers."""

import pytest

from hpca_mode.report.number_formats import choose_format_spec, format_with_si_prefix


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0 B"), (999, "999 B"), (999_600, "1 MB"), (12_345_678_901, "12.3 GB")]
)
def test_a_large_number_gets_an_si_prefix(value, text):
    assert format_with_si_prefix(value, "B") == text


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0.00"), (0.012345, "0.0123"), (-12.345, "-12.3"), (99.96, "100"), (1e-7, "1.00e-07")]
)
def test_the_chosen_format_shows_three_significant_digits(value, text):
    assert format(value, choose_format_spec([value, value / 100])) == text
