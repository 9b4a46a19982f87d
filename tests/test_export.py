"""Exported models, run by plain PyTorch and by ONNX Runtime."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hpca_mode
from tests.helpers.paths import PROJECT
from tests.helpers.samples import CLASSES, TINY, stripes

pytestmark = pytest.mark.slow

STORED_MODEL = PROJECT / "tests/stored/model-format-5.safetensors"
IMAGES, _ = stripes(7, seed=5)
PIXELS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).contiguous() / 255

RUN_WITHOUT_THE_PACKAGE = """
import json
import sys

sys.modules["hpca_mode"] = None  # Importing it now raises an error.
import numpy as np
import onnxruntime
import torch

pixels = np.load("pixels.npy")
extra_files = {"classes": ""}
program = torch.export.load("model.pt2", extra_files=extra_files).module()
session = onnxruntime.InferenceSession("model.onnx")
results = {"classes": [json.loads(extra_files["classes"])]}
results["classes"].append(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
for size in (1, 7):
    from_program = program(torch.from_numpy(pixels[:size]))
    from_session = torch.from_numpy(session.run(None, {"images": pixels[:size]})[0])
    results[size] = [scores.softmax(1).tolist() for scores in (from_program, from_session)]
print(json.dumps(results))
"""


class Small(hpca_mode.Learner):
    def build(self, shape, classes):
        self.layer = hpca_mode.HebbianConv2d(shape[0], 4, 3, bias=True)
        self.norm = nn.BatchNorm2d(4)

    def features(self, images):
        return [self.norm(self.layer(images)).relu().flatten(1)]

    def learn(self, views, labels):
        self.features(views[0])


class FixesTheBatchSize(Small):
    def features(self, images):
        return [self.layer(images).reshape(len(images), -1)]


class Stochastic(Small):
    stochastic = True


def train_model(npz, condition, **options):
    study = {"conditions": {"a": {"readout.epochs": 2} | condition}}
    hpca_mode.run(study, data=npz, only="a", seeds=1, backend="builtin", keep_models=True, out="out", **options)
    return hpca_mode.load_model("out/models/a.seed0.safetensors", device="cpu")


def test_both_files_run_at_two_batch_sizes_in_a_process_that_cannot_import_the_package(npz, hpca):
    model = train_model(npz, {"rule": "oja", "network.channels": [6, 8]})
    for name in ("model.pt2", "model.onnx"):
        assert hpca("export", "out/models/a.seed0.safetensors", "--out", name).status == 0
    np.save("pixels.npy", PIXELS.numpy())

    process = subprocess.run([sys.executable, "-c", RUN_WITHOUT_THE_PACKAGE], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)
    assert results["classes"] == [list(model.classes)] * 2
    assert set(model.classes) == set(CLASSES)
    for size in (1, 7):
        for probabilities in results[str(size)]:
            assert np.array(probabilities) == pytest.approx(model.predict_proba(IMAGES[:size]), abs=1e-4)


KINDS_OF_MODEL = {
    "modular": {"benchmark": "modular", "network.channels": [4, 6]},
    "pairs": {
        "network": {"mirror": True, "standardise": True},
        "layers": [{"channels": 4, "pool": "max2", "contrast": 0.7}, {"channels": 5, "pool": "pairs"}],
    },
    "own responses": {
        "layers": [
            {"channels": 4, "rule": "similarity-matching", "stride": 2, "tap": 2},
            {"channels": 4, "rule": "foldiak", "kind": "local", "stride": 3},
            {"channels": 5, "rule": "oja", "kind": "dense", "bias": True, "norm": "sample"},
        ]
    },
    "lc": {"benchmark": "local", "readout.hidden": 5} | TINY["local"],
    "fc": {"benchmark": "local", "readout.hidden": 0, "local.connectivity": "full"} | TINY["local"],
    "learner": {"learner": Small},
    "pretrained": {"learner": {"name": "pretrained", "model": "test_resnet", "weights": False}},
}


@pytest.mark.parametrize("kind", KINDS_OF_MODEL)
def test_every_kind_of_model_gives_the_same_scores_once_exported(npz, kind):
    onnxruntime = pytest.importorskip("onnxruntime", reason="it needs the onnx extra")
    model = train_model(npz, KINDS_OF_MODEL[kind])
    model.export("model.pt2")
    model.export("model.onnx")
    expected = model.predict_proba(IMAGES)
    assert torch.export.load("model.pt2").module()(PIXELS).softmax(1).detach().numpy() == pytest.approx(
        expected, abs=1e-4
    )
    (scores,) = onnxruntime.InferenceSession("model.onnx").run(None, {"images": PIXELS.numpy()})
    assert torch.from_numpy(scores).softmax(1).numpy() == pytest.approx(expected, abs=1e-4)


def test_the_files_hold_no_path_of_this_machine():
    model = hpca_mode.load_model(STORED_MODEL)
    model.export("model.pt2")
    model.export("model.onnx")
    with zipfile.ZipFile("model.pt2") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    for content in [*contents, Path("model.onnx").read_bytes()]:
        assert str(PROJECT).encode() not in content
        assert b"site-packages" not in content


@pytest.mark.parametrize(("learner", "cause"), [(FixesTheBatchSize, r"images\.shape\[0\]"), (Stochastic, "stochastic")])
def test_a_learner_that_cannot_be_exported_gets_the_cause_and_no_file(npz, learner, cause):
    with pytest.raises(hpca_mode.HpcaError, match=cause):
        train_model(npz, {"learner": learner}).export("model.pt2")
    assert not Path("model.pt2").exists()


def test_the_command_refuses_another_suffix_and_an_existing_file(hpca):
    assert ".pt2" in hpca("export", STORED_MODEL, "--out", "model.pt").refusal()
    Path("model.pt2").write_text("mine")
    assert "--force" in hpca("export", STORED_MODEL, "--out", "model.pt2").refusal()
    assert Path("model.pt2").read_text() == "mine"


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(hpca_mode.HpcaError, match=r"\.\[onnx\]"):
        hpca_mode.load_model(STORED_MODEL).export("model.onnx")
