"""The bundled studies and recipes keep their meaning when they are copied, or given another depth."""

import shutil
from pathlib import Path

import pytest

from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.study import ResolveContext
from hpca_mode.config.study_file import bundled_studies, load_study
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import Registry
from tests.helpers.samples import condition

SPARSE_RECIPE = parse_changes({"rule": "hpca-sparse"}, "a condition")


def test_the_sparse_recipe_serves_five_layers():
    network = {"channels": [4] * 5, "kernel": 3, "power": 1, "pool": "avg2"}
    deeper = parse_changes({"network": network, "hebbian.temperature": 1}, "--set")
    assert len(resolve_settings([SPARSE_RECIPE, deeper], Registry()).settings.layers) == 5


def test_the_sparse_recipe_serves_the_four_layers_of_stl10():
    assert len(resolve_settings([SPARSE_RECIPE], Registry(), protocol="stl10").settings.layers) == 4


@pytest.mark.parametrize("depth", range(1, 7))
def test_the_wide_network_is_read_at_its_last_layer_at_any_depth(depth):
    settings = condition("hpca-wide", network__channels=[4] * depth, network__kernel=3, hebbian__temperature=1)
    assert [layer.tap for layer in settings.layers] == [0] * (depth - 1) + [3]


@pytest.mark.medium
@pytest.mark.parametrize("study_name", bundled_studies())
def test_a_copy_of_a_bundled_study_means_the_same(study_name):
    original = load_study(study_name)
    copy = load_study(shutil.copy(bundled_studies()[study_name], "copy.yaml"))
    context = ResolveContext(Registry())
    for name in original.names():
        # These two baselines learn nothing, so their names with a control's suffix stand for no run.
        if name.startswith(("pixels-", "resnet-")):
            continue
        assert copy.resolve(name, context).settings == original.resolve(name, context).settings


def test_an_extending_study_can_leave_out_evaluations():
    Path("mine.yaml").write_text("extends: pretraining\nevaluate: {brain: false, tuned-500: false}")
    assert list(load_study("mine.yaml").evaluate) == ["tuned-10", "tuned-100", "frozen"]
    assert "brain" in load_study("pretraining").evaluate


def test_leaving_out_an_unknown_evaluation_is_an_error():
    Path("mine.yaml").write_text("extends: pretraining\nevaluate: {brian: false}")
    with pytest.raises(HpcaError, match=r"brian.*brain"):
        load_study("mine.yaml")


def test_an_evaluation_is_a_mapping_or_false():
    Path("mine.yaml").write_text("extends: pretraining\nevaluate: {brain: true}")
    with pytest.raises(HpcaError, match="as a mapping, or `false`"):
        load_study("mine.yaml")
