import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from torch.testing import assert_close

from hpca_mode import HebbianConv2d, HebbianFeatures, HpcaError, hpca_update
from tests.samples import randn, stripes

SMALL = {"network.channels": [6, 8]}
IMAGES, LABELS = stripes(60)


def test_the_transformer_in_a_grid_search():
    pipeline = make_pipeline(HebbianFeatures(settings=SMALL), RidgeClassifier())
    grid = {"hebbianfeatures__rule": ["hpca", "none"], "hebbianfeatures__seed": np.arange(2)}
    assert GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(IMAGES, LABELS).score(*stripes(30, seed=1)) > 0.8


@pytest.mark.parametrize(
    ("network", "rule", "settings"),
    [
        ("softhebb", "hpca-sparse", SMALL | {"patches.steps": 3}),
        ("modular", "bcm", SMALL),
        ("softhebb", hpca_update, SMALL),
        ("lc", "hpca", {"local.units": 64}),
    ],
)
def test_clones_and_pickles_give_the_same_features_from_any_form(network, rule, settings):
    features = HebbianFeatures(network, rule, 3, settings=settings)
    wanted = features.fit_transform(IMAGES)
    assert wanted.dtype == np.float32 and wanted.shape == (60, len(features.get_feature_names_out()))
    assert np.array_equal(clone(features).fit_transform(IMAGES.transpose(0, 3, 1, 2) / 255), wanted)
    assert np.array_equal(pickle.loads(pickle.dumps(features)).transform(list(IMAGES)), wanted)
    assert min(features.weight_change_) > 0


def test_the_transformer_explains_mistakes():
    with pytest.raises(NotFittedError):
        HebbianFeatures().transform(IMAGES)
    for options in ({"network": "softheb"}, {"rule": "hcpa"}, {"settings": {"hebian.rate": 1}}, {"device": "gpu"}):
        with pytest.raises(HpcaError, match="did you mean"):
            HebbianFeatures(**options).fit(IMAGES)
    with pytest.raises(HpcaError, match="`fit` saw"):
        HebbianFeatures(settings=SMALL).fit(IMAGES).transform(IMAGES[:, :8])


@given(
    st.sampled_from([1, (2, 3)]),
    st.sampled_from([0, (1, 2), "same"]),
    st.integers(1, 2),
    st.sampled_from(["zeros", "reflect", "circular"]),
)
def test_the_layer_is_a_conv2d_that_takes_one_step_of_the_rule(stride, padding, dilation, mode):
    geometry = (3, 2), 1 if padding == "same" else stride, padding, dilation
    layer = HebbianConv2d(2, 4, *geometry, padding_mode=mode, step="plain", rate=0.1).double()
    weight, images = layer.weight.flatten(1).clone(), randn(3, 2, 9, 8)
    unfold = torch.nn.Conv2d(2, 12, *geometry, bias=False, padding_mode=mode).double().requires_grad_(False)
    unfold.weight.copy_(torch.eye(12).view(12, 2, 3, 2))
    patches = unfold(images).permute(0, 2, 3, 1).flatten(0, 2)
    assert_close(layer(images).permute(0, 2, 3, 1).flatten(0, 2), patches @ weight.T)
    assert_close(layer.weight.flatten(1), weight + 0.1 * hpca_update(patches, patches @ weight.T, weight))


@pytest.mark.parametrize("rule", ["hpca", "softhebb", "bcm", hpca_update])
def test_the_layer_freezes_saves_and_passes_gradients(rule):
    layer, images = HebbianConv2d(2, 4, 3, rule=rule), randn(3, 2, 6, 6, dtype=torch.float32).requires_grad_()
    before = copy.deepcopy(layer).eval()
    gradient = torch.autograd.grad(layer(images).sum(), images)
    assert_close(gradient, torch.autograd.grad(before(images).sum(), images))
    assert not torch.equal(layer.weight, before.weight) and before.steps == 0
    before.load_state_dict(layer.state_dict())
    layer.learning = False
    assert_close(layer(images[0]), before(images[0]))
    assert_close(layer.state_dict(), before.state_dict())
    assert before.train().to(torch.bfloat16)(images.bfloat16()).dtype == torch.bfloat16


def test_the_layer_stops_before_it_overflows():
    layer = HebbianConv2d(2, 2, 1, step="plain", rate=0.05, ordered=True)
    rows = 100 * torch.tensor([[2.0, 0], [-2, 0], [0, 1], [0, -1]]).view(4, 2, 1, 1)
    with pytest.raises(HpcaError, match=r"HebbianConv2d.*rate=0.05.* step \d"):
        for _ in range(9):
            layer(rows)
    assert layer.weight.isfinite().all()
