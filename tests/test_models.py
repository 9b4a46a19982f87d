import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from hpca_mode.model import FORMAT, Model
from hpca_mode.runs.folder import RunFolder
from hpca_mode.learn.checkpoint import read_tensors, write_tensors
from tests.samples import CLASSES, CPU, save_image, save_npz, stripes

STORED = Path(__file__).with_name("stored")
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
def test_a_stored_model_predicts_in_a_new_process_what_it_always_did(version, npz):
    model = STORED / f"model-format-{version}.safetensors"
    done = subprocess.run(
        [sys.executable, "-m", "hpca_mode", "predict", model, npz, "--json"], capture_output=True, check=True
    )
    found, wanted = json.loads(done.stdout)[:6], json.loads(model.with_suffix(".json").read_text())
    assert [[row["class"], pytest.approx(row["probability"], abs=1e-4)] for row in found] == wanted


def test_embed_gives_the_readouts_input_and_overwrites_nothing(hpca, npz):
    assert hpca("embed", OLD, npz).status == 0
    model, stored = Model.load(OLD, CPU), np.load("features.npz")
    shares = model.head(torch.from_numpy(stored["features"])).softmax(1).detach().numpy()
    assert shares == pytest.approx(model.probabilities(stripes(30, seed=1)[0].transpose(0, 3, 1, 2).copy()), abs=1e-6)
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
        ("cut", "cut off"),
        ("pickled", "not a model"),
        ("newer", "upgrade"),
        ("absent", "--keep-models"),
    ):
        assert message in hpca("predict", name, npz).refusal()
