"""Changes from `--set` are accepted, or refused quickly and in one line."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.config.changes import parse_changes, parse_set_flags
from hpca_mode.config.keys import KEYS
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request

AWKWARD_VALUES = ["0", "-1", "x", "[]", "[1]", "{a: b}", "null", "1e999", "true", "[[1]]", "'", "!!int x"]


def test_nested_keys_become_dotted_ones():
    nested = {"readout": {"epochs": 5}, "layers": {2: {"rule": {"delta": 0.1, "name": "krotov"}}}}
    expected = {"readout.epochs": 5, "layers.2.rule": "krotov", "layers.2.rule.delta": 0.1}
    assert parse_changes(nested, "test").values == expected


@given(st.sampled_from(KEYS), st.sampled_from(AWKWARD_VALUES))
def test_any_value_is_accepted_or_refused_in_one_line(key, value):
    try:
        resolve_settings([parse_set_flags([f"{key}={value}"])], Registry(), quick=True)
    except HpcaError as error:
        assert "\n" not in str(error)
        assert "--set" in str(error)


@pytest.mark.medium
@pytest.mark.parametrize(("change", "scale"), [("readout.epochs=50", "paper"), ("readout.epochs=5", "custom")])
def test_the_scale_is_custom_only_if_a_value_really_changes(change, scale):
    assert make_plan(Request("softhebb", "paper", changes=[change])).scale == scale


@pytest.mark.parametrize(
    ("arguments", "wrong", "nearest"),
    [
        (["softheb"], "softheb", "softhebb"),
        (["softhebb", "--only", "softhebb-hcpa"], "softhebb-hcpa", "softhebb-hpca"),
        (["softhebb", "--set", "readout.epoch=3"], "readout.epoch", "readout.epochs"),
        (["softhebb", "--set", "activity=lineer"], "lineer", "linear"),
        (["softhebb", "--set", "network.pool=[max4,max4,avg3]"], "avg3", "avg"),
        (["softhebb", "--scale", "papr"], "papr", "paper"),
        (["softhebb", "--data", "cifar"], "cifar", "cifar10"),
    ],
)
def test_an_unknown_name_gets_one_line_with_the_nearest(arguments, wrong, nearest, hpca):
    outcome = hpca("run", *arguments)
    assert f"'{wrong}'; did you mean '{nearest}" in outcome.refusal()
    assert outcome.err.count("\n") == 1


@pytest.mark.medium
@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["run", "--sclae"], ["run", "softheb"], ["run", "softhebb", "--set", "readout.epoch=3"]],
    ids=" ".join,
)
def test_help_and_mistyped_names_import_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hpca_mode", *arguments]
    import_log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {line.split("|")[-1].strip() for line in import_log.splitlines()}
    assert "typer" in imported
    assert not {"torch", "pandas", "scipy"} & imported
