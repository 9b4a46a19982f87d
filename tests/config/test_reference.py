"""The settings reference lists every key, each with a sentence."""

import pytest

from hpca_mode.config.keys import KEYS
from hpca_mode.config.reference import describe_keys

SECTIONS = describe_keys()


def find_row(section, key):
    (row,) = [row for row in SECTIONS[section] if row.key == key]
    return row


def test_every_key_of_a_condition_is_listed():
    rows = [row for section in SECTIONS.values() for row in section]
    listed = {row.key for row in rows} | {row.shorthand for row in rows}
    assert set(KEYS) <= listed


@pytest.mark.parametrize("section", SECTIONS)
def test_every_description_is_one_sentence(section):
    for row in SECTIONS[section]:
        assert row.description[:1].isupper(), row.key
        assert row.description.endswith("."), row.key
        assert ". " not in row.description, row.key


def test_a_row_has_its_default_and_choices():
    row = find_row("A condition", "data.split")
    assert row.default == "test"
    assert row.choices == ("test", "validation")


def test_a_field_has_the_shorthand_of_its_own_kind_of_layer():
    assert find_row("A conv, local or dense layer", "channels").shorthand == "network.channels"
    assert find_row("A population layer", "channels").shorthand == "local.units"
