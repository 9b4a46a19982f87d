"""The baselines `pixels` and `pretrained`, and any condition that is marked as one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import hpca_mode
from tests.helpers.evaluation_studies import ONE_RULE, run_study
from tests.helpers.samples import stripes, written

pytestmark = pytest.mark.medium

IMAGES, _ = stripes(3, seed=2)
SMALL_MODEL = {"name": "pretrained", "model": "local-dir:small"}


@pytest.fixture
def timm():
    return pytest.importorskip("timm", reason="it needs the timm extra")


def save_small_model(timm, seed=0):
    """Save a small model with random weights, and a preprocessing of its own, as timm's hub has them."""
    torch.manual_seed(seed)
    model = timm.create_model("test_resnet")
    preprocessing = '"input_size": [3, 32, 32], "crop_pct": 0.8, "mean": [0.1, 0.5, 0.9], "std": [0.2, 0.3, 0.4]'
    written("small/config.json", f'{{"architecture": "test_resnet", "pretrained_cfg": {{{preprocessing}}}}}')
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))  # Residual branches would otherwise start at 0.
    save_file(model.state_dict(), "small/model.safetensors")


def run_small_model(data, evaluate=None):
    return run_study(data, evaluate or {}, {"b": {"learner": SMALL_MODEL}}, keep_models=True, set={"readout.epochs": 1})


def test_baselines_get_no_controls_and_leave_the_verdicts_as_they_were(npz):
    conditions = ONE_RULE | {"pixels": {"learner": "pixels"}, "other": {"rule": "oja", "baseline": True}}
    table = run_study(npz, {}, conditions, seeds=2)
    assert set(table.condition) == {"a", "a-matched", "pixels", "other"}
    assert table.attrs["verdicts"] == run_study(npz, {}, seeds=2, out="alone").attrs["verdicts"]
    assert "pixels (baseline)" in Path("out/report/summary.md").read_text()


def test_the_features_of_pixels_are_the_pixels(npz):
    run_study(npz, {}, {"b": {"learner": "pixels"}}, keep_models=True)
    model = hpca_mode.load_model("out/models/b.seed0.safetensors")
    assert model.embed(IMAGES) == pytest.approx(IMAGES.reshape(3, -1) / 255)


def test_a_baseline_leaves_out_the_layers_that_it_lacks_and_any_condition_what_it_skips(npz, learnings):
    evaluate = {"depth": {"readout": "ridge", "layer": [1, 2]}, "tuned": {"readout": "finetune", "epochs": 1}}
    conditions = {"a": {"rule": "oja", "skip": "tuned"}, "b": {"learner": "pixels"}}
    for _ in range(2):
        table = run_study(npz, evaluate, conditions)
    assert len(learnings) == 3
    measured = table.groupby("condition").evaluation.agg(sorted).to_dict()
    assert measured["a"] == measured["a-matched"] == ["depth", "depth", "protocol"]
    assert measured["b"] == ["depth", "protocol", "tuned"]

    del conditions["a"]["skip"]
    assert "tuned" in run_study(npz, evaluate, conditions).query("condition == 'a'").evaluation.tolist()


def test_a_pretrained_models_features_are_timms_own_after_its_own_preprocessing(npz, timm):
    save_small_model(timm)
    table = run_small_model(npz, {"tuned": {"readout": "finetune", "epochs": 1, "labels_per_class": 1}})
    assert table.evaluation.tolist() == ["protocol", "tuned"]
    original = timm.create_model("local-dir:small", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(original))
    inputs = torch.stack([transform(Image.fromarray(image)) for image in IMAGES])
    with torch.no_grad():
        expected = original.forward_head(original.forward_features(inputs), pre_logits=True).numpy()

    Path("small/model.safetensors").unlink()  # The saved model holds the weights.
    features = hpca_mode.load_model("out/models/b.seed0.safetensors").embed(IMAGES)
    assert (
        np.abs(features - expected).max() < 0.02 * np.abs(expected).max()
    )  # Pillow rounds the pixels that it resizes.


def test_a_folder_refuses_other_weights_under_the_same_name(npz, timm):
    save_small_model(timm)
    run_small_model(npz)
    save_small_model(timm, seed=1)
    with pytest.raises(hpca_mode.HpcaError, match="b with other pretrained weights"):
        run_small_model(npz)


def test_a_model_with_random_weights_takes_grey_images(timm):
    images, labels = stripes(30, channels=1)
    learner = {"name": "pretrained", "model": "test_vit", "weights": False}
    table = run_study((images, labels), {}, {"b": {"learner": learner}}, set={"readout.epochs": 1})
    assert table.condition.tolist() == ["b"]


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ({"learner": {"name": "pretrained", "model": "resnet19"}}, "timm cannot load the model resnet19"),
        ({"learner": {"name": "pretrained", "modle": "x"}}, "did you mean 'model'"),
        ({"learner": "pretrained", "preprocessing": "zca"}, "has its own preprocessing"),
        ({"learner": "pixel"}, "did you mean 'pixels'"),
        ({"baseline": "maybe"}, "takes true or false"),
        ({"skip": "tuned"}, "unknown evaluation 'tuned'"),
    ],
)
def test_a_bad_baseline_is_refused_before_anything_runs(npz, timm, condition, cause):
    with pytest.raises(hpca_mode.HpcaError, match=cause):
        run_study(npz, {}, {"b": condition})
    assert not Path("out").exists()
