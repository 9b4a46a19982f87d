"""`python -m tools.same_weights COMMIT` checks that every bundled condition still gives that commit's weights.

Both versions run through their command line, on this machine and with a tiny budget, and their saved models are
compared bit for bit. Run it after a change that should move no result.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from safetensors.numpy import load_file

from tools.checkout import PROJECT, check_out

_SHORT = ["readout.epochs=2", "patches.steps=4", "patches.count=2000", "hebbian.epochs=2", "hebbian.batch_size=16"]
#: The settings that make each study small. The second layer stays wide enough for the fast paths.
_BUDGETS = {
    "league": ["network.channels=[6,8]", "data.train_images=48", "data.test_images=24"],
    "softhebb": ["network.channels=[64,96,8]"],
    "modular": ["network.channels=[64,96,8]"],
    "local": ["local.units=96", "local.grid=3", "readout.hidden=8", "readout.batch_size=32"],
    "beyond": ["network.channels=12"],
    "sharing": [],
}


def _write_data(path: Path) -> None:
    generator = np.random.default_rng(0)
    images = generator.integers(256, size=(72, 8, 8, 3), dtype=np.uint8).repeat(2, 1).repeat(2, 2)
    labels = np.arange(72) % 3
    np.savez(path, x_train=images[:48], y_train=labels[:48], x_test=images[48:], y_test=labels[48:])


def _run_study(checkout: Path, name: str, backend: str, data: Path, out: Path) -> None:
    """Run each of the study's conditions with its controls, untuned, and keep the models."""
    study = yaml.safe_load((checkout / "runners" / f"{name}.yaml").read_bytes())
    for key in ("tune", "evaluate", "recorded"):
        study.pop(key, None)
    study_file = out.with_suffix(".yaml")
    study_file.write_text(yaml.safe_dump(study, sort_keys=False))

    command = [sys.executable, "-m", "hpca_mode", "run", str(study_file), "--keep-models"]
    for condition, settings in study["conditions"].items():
        if settings:  # An empty entry is itself a control.
            command += [f"--only={condition}{suffix}" for suffix in ("", "-none", "-matched", "-blind")]
    command += [f"--set={setting}" for setting in (*_SHORT, *_BUDGETS[name])]
    command += [f"--data={data}", f"--out={out}", f"--backend={backend}"]
    command += ["--scale=paper", "--seeds=1", "--device=cpu", "--jobs=1"]
    subprocess.run(command, cwd=checkout, check=True, stdout=subprocess.DEVNULL)


def _have_same_tensors(first_path: Path, second_path: Path) -> bool:
    first = load_file(first_path)
    second = load_file(second_path)
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def main(commit: str) -> int:
    """Print the models that differ from those of the commit, and return 1 if there are any."""
    runs = [(study, "builtin") for study in _BUDGETS] + [("softhebb", "vendor"), ("modular", "vendor")]
    compared = 0
    different = 0
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder, "earlier")
        check_out(commit, earlier)
        subprocess.run([sys.executable, "-m", "hpca_mode", "patches", "checkout"], cwd=earlier, check=True)
        data = Path(folder, "data.npz")
        _write_data(data)

        for study, backend in runs:
            before = Path(folder, f"{study}-{backend}-before")
            after = Path(folder, f"{study}-{backend}-after")
            _run_study(earlier, study, backend, data, before)
            _run_study(PROJECT, study, backend, data, after)
            for model in sorted(before.glob("models/*.safetensors")):
                compared += 1
                if not _have_same_tensors(model, after / "models" / model.name):
                    different += 1
                    print(f"{study}, {backend}: {model.name} differs")

    print(f"{different} of {compared} models differ from those of {commit}.")
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
