"""Loading a saved model, and its methods. tests/cli/test_models.py tests the commands that use it."""

from pathlib import Path

import numpy as np
import pytest
import torch

from hpca_mode import HpcaError, load_model
from hpca_mode.support.tensors import read_tensors, write_tensors
from tests.helpers.paths import PROJECT
from tests.helpers.samples import save_image, save_npz, stripes, written
from tests.helpers.trials import read_record


def stored_model(version):
    return PROJECT / f"tests/stored/model-format-{version}.safetensors"


def test_an_array_and_its_files_give_the_same_predictions():
    images, _ = stripes(6)
    paths = [save_image(Path(f"{index}.png"), image) for index, image in enumerate(images)]
    model = load_model(stored_model(1))
    assert model.predict_proba(paths) == pytest.approx(model.predict_proba(images), abs=1e-6)
    assert model.predict(paths).tolist() == model.predict(images).tolist()


def test_a_missing_file_names_the_flag_that_saves_models():
    with pytest.raises(HpcaError, match="--keep-models"):
        load_model("absent")


def test_a_truncated_file_raises_an_error():
    Path("model").write_bytes(stored_model(1).read_bytes()[:-50])
    with pytest.raises(HpcaError, match="truncated"):
        load_model("model")


def test_a_pickle_raises_an_error():
    torch.save({"weight": torch.ones(1)}, "model")
    with pytest.raises(HpcaError, match="not a model"):
        load_model("model")


def test_a_newer_format_asks_for_an_upgrade():
    tensors, metadata = read_tensors(stored_model(1))
    write_tensors(Path("model"), tensors, metadata | {"format": 99})
    with pytest.raises(HpcaError, match="upgrade"):
        load_model("model")


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_whose_end_is_overwritten_raises_an_error(version):
    Path("model").write_bytes(stored_model(version).read_bytes()[:-100] + b"\xff" * 100)
    with pytest.raises(HpcaError, match="not those that were saved"):
        load_model("model")


@pytest.mark.medium
@pytest.mark.parametrize(("dtype", "bright_factor", "dark_factor"), [("u2", 257, 1), ("f4", 1, 1 / 256)])
def test_a_dark_image_is_read_on_the_scale_of_the_training_images(dtype, bright_factor, dark_factor, tiny_run):
    def make_images(count, factor):
        images, _ = stripes(count)
        return (images.astype(dtype) * factor).astype(dtype)

    bright = make_images(30, bright_factor)
    data = save_npz("deep.npz", x_train=make_images(60, bright_factor), x_test=bright)
    tiny_run("softhebb", "--only=softhebb", "--keep-models", "--data", data)
    model = load_model("out/models/softhebb.seed0.safetensors")

    dark = make_images(1, dark_factor)
    alone = model.embed(dark)
    among_bright_images = model.embed(np.concatenate([dark, bright]))[:1]
    assert alone == pytest.approx(among_bright_images, rel=1e-3, abs=1e-2)
    assert alone != pytest.approx(model.embed(bright[:1]), rel=0.1)


GATED_RULE = """\
from hpca_mode import Rule

class Gated(Rule):
    def respond(self, patches, weight, state):
        return (patches @ weight.mT).tanh()

    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state
"""


@pytest.fixture
def gated_model(tiny_run):
    """The path of a model whose features need the rule in mine/rules.py."""
    written("mine/rules.py", GATED_RULE)
    study = written("mine/study.yaml", "conditions: {gated: {rule: {name: 'rules.py:Gated'}}}")
    assert tiny_run(study, "--only=gated", "--keep-models").status == 0
    return "out/models/gated.seed0.safetensors"


@pytest.mark.medium
def test_a_model_finds_its_rule_below_the_named_folder(gated_model, hpca, npz):
    assert f"{read_record('gated').accuracy:.2f}%" in hpca("predict", gated_model, npz, "--rules=.").err


@pytest.mark.medium
def test_a_moved_rule_needs_its_new_folder(gated_model, hpca, npz):
    Path("mine").rename("moved")
    assert "--rules" in hpca("predict", gated_model, npz, "--rules=.").refusal()
    assert hpca("predict", gated_model, npz, "--rules=moved").status == 0


@pytest.mark.medium
def test_an_edited_rule_raises_an_error(gated_model):
    written("mine/rules.py", GATED_RULE.replace("tanh", "relu"))
    with pytest.raises(HpcaError, match=r"rules\.py:Gated"):
        load_model(gated_model, rules="mine")


@pytest.mark.medium
def test_same_code_accepts_an_edited_rule(gated_model):
    images, _ = stripes(3)
    before = load_model(gated_model, rules=".").embed(images)
    written("mine/rules.py", GATED_RULE + "\nUNUSED = 1\n")
    assert np.array_equal(load_model(gated_model, same_code=True, rules=".").embed(images), before)
