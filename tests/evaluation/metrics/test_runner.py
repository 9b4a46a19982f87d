"""Measures that a user writes, and measures that cannot run."""

import inspect
import math
from pathlib import Path

import pytest

import hpca_mode
from hpca_mode.plugins.measures import MEASURE_ARGUMENTS
from tests.helpers.evaluation_studies import RULE_AND_BOUND, TINY_RUN_OPTIONS, run_study, select_value
from tests.helpers.samples import written

MEASURES_FILE = """
def describe(table, labels, *, images, scale=2):
    table.zero_()  # The next measure must not see this.
    return {"classes": len(labels.unique()), "brightest": scale * images.max(), "unknown": float("inf")}


def width(features):
    return features.shape[1] * float(features.any())


def distance(features, other):
    return (features - other).abs().max()
"""
STUDY_FILE = """
conditions:
  a: {rule: hpca}
evaluate:
  x: {measure: "mine.py:describe", layer: 1, images: 6}
  y: {measure: "mine.py:width", layer: 1, images: 6, grid: 2}
  z: {measure: "mine.py:distance", to: a}
"""


def run_study_file(npz, measures_source, **options):
    written("study/mine.py", measures_source)
    return hpca_mode.run(written("study/study.yaml", STUDY_FILE), data=npz, **TINY_RUN_OPTIONS, **options)


@pytest.mark.medium
def test_measures_from_a_users_file(npz):
    values = run_study_file(npz, MEASURES_FILE).set_index(["condition", "measure"]).value
    assert values["a", "classes"] == 3
    assert values["a", "brightest"] == 2
    assert math.isnan(values["a", "unknown"])
    assert values["a", "width"] == 6 * 2 * 2
    assert values["a", "distance"] == 0
    assert values["a-matched", "distance"] > 0


@pytest.mark.medium
def test_a_folder_rejects_a_measure_that_was_edited_after_it_ran(npz):
    run_study_file(npz, MEASURES_FILE, only="a")
    with pytest.raises(hpca_mode.HpcaError, match=r"evaluation x .*edited"):
        run_study_file(npz, MEASURES_FILE.replace("scale=2", "scale=3"), only="a")


@pytest.mark.medium
def test_a_measure_can_ask_for_every_documented_argument(npz):
    def every(features, labels, images, kernels, responses, shape, other, seed):
        assert images.shape == (30, *shape)
        assert responses(images).shape == (30, 6, 6, 6)
        assert features.equal(other)
        return len(labels) + len(kernels[0]) + seed

    # `rdms` needs stimuli in place of the scored images, so test_rsa.py has it.
    assert {*inspect.signature(every).parameters, "rdms"} == set(MEASURE_ARGUMENTS)
    table = run_study(npz, {"x": {"measure": every, "to": "a", "layer": 1}}, only="a")
    assert select_value(table, "measure == 'every'") == 30 + 6 + 0


@pytest.mark.medium
@pytest.mark.parametrize(
    ("faulty_measure", "message"),
    [
        (lambda features: 1 / 0, "raised ZeroDivisionError"),
        (lambda features: {"=x": 1}, "returned the name '=x'"),
        (lambda features: {"accuracy": 1}, "returned the name 'accuracy'"),
        (lambda features: features, "must be a number"),
        (lambda features: None, "must be a number"),
    ],
)
def test_a_faulty_measure_loses_no_other_result_and_can_be_repaired(faulty_measure, message, npz, capsys):
    table = run_study(npz, {"x": {"measure": faulty_measure}, "y": {"measure": "orientation"}}, only="a")
    assert message in capsys.readouterr().err
    assert table.measure.tolist() == ["accuracy", "circular_variance"]
    repaired = run_study(npz, {"x": {"measure": lambda features: {"one": 1}}}, only="a")
    assert select_value(repaired, "measure == 'one'") == 1


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ({"measure": "rank"}, "unknown measure 'rank'"),
        ({"measure": "similarity"}, "needs `to`"),
        ({"measure": "similarity", "to": "bond"}, "did you mean 'bound'"),
        ({"measure": "similarity", "to": "bound"}, "add --only bound"),
        ({"measure": "orientation", "to": "a"}, "`to` has no effect"),
        ({"measure": "orientation", "layer": 3}, "layer 3, .*a has .*2"),
        ({"measure": "representation", "corruption": {"noise": 0.1}}, "corruption .* accuracy"),
        ({"measure": "absent.py:f"}, "does not exist"),
        ({"measure": lambda features, lables: 0}, "did you mean 'labels'"),
        ({"measure": lambda features, other: 0}, "`other`.*`to`"),
        ({"corruption": {"fog": [1]}}, "unknown key 'fog'"),
        ({"attack": {"pgd": 8}}, "less than or equal to 1"),
        ({"readout": "knn", "attack": {"pgd": 0.1}}, "needs a gradient"),
    ],
)
def test_an_impossible_measure_raises_an_error_before_anything_runs(evaluation, message, npz):
    with pytest.raises(hpca_mode.HpcaError, match=message):
        run_study(npz, {"x": evaluation}, RULE_AND_BOUND, only="a")
    assert not Path("out").exists()
