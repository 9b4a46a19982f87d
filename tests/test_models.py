import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hpca_mode import HpcaError, load_model
from hpca_mode.model import FORMAT, Model
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.tensors import read_tensors, write_tensors
from tests.helpers.paths import PROJECT
from tests.helpers.samples import CLASSES, CPU, save_image, save_npz, stripes, written

STORED = PROJECT / "tests/stored"
OLD = STORED / "model-format-1.safetensors"


@pytest.mark.parametrize(
    ("study", "name", "tiny", "backend"),
    [
        ("softhebb", "softhebb-hpca-common", "conv", "vendor"),
        ("modular", "modular-bcm", "conv", "vendor"),
        ("modular", "modular-hpca", "conv", "builtin"),
        ("local", "lc-per-sample", "local", "builtin"),
        ("beyond", "hpca-sparse", "patches", "builtin"),
        ("beyond", "hpca-wide", "patches", "builtin"),
    ],
    indirect=["backend"],
)
def test_predictions_from_raw_files_agree_with_the_run(study, name, tiny, backend, tiny_run, hpca):
    """Noise for a test split: its accuracy is the run's only if nearly every prediction is."""
    images, labels = np.random.RandomState(0).randint(0, 256, (90, 12, 12, 3), np.uint8), np.arange(90) % 3
    data = save_npz("noise.npz", x_test=images, y_test=labels)
    assert (
        tiny_run(
            study, "--only", name, "--backend", backend, "--keep-models", "--data", data, "--seeds=2", tiny=tiny
        ).status
        == 0
    )
    files, folder = (
        [save_image(Path(f"images/{n:02}.png"), image) for n, image in enumerate(images)],
        RunFolder(Path("out")),
    )
    found = hpca("predict", folder.model_path(name, 1), "images", "--json").json()
    assert [row["image"] for row in found] == list(map(str, files))
    right = sum(row["class"] == CLASSES[label] for row, label in zip(found, labels, strict=True))
    assert 100 * right / 90 == folder.record(name, 1).accuracy


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_model_predicts_what_it_always_did(version, npz, hpca):
    model = STORED / f"model-format-{version}.safetensors"
    found, wanted = hpca("predict", model, npz, "--json").json()[:6], json.loads(model.with_suffix(".json").read_text())
    assert [[row["class"], pytest.approx(row["probability"], abs=1e-4)] for row in found] == wanted


def test_embed_gives_the_readouts_input_and_overwrites_nothing(hpca, npz):
    assert hpca("embed", OLD, npz).status == 0
    model, stored = Model.load(OLD, CPU), np.load("features.npz")
    shares = model.head(torch.from_numpy(stored["features"])).softmax(1).detach().numpy()
    assert shares == pytest.approx(
        model.predict_proba_from_pixels(stripes(30, seed=1)[0].transpose(0, 3, 1, 2).copy()), abs=1e-6
    )
    assert stored["images"][1].endswith("x_test[1]") and "--force" in hpca("embed", OLD, npz).refusal()


def test_any_image_is_fitted_to_the_model_and_a_bad_one_is_named(hpca):
    save_image(Path("=grey.png"), stripes(1, side=30)[0][0, ..., 0])
    np.save("one.npy", stripes(1)[0][0] / 255)
    Path("bad.png").write_text("text")
    outcome = hpca("predict", OLD, "=grey.png", "bad.png", "one.npy")
    assert outcome.status == 1 and "bad.png is not a readable image" in outcome.err
    assert [line.split(",")[0] for line in outcome.out.splitlines()] == ["image", "'=grey.png", "one.npy[0]"]


def test_what_is_not_a_model_is_refused(hpca, npz):
    Path("cut").write_bytes(OLD.read_bytes()[:-50])
    torch.save({"weight": torch.ones(1)}, "pickled")
    tensors, facts = read_tensors(OLD)
    write_tensors(Path("newer"), tensors, facts | {"format": 99})
    for name, message in (
        ("cut", "truncated"),
        ("pickled", "not a model"),
        ("newer", "upgrade"),
        ("absent", "--keep-models"),
    ):
        assert message in hpca("predict", name, npz).refusal()


@pytest.mark.parametrize(("version", "message"), [(2, "not finite"), (3, "checksum")])
def test_a_model_whose_end_is_overwritten_is_refused(version, message, hpca, npz):
    Path("bad").write_bytes((STORED / f"model-format-{version}.safetensors").read_bytes()[:-100] + b"\xff" * 100)
    assert message in hpca("predict", "bad", npz).refusal()


def test_predict_gives_the_accuracy_of_labelled_arrays_and_folders(tiny_run, hpca, npz):
    tiny_run("softhebb", "--only=softhebb-hpca", "--keep-models", "--set=readout.epochs=10")
    folder, (images, labels) = RunFolder(Path("out")), stripes(30, seed=1)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        save_image(Path(f"photos/{CLASSES[label]}/{number}.png"), image)
    for source in (npz, "photos"):
        outcome = hpca("predict", folder.model_path("softhebb-hpca", 0), source)
        assert f"Accuracy: {folder.record('softhebb-hpca', 0).accuracy:.2f}% of the 30" in outcome.err
    model = load_model(folder.model_path("softhebb-hpca", 0))
    assert model.predict(images[:1]).tolist() == model.predict([f"photos/{CLASSES[0]}/0.png"]).tolist()
    assert "Accuracy" not in hpca("predict", OLD, save_image(Path("loose.png"))).err


@pytest.mark.parametrize(("dtype", "bright", "dark"), [("u2", 257, 1), ("f4", 1, 1 / 256)])
def test_a_dark_image_is_read_on_the_scale_of_training_alone_or_in_a_batch(dtype, bright, dark, tiny_run):
    train, test = (stripes(count)[0].astype(dtype) * bright for count in (60, 30))
    tiny_run("softhebb", "--only=softhebb", "--keep-models", "--data", save_npz("deep.npz", x_train=train, x_test=test))
    model, image = (
        load_model("out/models/softhebb.seed0.safetensors"),
        (stripes(1)[0].astype(dtype) * dark).astype(dtype),
    )
    alone = model.embed(image)
    assert alone == pytest.approx(model.embed(np.concatenate([image, test]))[:1], rel=1e-3, abs=1e-2)
    assert alone != pytest.approx(model.embed(test[:1]), rel=0.1)


GATED = """from hpca_mode import Rule
class Gated(Rule):
    def respond(self, patches, weight, state):
        return (patches @ weight.mT).tanh()
    def update(self, views, weight, state):
        return views[0].correlate(views[0].response), state
"""


def test_a_model_that_responds_through_an_own_rule_needs_that_very_rule(tiny_run, hpca, npz):
    written("mine/rules.py", GATED)
    study = written("mine/study.yaml", "conditions: {gated: {rule: {name: 'rules.py:Gated'}}}")
    assert tiny_run(study, "--only=gated", "--keep-models").status == 0
    path = "out/models/gated.seed0.safetensors"
    assert f"{RunFolder(Path('out')).record('gated', 0).accuracy:.2f}%" in hpca("predict", path, npz).err
    Path("mine").rename("moved")
    assert "--rules" in hpca("predict", path, npz).refusal()
    assert hpca("predict", path, npz, "--rules=moved").status == 0
    written("moved/rules.py", GATED.replace("tanh", "relu"))
    with pytest.raises(HpcaError, match="as it was when it was trained"):
        load_model(path, rules="moved")
