"""`HebbianFeatures`, the scikit-learn transformer."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from hpca_mode import HebbianFeatures, HpcaError, hpca_update
from hpca_mode.rules.krotov import Krotov
from hpca_mode.support import console
from tests.helpers.samples import stripes

SMALL = {"network.channels": [6, 8]}
IMAGES, LABELS = stripes(60)


@pytest.mark.medium
def test_a_grid_search_finds_useful_features():
    pipeline = make_pipeline(HebbianFeatures(settings=SMALL), RidgeClassifier())
    grid = {"hebbianfeatures__rule": ["hpca", "none"], "hebbianfeatures__seed": np.arange(2)}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(IMAGES, LABELS)
    assert search.score(*stripes(30, seed=1)) > 0.8


@pytest.fixture(
    params=[
        ("softhebb", "hpca-sparse", SMALL | {"patches.steps": 3}),
        ("modular", "bcm", SMALL),
        ("softhebb", hpca_update, SMALL),
        ("lc", "hpca", {"local.units": 64}),
    ],
    ids=["recipe", "modular", "function", "lc"],
)
def fitted(request):
    network, rule, settings = request.param
    return HebbianFeatures(network, rule, seed=3, settings=settings).fit(IMAGES)


@pytest.mark.medium
def test_fitting_changes_every_layer(fitted):
    assert min(fitted.weight_change_) > 0


@pytest.mark.medium
def test_the_features_are_a_float32_matrix_with_named_columns(fitted):
    features = fitted.transform(IMAGES)
    assert features.dtype == np.float32
    assert features.shape == (len(IMAGES), len(fitted.get_feature_names_out()))


@pytest.mark.medium
def test_a_clone_learns_the_same_features_from_another_layout_and_scale(fitted):
    channels_first = IMAGES.transpose(0, 3, 1, 2) / 255
    assert np.array_equal(clone(fitted).fit_transform(channels_first), fitted.transform(IMAGES))


@pytest.mark.medium
def test_an_unpickled_transformer_gives_the_same_features(fitted):
    unpickled = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(unpickled.transform(list(IMAGES)), fitted.transform(IMAGES))


def test_a_fitted_transformer_does_not_keep_the_images():
    transformer = HebbianFeatures(settings={"network.channels": [4, 6]}).fit(IMAGES)
    assert len(pickle.dumps(transformer)) < IMAGES.nbytes


def test_the_fitted_attributes_describe_the_input_and_the_weights():
    settings = {"network": {"channels": np.array([4, 6])}}
    transformer = HebbianFeatures(device=torch.device("cpu"), settings=settings).fit(IMAGES)
    assert transformer.n_features_in_ == 12 * 12 * 3
    assert [weight.shape for weight in transformer.weights_] == [(4, 3, 5, 5), (6, 4, 3, 3)]


def test_the_tags_allow_arrays_of_images():
    assert get_tags(HebbianFeatures()).input_tags.three_d_array


def test_set_params_addresses_single_settings_without_changing_the_callers_mapping():
    settings = {"network": {"channels": [4, 6]}}
    transformer = HebbianFeatures(settings=settings)
    transformer.set_params(settings__hebbian__rate=0, **{"settings__network.channels": [5]})
    assert transformer.get_params()["settings__hebbian__rate"] == 0
    assert transformer.fit(IMAGES).weight_change_ == [0]
    assert settings == {"network": {"channels": [4, 6]}}


def test_set_params_corrects_a_misspelled_setting():
    with pytest.raises(ValueError, match="did you mean"):
        HebbianFeatures().set_params(settings__hebbian__rat=1)


@pytest.mark.parametrize(
    "options", [{"network": "softheb"}, {"rule": "hcpa"}, {"settings": {"hebian.rate": 1}}, {"device": "gpu"}]
)
def test_fit_corrects_a_misspelled_parameter(options):
    with pytest.raises(HpcaError, match="did you mean"):
        HebbianFeatures(**options).fit(IMAGES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed must be"),
        ({"settings": {"readout.epochs": 1}}, "has no readout"),
        ({"settings": SMALL, "layers": [3]}, "numbered 1 to 2"),
    ],
)
def test_fit_rejects_an_invalid_parameter(options, message):
    with pytest.raises(HpcaError, match=message):
        HebbianFeatures(**options).fit(IMAGES)


def test_transform_needs_a_fit():
    with pytest.raises(NotFittedError):
        HebbianFeatures().transform(IMAGES)


def test_transform_rejects_images_of_another_shape():
    transformer = HebbianFeatures(settings=SMALL).fit(IMAGES)
    with pytest.raises(HpcaError, match="`fit` saw"):
        transformer.transform(IMAGES[:, :8])


def test_transform_uses_the_pixel_scale_of_fit():
    transformer = HebbianFeatures(settings=SMALL).fit(IMAGES.astype(np.uint16) * 257)
    dark = IMAGES[:1].astype(np.uint16)  # On its own, this would pass for an 8-bit image.
    beside_a_bright_image = transformer.transform(np.concatenate([dark, dark * 257]))[:1]
    assert transformer.transform(dark) == pytest.approx(beside_a_bright_image, abs=1e-4)


def test_a_list_of_layers_replaces_the_network():
    layers = [{"channels": 4, "stride": 2, "rule": Krotov(delta=0.1)}, {"kind": "dense", "channels": 7}]
    assert HebbianFeatures(layers=layers).fit_transform(IMAGES).shape == (60, 7)


def test_a_list_of_numbers_chooses_the_layers_to_read():
    features = HebbianFeatures(layers=[1, 2], settings=SMALL).fit_transform(IMAGES)
    assert features.shape == (60, 6 * 4**2 + 8 * 3**2)


@pytest.mark.medium
def test_the_first_partial_fit_is_a_fit():
    transformer = HebbianFeatures(rule="softhebb", settings=SMALL)
    assert np.array_equal(transformer.partial_fit(IMAGES).transform(IMAGES), clone(transformer).fit_transform(IMAGES))


@pytest.mark.medium
def test_a_later_partial_fit_continues_from_the_learned_weights():
    transformer = HebbianFeatures(rule="softhebb", settings=SMALL).partial_fit(IMAGES)
    first_change = transformer.weight_change_[0]
    assert transformer.partial_fit(IMAGES[:40]).weight_change_[0] > 1.3 * first_change


def test_partial_fit_cannot_continue_after_sampled_patches():
    transformer = HebbianFeatures(rule="hpca-sparse", settings=SMALL | {"patches.steps": 3}).fit(IMAGES)
    with pytest.raises(HpcaError, match="use `fit`"):
        transformer.partial_fit(IMAGES)


def test_a_supervised_rule_needs_labels():
    with pytest.raises(HpcaError, match="needs y"):
        HebbianFeatures(rule="forward-forward", settings=SMALL).fit(IMAGES)


@pytest.mark.medium
def test_a_supervised_rule_takes_strings_as_labels():
    names = np.array(["a", "b", "c"])[LABELS]
    transformer = HebbianFeatures(rule="forward-forward", settings=SMALL).fit(IMAGES, names)
    assert min(transformer.weight_change_) > 0


@pytest.mark.parametrize(("interval", "is_shown"), [(0, True), (3600, False)])
def test_a_notebook_shows_the_progress_of_long_tasks_only(monkeypatch, interval, is_shown):
    displayed = []
    monkeypatch.setattr(console, "_NOTEBOOK_SECONDS", interval)
    monkeypatch.setattr(console._errors, "is_jupyter", True)
    monkeypatch.setattr("rich.jupyter.display", lambda segments, text: displayed.append(text))
    HebbianFeatures(settings=SMALL).fit(IMAGES)
    assert any("Hebbian stage" in text for text in displayed) == is_shown
