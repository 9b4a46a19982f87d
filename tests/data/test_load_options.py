"""Parsing the flags that say how to read a path."""

import pytest

from hpca_mode.data.load_options import LoadOptions, parse_load_options
from hpca_mode.errors import HpcaError


def test_no_flags_give_the_default_options():
    assert parse_load_options() == LoadOptions()


def test_the_order_of_the_split_flags_does_not_matter():
    assert parse_load_options(splits=["b=test", "a/=train"]).splits == (("a", "train"), ("b", "test"))


def test_a_dump_has_the_keys_that_name_existing_run_folders():
    assert list(LoadOptions().model_dump()) == ["pixel_range", "channels", "splits", "label_column"]


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        ({"pixel_range": "255"}, "--pixel-range"),
        ({"pixel_range": "1:0"}, "--pixel-range"),
        ({"pixel_range": "0:inf"}, "--pixel-range"),
        ({"channels": "middle"}, "--channels"),
        ({"labels": "merge"}, "--labels"),
        ({"splits": ["test"]}, "--split"),
        ({"splits": ["a=testing"]}, "--split"),
    ],
)
def test_an_invalid_value_names_its_flag(arguments, flag):
    with pytest.raises(HpcaError, match=flag):
        parse_load_options(**arguments)
