"""The `plain` control, which a rule gets if its network whitens."""

from pathlib import Path

import pytest

import hpca_mode
from hpca_mode.runs.folder import RunFolder
from tests.helpers.evaluation_studies import faint_dataset

pytestmark = pytest.mark.medium


def run_and_read_conditions(study):
    study = study | {"settings": {"readout.epochs": 1, "network.channels": [4, 6]}}
    hpca_mode.run(study, data=faint_dataset(), out="out", backend="builtin", seeds=1)
    return RunFolder(Path("out")).read_spec().conditions


@pytest.mark.parametrize("whitening", [{"network.whiten": True}, {"preprocessing": "zca"}, {"rule": "hpca-sparse"}])
def test_a_rule_that_whitens_also_gets_an_untrained_control_without_whitening(whitening):
    conditions = run_and_read_conditions({"conditions": {"a": {"rule": "oja"} | whitening}})
    assert list(conditions) == ["a", "a-matched", "a-plain"]
    assert conditions["a-matched"].settings.whitens
    assert not conditions["a-plain"].settings.whitens
    assert not conditions["a-plain"].settings.plastic


def test_a_tuned_rule_gets_a_plain_control_only_if_tuning_chose_to_whiten():
    spaces = {"a": {"network.whiten": [False]}, "b": {"network.whiten": [True]}}
    study = {"conditions": {"a": {"rule": "oja"}, "b": {"rule": "oja"}}, "tune": {"trials": 1, "conditions": spaces}}
    assert [name for name in run_and_read_conditions(study) if name.endswith("-plain")] == ["b-plain"]
