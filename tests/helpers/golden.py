"""The results of tiny runs of the bundled conditions and rules, obtained through the command alone.

stored/golden.json holds the numbers that release 01eb75d gave, and stored/weights-63c5125.json those of release
63c5125. They are never recorded again: every later release must give them.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.helpers.paths import PROJECT

STORED = PROJECT / "tests/stored"
#: The recorded outputs by study and condition.
GOLDEN = json.loads((STORED / "golden.json").read_text())
_COMMON_FLAGS = ["--seeds=1", "--backend=builtin", "--device=cpu", "--keep-models"]
_CONV_BUDGET = ["network.channels=[6,8]", "readout.epochs=3", "readout.rate=0.01"]
#: The changes that make each study tiny.
BUDGETS = {
    "softhebb": _CONV_BUDGET,
    "modular": _CONV_BUDGET,
    "sharing": ["readout.epochs=3"],
    "beyond": ["network.channels=[6,8]", "readout.epochs=3", "patches.steps=10", "hebbian.batch_size=64"],
    "local": [
        "local.units=96",
        "local.grid=3",
        "hebbian.batch_size=30",
        "hebbian.epochs=2",
        "readout.batch_size=30",
        "readout.epochs=3",
    ],
}
#: The flags that bring back the defaults of release 01eb75d.
EARLIER_DEFAULTS = {
    "softhebb": [],
    "modular": ["--set=augmentation=crop-flip", "--set=zca_images=0"],
    "sharing": [],
    "beyond": ["--allow-flips"],
    "local": [
        "--allow-flips",
        "--set=local.pool_epsilon=1e-5",
        "--set=readout.start=default",
        "--set=readout.dropout=0.1",
    ],
}
_RULES = (
    "softhebb", "hpca", "hpca-sparse", "hpca-online", "hpca-mean", "hpca-per-sample", "bcm", "oja", "sanger", "instar",
    "krotov", "foldiak", "similarity-matching", "trace", "forward-forward", "backprop",
)  # fmt: skip


def find_study(condition):
    """Return the first study that has golden outputs for the condition."""
    return next(study for study, conditions in GOLDEN.items() if condition in conditions)


def sample_features(features):
    """Return the largest magnitude of the features, followed by a few of them."""
    features = features.ravel()
    stride = len(features) // 7 + 1
    return [float(np.abs(features).max()), *features[::stride].tolist()]


def compute_outputs(hpca, study, names, npz, extra_flags=()):
    """Run the conditions, and return each one's weight changes, losses, accuracy and sample of features."""
    flags = [f"--set={change}" for change in BUDGETS[study]] + [f"--only={name}" for name in names]
    hpca("run", study, f"--data={npz}", f"--out={study}", "--scale=paper", *_COMMON_FLAGS, *flags, *extra_flags)
    outputs = {}
    for name in names:
        record = json.loads(Path(f"{study}/trials/{name}.seed0.json").read_text())
        hpca("embed", f"{study}/models/{name}.seed0.safetensors", npz, "--out=features.npy", "--force")
        outputs[name] = {
            "weight_change": record["weight_change"],
            "loss": record["curves"]["loss"],
            "accuracy": record["accuracy"],
            "features": sample_features(np.load("features.npy")),
        }
    return outputs


def assert_same_outputs(actual, expected):
    """Compare one condition's outputs, with tolerances for the rounding of another processor."""
    largest_feature = expected["features"][0]
    assert actual["weight_change"] == pytest.approx(expected["weight_change"], rel=2e-3)
    assert actual["loss"] == pytest.approx(expected["loss"], rel=2e-3, abs=2e-4)
    assert actual["accuracy"] == pytest.approx(expected["accuracy"], abs=3.4)  # One image of the 30.
    assert actual["features"] == pytest.approx(expected["features"], abs=1e-3 * largest_feature)


def compute_weights(hpca, npz):
    """Run every rule, and the controls of each kind of network, and return a few weights of each."""
    small = "network.channels: [4, 5], network.start: uniform, hebbian.step: scaled, hebbian.rate: 0.01"
    short = "hebbian.epochs: 1, hebbian.batch_size: 20, patches.steps: 3, readout.epochs: 1"
    earlier_options = {"foldiak": "{name: foldiak, gain: 1, threshold_rate: 0.1, settling: 4, warm_up: 0}"}
    conditions = [f"r-{rule}: {{rule: {earlier_options.get(rule, rule)}, {small}, {short}}}" for rule in _RULES]
    Path("every.yaml").write_text(f"conditions: {{{', '.join(conditions)}}}")

    names = [f"r-{rule}" for rule in _RULES]
    for rule in ("oja", "hpca-sparse", "backprop"):
        names += [f"r-{rule}-{control}" for control in ("none", "matched", "blind")]
    hpca("run", "every.yaml", f"--data={npz}", "--out=every", *_COMMON_FLAGS, *(f"--only={name}" for name in names))

    weights = {}
    for name in names:
        tensors = load_file(f"every/models/{name}.seed0.safetensors")
        weights[name] = []
        for key in ("0.weight", "1.weight", "1.norm.running_mean"):
            weights[name] += tensors[f"network.layers.{key}"].ravel()[:4].tolist()
    return weights
