"""`python -m tools.against COMMIT CIFAR10` compares the time and memory of whole commands with that commit's.

The two versions take turns on one machine, with the same settings, in float32. The output is JSON, in the form of
results/calibration/release.json. It needs a Unix system.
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

from hpca_mode.bench.timing import max_rss_to_gib
from hpca_mode.runs.environment import describe_environment
from tools.checkout import PROJECT, check_out

#: The arguments of `hpca run` for each workload. A setting whose default differs between versions is set for both.
WORKLOADS = {
    "softhebb": "softhebb --only=softhebb --scale=paper",
    "modular": "modular --only=modular-bcm --scale=paper --set=augmentation=crop-flip --set=data.train_images=1000"
    " --set=data.test_images=200",
    "local": "local --only=lc-linear-readout --scale=paper --set=hebbian.epochs=1 --set=readout.epochs=5"
    " --set=readout.dropout=0",
    "first": "softhebb --only=softhebb",
}


def _measure_run(checkout: Path, arguments: str, data: Path) -> dict[str, float]:
    """Return the seconds of each stage and of the whole command, its peak memory, and the accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = [sys.executable, "-m", "hpca_mode", "run", *arguments.split()]
        command += [f"--data={data}", f"--out={out}", "--seeds=1", "--backend=builtin", "--device=cpu"]
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"error: `hpca run {arguments}` failed")
        (record_path,) = out.glob("trials/*.json")
        record = json.loads(record_path.read_bytes())
    return record["seconds"] | {
        "command": round(seconds, 2),
        "peak_gib": round(max_rss_to_gib(usage.ru_maxrss), 3),
        "accuracy": record["accuracy"],
    }


def _compare(checkouts: dict[str, Path], arguments: str, data: Path, rounds: int) -> dict[str, Any]:
    runs: dict[str, list[dict[str, float]]] = {version: [] for version in checkouts}
    for _ in range(rounds):
        for version, checkout in checkouts.items():
            runs[version].append(_measure_run(checkout, arguments, data))

    result: dict[str, Any] = {"arguments": arguments, "rounds": rounds}
    for version, measurements in runs.items():
        result[version] = {key: median(run[key] for run in measurements) for key in measurements[0]}
    return result


def _measure_bandwidth() -> float:
    """Return the GB read and written per second by a copy that is too large for any cache."""
    source, target = torch.ones(2, 2**27)
    seconds = median(timeit.repeat(lambda: target.copy_(source), number=1, repeat=9))
    return round(2 * source.nbytes / seconds / 1e9, 1)


def main(
    commit: str,
    cifar10: Path,
    only: Annotated[list[str] | None, typer.Option(help=f"One of {', '.join(WORKLOADS)}; repeatable.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="The runs of each version, whose medians are reported.")] = 1,
) -> None:
    """Time whole commands under COMMIT and under the working tree."""
    results: dict[str, Any] = {"environment": describe_environment(torch.device("cpu")), "commit": commit}
    with tempfile.TemporaryDirectory() as folder:
        checkouts = {"then": Path(folder, "then"), "now": PROJECT}
        check_out(commit, checkouts["then"])
        for name in only or WORKLOADS:
            results[name] = _compare(checkouts, WORKLOADS[name], cifar10.resolve(), rounds)
    # This comes last, since a child process's peak memory starts at its parent's.
    results["gb_per_second"] = _measure_bandwidth()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
