"""`hpca predict` and `hpca embed`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hpca_mode import load_model
from hpca_mode.model import FORMAT
from hpca_mode.runs.folder import RunFolder
from tests.helpers.paths import PROJECT
from tests.helpers.samples import CLASSES, save_image, save_npz, stripes

STORED = PROJECT / "tests/stored"
STORED_MODEL = STORED / "model-format-1.safetensors"
RUN = RunFolder(Path("out"))


@pytest.mark.medium
@pytest.mark.parametrize(
    ("study", "name", "budget", "backend"),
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
def test_predictions_from_image_files_agree_with_the_run(study, name, budget, backend, tiny_run, hpca):
    # The test images are noise, so the two accuracies agree only if nearly every prediction does.
    images = np.random.RandomState(0).randint(0, 256, (90, 12, 12, 3), np.uint8)
    labels = np.arange(90) % 3
    data = save_npz("noise.npz", x_test=images, y_test=labels)
    flags = ["--only", name, "--backend", backend, "--data", data, "--keep-models", "--seeds=2"]
    assert tiny_run(study, *flags, tiny=budget).status == 0
    paths = [save_image(Path(f"images/{index:02}.png"), image) for index, image in enumerate(images)]

    rows = hpca("predict", RUN.model_path(name, 1), "images", "--json").json()

    assert [row["image"] for row in rows] == [str(path) for path in paths]
    correct = sum(row["class"] == CLASSES[label] for row, label in zip(rows, labels, strict=True))
    assert 100 * correct / 90 == RUN.read_record(name, 1).accuracy


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_model_of_each_format_predicts_what_it_always_did(version, npz, hpca):
    model = STORED / f"model-format-{version}.safetensors"
    expected = json.loads(model.with_suffix(".json").read_text())
    rows = hpca("predict", model, npz, "--json").json()[:6]
    assert [[row["class"], pytest.approx(row["probability"], abs=1e-4)] for row in rows] == expected


def test_any_image_is_converted_for_the_model_and_an_unreadable_one_is_named(hpca):
    large_images, _ = stripes(1, side=30)
    save_image(Path("=grey.png"), large_images[0, ..., 0])
    images, _ = stripes(1)
    np.save("one.npy", images[0] / 255)
    Path("bad.png").write_text("text")

    outcome = hpca("predict", STORED_MODEL, "=grey.png", "bad.png", "one.npy")

    assert outcome.status == 1
    assert "bad.png is not a readable image" in outcome.err
    # The quote keeps a spreadsheet from reading the name as a formula.
    assert [line.split(",")[0] for line in outcome.out.splitlines()] == ["image", "'=grey.png", "one.npy[0]"]


@pytest.mark.medium
def test_predict_gives_the_accuracy_of_labelled_arrays_and_folders(tiny_run, hpca, npz):
    tiny_run("softhebb", "--only=softhebb-hpca", "--keep-models", "--set=readout.epochs=10")
    images, labels = stripes(30, seed=1)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        save_image(Path(f"photos/{CLASSES[label]}/{index}.png"), image)

    model = RUN.model_path("softhebb-hpca", 0)
    expected = f"Accuracy: {RUN.read_record('softhebb-hpca', 0).accuracy:.2f}% of the 30"
    assert expected in hpca("predict", model, npz).err
    assert expected in hpca("predict", model, "photos").err


def test_predict_gives_no_accuracy_without_labels(hpca):
    outcome = hpca("predict", STORED_MODEL, save_image(Path("loose.png")))
    assert outcome.status == 0
    assert "Accuracy" not in outcome.err


def test_a_bad_model_file_is_reported_in_one_line(hpca, npz):
    Path("model").write_bytes(STORED_MODEL.read_bytes()[:-50])
    assert "truncated" in hpca("predict", "model", npz).refusal()


def test_embed_writes_the_input_of_the_readout_and_the_names_of_the_images(hpca, npz):
    assert hpca("embed", STORED_MODEL, npz).status == 0
    written = np.load("features.npz")
    model = load_model(STORED_MODEL, "cpu")
    test_images, _ = stripes(30, seed=1)

    probabilities = model.head(torch.from_numpy(written["features"])).softmax(1).detach().numpy()
    assert probabilities == pytest.approx(model.predict_proba(test_images), abs=1e-6)
    assert written["images"][1].endswith("x_test[1]")


def test_embed_does_not_overwrite_a_file_without_force(hpca, npz):
    Path("features.npz").write_text("precious")
    assert "--force" in hpca("embed", STORED_MODEL, npz).refusal()
    assert Path("features.npz").read_text() == "precious"
