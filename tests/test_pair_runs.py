"""Whole runs of a network that ends in pair pooling: its stores, readouts, measures and saved model."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hpca_mode
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.feature_stores import ExpandingStore
from hpca_mode.training.resources import estimate_resources
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.evaluation_studies import MANY_MEASURES, faint_dataset, read_record, run_study
from tests.helpers.samples import dataset, layered, stripes

pytestmark = pytest.mark.medium

LAYERS = [{"channels": 5, "pool": "max2"}, {"channels": 24, "activation": "none", "pool": "pairs", "pair_windows": 3}]
CONDITION = {"rule": "hpca", "layers": LAYERS, "network": {"mirror": True, "standardise": True}}
OPTIONS = {"set": {"readout.epochs": 2}, "allow_flips": True}
#: A map of 4×4 positions has room for four different windows of 3×3. Each has every pair of 24 channels once.
NUM_FEATURES = 4 * 24 * 25 // 2


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_features_that_do_not_fit_are_kept_as_maps_and_read_back_the_same(precision):
    data = dataset()
    settings = layered(*LAYERS, network__mirror=True, network__standardise=True, network__taps=[2, 3])
    runtime = Runtime(precision=precision, feature_bytes=0)
    encoder, _ = learn_encoder(settings, data.train, 0, runtime)
    items = torch.tensor([7, 0, 21])
    with Evaluator(encoder, data, 0, runtime) as evaluator:
        store = evaluator.features.test.store(None)
        assert isinstance(store, ExpandingStore)
        assert_close(store.read(items), encoder.embed(data.test.images)[items], rtol=0, atol=0)


def test_the_estimate_of_the_disk_counts_the_maps_and_not_the_features():
    estimate = estimate_resources(layered(*LAYERS, network__mirror=True), dataset(), Runtime())
    map_bytes = 4 * 2 * 6 * 6 * 24
    assert estimate.store_bytes == [60 * map_bytes, 30 * map_bytes]


def test_every_readout_scores_the_same_from_the_maps_as_from_stored_features():
    evaluate = {
        f"by-{name}": {"readout": name, "layer": [1, 2]} for name in ("protocol", "ridge", "knn", "perturbation")
    }
    conditions = {"a": CONDITION}
    stored = run_study(faint_dataset(), evaluate, conditions, only="a", out="stored", **OPTIONS)
    expanded = run_study(faint_dataset(), evaluate, conditions, only="a", out="maps", feature_memory=0, **OPTIONS)
    assert list(expanded.value) == list(stored.value)
    assert read_record("a", "maps").ridge == read_record("a", "stored").ridge
    assert read_record("a", "maps").curves == read_record("a", "stored").curves


def test_every_measure_gives_a_number(npz):
    evaluate = MANY_MEASURES | {
        "orientation": {"measure": "orientation", "layer": 2},
        "early": {"readout": "ridge", "at": [0, 0.75]},
    }
    conditions = {"a": CONDITION, "bound": CONDITION | {"rule": "backprop", "hebbian.epochs": 1}}
    table = run_study(npz, evaluate, conditions, only=["a", "bound"], **OPTIONS)
    measured = table.query("condition == 'a'").dropna(subset="value")
    assert set(measured.evaluation) >= set(evaluate)


@pytest.fixture
def model():
    run_study(faint_dataset(), {}, {"a": CONDITION}, only="a", keep_models=True, feature_memory=0, **OPTIONS)
    return hpca_mode.load_model("out/models/a.seed0.safetensors", "cpu")


def test_a_saved_model_scores_what_its_trial_did(model):
    data = faint_dataset()
    accuracy = 100 * np.mean(model.predict(data["x_test"]) == data["y_test"])
    assert accuracy == pytest.approx(read_record("a").accuracy)
    assert model.embed(data["x_test"]).shape == (60, NUM_FEATURES)


def test_embed_refuses_features_that_cannot_fit(model, monkeypatch):
    images, _ = stripes(100, side=8)
    monkeypatch.setattr("hpca_mode.data.allocation.free_memory", lambda: 100 * NUM_FEATURES)
    with pytest.raises(hpca_mode.HpcaError, match="the features of 100 images"):
        model.embed(images)


def test_a_few_more_images_hardly_change_the_whitening_of_a_transformer():
    images, _ = stripes(60)
    transformer = hpca_mode.HebbianFeatures(rule="none", layers=[LAYERS[1] | {"norm": "none"}]).fit(images)
    before = transformer.transform(images)
    after = transformer.partial_fit(images[:1]).transform(images)
    assert np.linalg.norm(after - before) < 0.01 * np.linalg.norm(before)
