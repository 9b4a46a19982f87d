"""The signs that a layer has collapsed."""

import pytest

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.report.collapse import list_symptoms
from hpca_mode.report.notices import list_warnings
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Measurement
from tests.helpers.evaluation_studies import ONE_RULE, run_study
from tests.helpers.made_up_trials import load_section
from tests.helpers.runs import OUT


def measure(rank, dead=0, duplicates=0):
    values = {"effective_rank": rank, "dead_share": dead, "duplicate_share": duplicates}
    return Measurement(point=EvalSpec(evaluation="x"), values=values)


@pytest.mark.parametrize(
    ("rule", "control", "symptom"),
    [
        (measure(40, dead=0.6), measure(50, dead=0.1), "60% of its units never vary"),
        (measure(40, duplicates=0.7), measure(50), "70% of its kernels have a duplicate"),
        (
            measure(9, duplicates=None),
            measure(50, duplicates=None),
            "its effective rank is 9.0, against its control's 50.0",
        ),
        (measure(1.2), None, "its effective rank is 1.2"),
        (measure(1, dead=1), measure(1, dead=1), "100% of its units never vary"),
    ],
)
def test_a_symptom_is_described(rule, control, symptom):
    assert list_symptoms(rule, control) == [symptom]


@pytest.mark.parametrize(
    ("rule", "control"),
    [
        (measure(11, dead=0.4, duplicates=0.4), measure(50)),
        (measure(40, dead=0.6, duplicates=0.9), measure(50, dead=0.6, duplicates=0.9)),
        (measure(1.2), measure(1.3)),
    ],
    ids=["within the limits", "the control has the same units", "the control has the same rank"],
)
def test_a_layer_has_no_symptom(rule, control):
    assert list_symptoms(rule, control) == []


def copy_first_kernel(patches, activity, weight):
    return weight[:1] - weight


@pytest.mark.medium
def test_a_collapsed_layer_gets_a_warning(npz):
    collapsing = {"rule": copy_first_kernel, "hebbian.step": "plain", "hebbian.rate": 0.7}
    run_study(npz, {}, ONE_RULE | {"same": collapsing})
    section = load_section(RunFolder(OUT))
    first, second = [line for line in list_warnings(section) if "collapsed" in line]
    assert first.startswith("Layer 1 of same has collapsed")
    assert second.startswith("Layer 2 of same has collapsed")
    assert "100% of its kernels have a duplicate" in first
    assert "has collapsed" in (OUT / "report/index.html").read_text()
