"""`hpca predict` and `embed`"""

import io
from pathlib import Path

import numpy as np
import torch

from hpca_mode import console
from hpca_mode.commands.output import print_json
from hpca_mode.data.loose import read_loose
from hpca_mode.data.pixels import check_fits
from hpca_mode.errors import HpcaError
from hpca_mode.files import write_atomically
from hpca_mode.model import Model
from hpca_mode.report.tables import as_csv
from hpca_mode.runs.environment import choose_device


def _open(model_path: Path, paths: list[Path], device: str) -> tuple[Model, list[str], np.ndarray, int]:
    """The last value is the exit status: 1 where some file could not be read."""
    model = Model.load(model_path, choose_device(device))
    with console.bars():
        names, images, failed = read_loose(paths, model.encoder.shape)
    for path, why in failed.items():
        console.note(f"error: {path} is {why}, and is left out")
    return model, names, images, int(bool(failed))


def predict(model_path: Path, paths: list[Path], device: str, as_json: bool) -> int:
    model, names, images, status = _open(model_path, paths, device)
    rows = [
        {"image": name, "class": model.classes[shares.argmax()], "probability": round(float(shares.max()), 6)}
        for name, shares in zip(names, model.probabilities(images), strict=True)
    ]
    if as_json:
        print_json(rows)
    else:
        print(as_csv(rows), end="")
    return status


def embed(model_path: Path, paths: list[Path], device: str, out: Path, force: bool) -> int:
    if out.suffix not in (".npz", ".npy"):
        raise HpcaError(f"--out {out} must end in .npz (features and names) or .npy (features alone)")
    if out.exists() and not force:
        raise HpcaError(f"{out} exists; give another --out, or --force to replace it")
    model, names, images, status = _open(model_path, paths, device)
    check_fits(8 * len(images) * model.encoder.width, f"the features of {len(images):,} images")
    features, content = model.encoder.embed(torch.from_numpy(images)).numpy(), io.BytesIO()
    if out.suffix == ".npy":
        np.save(content, features)
    else:
        np.savez(content, features=features, images=np.array(names))
    write_atomically(out, content.getbuffer())
    console.note(f"Wrote {features.shape[0]} × {features.shape[1]} features to {out}")
    return status
