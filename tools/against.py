"""`python -m tools.against COMMIT CIFAR10`: the time and the memory of whole commands, that commit's against today's.

The two take turns on one machine, with the same settings, in float32. It prints what results/calibration/release.json
holds, and needs a Unix.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import torch
import typer

from hpca_mode.runs.environment import describe_environment

PROJECT = Path(__file__).resolve().parent.parent
#: Work → the arguments of `hpca run`. A key that a version's defaults differ in is set for both.
WORK = {
    "softhebb": "softhebb --only=softhebb --scale=paper",
    "modular": "modular --only=modular-bcm --scale=paper --set=augmentation=crop-flip --set=data.train_images=1000"
    " --set=data.test_images=200",
    "local": "local --only=lc-linear-readout --scale=paper --set=hebbian.epochs=1 --set=readout.epochs=5"
    " --set=readout.dropout=0",
    "first": "softhebb --only=softhebb",
}


def _measured(code: Path, arguments: str, data: Path, out: Path) -> dict[str, float]:
    """The seconds of each stage and of the command, its peak memory, and the accuracy."""
    flags = f"--data={data}", f"--out={out}", "--seeds=1", "--backend=builtin", "--device=cpu"
    began = time.perf_counter()
    command = subprocess.Popen(
        [sys.executable, "-m", "hpca_mode", "run", *arguments.split(), *flags], cwd=code, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(f"error: `hpca run {arguments}` failed")
    (trial,) = (json.loads(path.read_bytes()) for path in out.glob("trials/*.json"))
    return trial["seconds"] | {
        "command": round(time.perf_counter() - began, 2),
        "peak_gib": round(usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20), 3),
        "accuracy": trial["accuracy"],
    }


def _bandwidth() -> float:
    """GB read and written in a second, by a copy that no cache can hold."""
    source, target = torch.ones(2, 2**27)
    return round(2 * source.nbytes / median(timeit.repeat(lambda: target.copy_(source), number=1, repeat=9)) / 1e9, 1)


def main(
    commit: str,
    cifar10: Path,
    only: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(WORK)}; repeatable.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Runs of each version; the medians count.")] = 1,
) -> None:
    results: dict[str, Any] = {"environment": describe_environment(torch.device("cpu")), "commit": commit}
    with tempfile.TemporaryDirectory() as folder:
        versions = {"then": Path(folder, "then"), "now": PROJECT}
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", PROJECT, versions["then"]], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=versions["then"], check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", "hpca_mode"], cwd=versions["then"], check=True)
        for name in only or WORK:
            runs = [
                {
                    version: _measured(code, WORK[name], cifar10.resolve(), Path(folder, f"{name}-{version}-{turn}"))
                    for version, code in versions.items()
                }
                for turn in range(rounds)
            ]
            results[name] = {"arguments": WORK[name], "rounds": rounds} | {
                version: {key: median(run[version][key] for run in runs) for key in runs[0][version]}
                for version in versions
            }
    results["gb_per_second"] = _bandwidth()  # Last, since a child's peak memory starts at its parent's.
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
