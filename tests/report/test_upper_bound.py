"""The fraction of the gap between an untrained network and backpropagation that a rule closes."""

import pytest

from hpca_mode.report.upper_bound import fraction_of_gap_closed
from tests.helpers.made_up_trials import BACKPROP, make_section


def test_all_rules_are_measured_from_the_best_untrained_network():
    section = make_section({"rule": [67], "matched": [62]}, {"rule": [66], "matched": [50]})
    backprop = make_section({"rule": [72], "matched": [61]}, settings=BACKPROP)
    section.results |= {f"backprop-{name}": result for name, result in backprop.results.items()}
    assert [fraction_of_gap_closed(section, result) for result in section.rules] == pytest.approx([0.5, 0.4, 1])
