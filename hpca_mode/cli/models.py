"""The commands that take a saved model: `hpca predict`, `hpca embed` and `hpca export`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from hpca_mode.data.prediction import PredictionImages, read_prediction_images
from hpca_mode.errors import HpcaError
from hpca_mode.model import Model
from hpca_mode.report.tables.text_formats import render_csv
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device
from hpca_mode.support.files import write_atomically


def predict(
    model_path: Path, paths: list[Path], device: str, rules: Path | None, as_json: bool, same_code: bool
) -> int:
    """Print each image's class and its probability, and the accuracy on the images that have a label.

    Returns:
        The exit status, which is 1 if a file could not be read.
    """
    model = Model.load(model_path, choose_device(device), rules, same_code)
    inputs = _read_images(paths, model)

    rows = []
    for name, probabilities in zip(inputs.names, model.predict_proba_from_pixels(inputs.images), strict=True):
        predicted_class = model.classes[probabilities.argmax()]
        rows.append({"image": name, "class": predicted_class, "probability": round(float(probabilities.max()), 6)})
    if as_json:
        console.print_json(rows)
    else:
        print(render_csv(pd.DataFrame(rows)), end="")

    correct = [row["class"] == label for row, label in zip(rows, inputs.labels, strict=True) if label is not None]
    if correct:
        accuracy = 100 * sum(correct) / len(correct)
        console.note(f"Accuracy: {accuracy:.2f}% of the {len(correct)} images that have a label.")
    return 1 if inputs.failed else 0


def embed(
    model_path: Path,
    paths: list[Path],
    device: str,
    rules: Path | None,
    out: Path,
    force: bool,
    same_code: bool,
) -> int:
    """Write the features of the images to `out`.

    Returns:
        The exit status, which is 1 if a file could not be read.
    """
    if out.suffix not in (".npz", ".npy"):
        raise HpcaError(f"--out {out} must end in .npz (features and image names) or .npy (features only)")
    _check_can_write(out, force)
    model = Model.load(model_path, choose_device(device), rules, same_code)
    inputs = _read_images(paths, model)

    features = model.embed_pixels(inputs.images)
    content = io.BytesIO()
    if out.suffix == ".npy":
        np.save(content, features)
    else:
        np.savez(content, features=features, images=np.array(inputs.names))
    write_atomically(out, content.getbuffer())
    console.note(f"Wrote {features.shape[0]} × {features.shape[1]} features to {out}")
    return 1 if inputs.failed else 0


def export(model_path: Path, out: Path, force: bool, rules: Path | None, same_code: bool) -> None:
    """Write the model to `out`, as a file that runs without this package."""
    _check_can_write(out, force)
    model = Model.load(model_path, choose_device("cpu"), rules, same_code)
    model.export(out)
    shape = "×".join(map(str, model.encoder.shape))
    console.note(f"Wrote {out}. It maps N×{shape} pixels from 0 to 1 to the scores of {len(model.classes)} classes.")


def _check_can_write(out: Path, force: bool) -> None:
    if out.exists() and not force:
        raise HpcaError(f"{out} already exists; choose another --out, or add --force to replace it")


def _read_images(paths: list[Path], model: Model) -> PredictionImages:
    """Read the images in the model's size and colour mode, and name each file that cannot be read."""
    with console.bars():
        inputs = read_prediction_images(paths, model.input_format)
    for path, problem in inputs.failed.items():
        console.note(f"error: {path} is {problem}, so it is skipped")
    return inputs
