"""What every bundled condition gives on a tiny budget, through the command alone.

stored/golden.json holds the numbers of release 01eb75d, and stored/weights-63c5125.json those of that one.
They are never recorded again: a later release must give them.
"""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from tests.helpers.paths import PROJECT

RECORDED = PROJECT / "tests/stored" / "golden.json"
_CONV = ["network.channels=[6,8]", "readout.epochs=3", "readout.rate=0.01"]
BUDGETS = {
    "softhebb": _CONV,
    "modular": _CONV,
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
#: The flags that undo later revisions of our defaults.
AS_THEN = {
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


def outputs(hpca, study, names, npz, *more):
    """Condition → weight changes, training losses, accuracy, and a few features of the test images."""
    flags = [*(f"--set={change}" for change in BUDGETS[study]), *(f"--only={name}" for name in names)]
    fixed = ["--scale=paper", "--seeds=1", "--backend=builtin", "--device=cpu", "--keep-models"]
    hpca("run", study, f"--data={npz}", f"--out={study}", *fixed, *flags, *more)
    found = {}
    for name in names:
        record = json.loads(Path(f"{study}/trials/{name}.seed0.json").read_text())
        hpca("embed", f"{study}/models/{name}.seed0.safetensors", npz, "--out=features.npy", "--force")
        features = np.load("features.npy").ravel()
        found[name] = {
            "weight_change": record["weight_change"],
            "loss": record["curves"]["loss"],
            "accuracy": record["accuracy"],
            "features": [float(np.abs(features).max()), *features[:: len(features) // 7 + 1].tolist()],
        }
    return found


_RULES = (
    "softhebb", "hpca", "hpca-sparse", "hpca-online", "hpca-mean", "hpca-per-sample", "bcm", "oja", "sanger", "instar",
    "krotov", "foldiak", "similarity-matching", "trace", "forward-forward", "backprop",
)  # fmt: skip


def weights(hpca, npz):
    """Condition → a few of its network's weights, for every rule, and for each kind of learner's controls."""
    small = "network.channels: [4, 5], network.start: uniform, hebbian.step: scaled, hebbian.rate: 0.01"
    short = "hebbian.epochs: 1, hebbian.batch_size: 20, patches.steps: 3, readout.epochs: 1"
    as_then = {"foldiak": "{name: foldiak, gain: 1, threshold_rate: 0.1, settling: 4, warm_up: 0}"}
    conditions = ", ".join(f"r-{rule}: {{rule: {as_then.get(rule, rule)}, {small}, {short}}}" for rule in _RULES)
    Path("every.yaml").write_text(f"conditions: {{{conditions}}}")
    names = [f"r-{rule}" for rule in _RULES]
    names += [
        f"r-{rule}-{kind}" for rule in ("oja", "hpca-sparse", "backprop") for kind in ("none", "matched", "blind")
    ]
    fixed = ["--out=every", "--seeds=1", "--backend=builtin", "--device=cpu", "--keep-models"]
    hpca("run", "every.yaml", f"--data={npz}", *fixed, *(f"--only={name}" for name in names))
    found = {}
    for name in names:
        tensors = load_file(f"every/models/{name}.seed0.safetensors")
        keys = "0.weight", "1.weight", "1.norm.running_mean"
        found[name] = [float(value) for key in keys for value in tensors[f"network.layers.{key}"].ravel()[:4]]
    return found
