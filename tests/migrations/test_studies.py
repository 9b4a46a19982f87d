"""Study files of every format keep the meaning of their names."""

import pytest

from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import load_study
from hpca_mode.plugins.registry import Registry
from tests.helpers.golden import STORED


def load_stored_study(format_number):
    return load_study(str(STORED / f"study-format-{format_number}.yaml"))


def resolve(format_number, name):
    return load_stored_study(format_number).resolve(name, ResolveContext(Registry())).settings


@pytest.mark.parametrize(("format_number", "kind"), [(1, None), (2, "matched")])
def test_an_empty_matched_entry_is_a_control_only_from_format_2(format_number, kind):
    assert load_stored_study(format_number).control_kind("mine-matched") == kind


@pytest.mark.parametrize("format_number", [1, 2])
def test_the_earlier_name_of_a_schedule_still_works(format_number):
    assert resolve(format_number, "mine").hebbian.schedule == "together"


@pytest.mark.parametrize("format_number", [1, 2])
def test_a_condition_keeps_its_settings_although_its_name_was_bundled_later(format_number):
    assert resolve(format_number, "hpca-wide").layers[0].channels == 7
