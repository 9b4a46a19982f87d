import copy
import pickle
from pathlib import Path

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
from sklearn.utils import get_tags
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import hpca_mode
from hpca_mode import HebbianConv2d, HebbianFeatures, HpcaError, hpca_update
from hpca_mode.rules import BUILTIN
from hpca_mode.rules.krotov import Krotov
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support import console
from tests.helpers.samples import TINY, randn, save_npz, stripes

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


def test_the_layers_rate_can_change_and_it_starts_afresh_from_empty_memory():
    layer, images = (
        HebbianConv2d(2, 4, 3, rule="foldiak", device="meta").to_empty(device="cpu"),
        randn(3, 2, 6, 6).float(),
    )
    for tensor in layer.state_dict().values():
        tensor.fill_(7)
    layer.reset_parameters()
    assert layer.steps == 0 and not layer.state_lateral.any() and layer.weight.abs().max() < 1
    layer.rate, before = 0, copy.deepcopy(layer.state_dict())
    layer(images)
    assert_close(layer.state_dict(), before)


@pytest.mark.parametrize("reentrant", [False, True])
def test_under_activation_checkpointing_the_layer_steps_once_with_the_right_gradient(reentrant):
    plain = HebbianConv2d(2, 4, 3, rate=0.5)
    layer, images = copy.deepcopy(plain), [randn(3, 2, 6, 6).float().requires_grad_() for _ in range(2)]
    plain(images[0]).square().sum().backward()
    checkpoint(layer, images[1], use_reentrant=reentrant).square().sum().backward()
    assert_close((layer.state_dict(), images[1].grad), (plain.state_dict(), images[0].grad))


@pytest.mark.parametrize("rule", [name for name in BUILTIN if name not in ("backprop", "none")])
def test_the_layer_takes_every_rule_and_its_state_dict_holds_all_of_it(rule):
    first, second = (HebbianConv2d(2, 4, 3, stride=2, padding=1, rule=rule, classes=3) for _ in range(2))
    images, more = randn(3, 2, 6, 7).float(), {"labels": torch.arange(3), "second": randn(3, 2, 6, 7, seed=1).float()}
    first(images, **more)
    second.load_state_dict(first.state_dict())
    assert_close(first(images, **more), second(images, **more))
    assert_close(first.state_dict(), second.state_dict())
    assert first.eval()(images[0]).shape == (4, 3, 4)


def test_the_layer_asks_for_what_its_rule_needs():
    with pytest.raises(HpcaError, match="`second`"):
        HebbianConv2d(2, 4, 3, rule={"name": "trace", "delta": 0.3})(torch.ones(1, 2, 4, 4))
    with pytest.raises(HpcaError, match="`classes`"):
        HebbianConv2d(2, 4, 3, rule="forward-forward")


def test_the_transformer_keeps_scikit_learns_contract():
    features = HebbianFeatures(device=torch.device("cpu"), settings={"network": {"channels": np.array([4, 6])}})
    assert features.fit(IMAGES).n_features_in_ == 432 and get_tags(features).input_tags.three_d_array
    assert [weight.shape for weight in features.weights_] == [(4, 3, 5, 5), (6, 4, 3, 3)]
    other = clone(features).set_params(settings__hebbian__rate=0, **{"settings__network.channels": [5]})
    assert other.fit(IMAGES).weight_change_ == [0] and other.get_params()["settings__hebbian__rate"] == 0
    assert list(features.settings) == ["network"] and len(pickle.dumps(features)) < IMAGES.nbytes
    with pytest.raises(ValueError, match="did you mean"):
        features.set_params(settings__hebbian__rat=1)


def test_the_transformer_takes_a_list_of_layers_or_reads_several():
    layers = [{"channels": 4, "stride": 2, "rule": Krotov(delta=0.1)}, {"kind": "dense", "channels": 7}]
    assert HebbianFeatures(layers=layers).fit_transform(IMAGES).shape == (60, 7)
    assert HebbianFeatures(layers=[1, 2], settings=SMALL).fit_transform(IMAGES).shape == (60, 6 * 16 + 8 * 9)


def test_partial_fit_goes_on_where_it_was():
    features = HebbianFeatures(rule="softhebb", settings=SMALL)
    assert np.array_equal(features.partial_fit(IMAGES).transform(IMAGES), clone(features).fit_transform(IMAGES))
    change = features.weight_change_[0]
    assert features.partial_fit(IMAGES[:40]).weight_change_[0] > 1.3 * change


def test_only_a_supervised_rule_needs_y():
    features = HebbianFeatures(rule="forward-forward", settings=SMALL)
    with pytest.raises(HpcaError, match="needs y"):
        features.fit(IMAGES)
    assert min(features.fit(IMAGES, np.array(list("abc"))[LABELS]).weight_change_) > 0


def test_the_scale_of_transform_is_that_of_fit():
    features, dark = HebbianFeatures(settings=SMALL).fit(IMAGES.astype("u2") * 257), IMAGES[:1].astype("u2")
    assert features.transform(dark) == pytest.approx(
        features.transform(np.concatenate([dark, dark * 257]))[:1], abs=1e-4
    )


class Pairs(torch.utils.data.Dataset):
    def __len__(self):
        return len(LABELS)

    def __getitem__(self, index):
        return torch.from_numpy(IMAGES[index]).permute(2, 0, 1) / 255, int(LABELS[index])


def test_run_takes_arrays_and_datasets_and_gives_the_commands_numbers(tiny_run):
    tiny_run("softhebb", "--only=softhebb", "--data", save_npz("a.npz", x_test=None, y_test=None, classes=None))
    wanted = RunFolder(Path("out")).record("softhebb", 0)
    for number, data in enumerate([(IMAGES, LABELS), Pairs(), {"x_train": IMAGES, "y_train": LABELS}, Path("a.npz")]):
        options = {"only": "softhebb", "seeds": 1, "set": TINY["conv"], "backend": "builtin", "keep_models": True}
        table = hpca_mode.run("softhebb", data=data, out=str(number), **options)
        assert (
            table.accuracy.tolist() == [wanted.accuracy]
            and RunFolder(Path(str(number))).records()[0].curves == wanted.curves
        )
    assert list(table.columns[:7]) == [
        "condition",
        "seed",
        "evaluation",
        "layer",
        "labels_per_class",
        "split",
        "accuracy",
    ]
    assert set(hpca_mode.load_model("3/models/softhebb.seed0.safetensors").predict(IMAGES)) <= {0, 1, 2}


@pytest.mark.parametrize(
    "options", [{"seeds": 0}, {"scale": "papr"}, {"data": 3}, {"set": {"readout.epoch": 1}}, {"jobs": "x"}]
)
def test_run_refuses_bad_keywords(options):
    with pytest.raises(HpcaError):
        hpca_mode.run("softhebb", **options)


def test_progress_shows_in_a_notebook(monkeypatch):
    shown = []
    monkeypatch.setattr(console._errors, "is_jupyter", True)
    monkeypatch.setattr("rich.jupyter.display", lambda segments, text: shown.append(text))
    HebbianFeatures(settings=SMALL).fit(IMAGES)
    assert any("Hebbian stage" in text for text in shown)
