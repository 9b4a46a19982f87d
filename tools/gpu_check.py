"""`make gpu-check` runs the CUDA tests, the benchmark and a seed on each backend, in ten minutes and with no network.

The record names no path, user or host. It is written after every step, and says which steps failed or ran out of time.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import psutil
import torch
import typer

from hpca_mode.errors import HpcaError
from hpca_mode.runs.environment import describe_environment
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.files import write_atomically
from hpca_mode.support.revision import revision
from hpca_mode.upstream.patching.checkout import get_upstream
from tools.checkout import PROJECT

#: Seconds for the four steps. The rest of the ten minutes is for `make results`.
MAX_SECONDS = 540
TESTS = ["tests/training/test_cuda.py"]
BENCH = ["--only=softhebb", "--only=modular", "--only=local", "--rounds=3"]
SEED = ["softhebb", "--only=softhebb", "--scale=paper", "--seeds=1"]


class UnfinishedStep(Exception):
    """A step failed or ran out of time. The message goes into the record."""


def _run_module(arguments: list[str], deadline: float, output: Path, accepted: tuple[int, ...] = (0,)) -> None:
    with output.open("wb") as file:
        process = psutil.Popen([sys.executable, "-m", *arguments], cwd=PROJECT, stdout=file)
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
    except psutil.TimeoutExpired:
        for child in (*process.children(recursive=True), process):
            child.kill()
        raise UnfinishedStep("ran out of time") from None
    if status not in accepted:
        raise UnfinishedStep(f"ended with status {status}")


def _run_tests(folder: Path, deadline: float) -> dict[str, Any]:
    report = folder / "tests.xml"
    log = folder / "tests.log"
    try:
        _run_module(["pytest", "-q", f"--junitxml={report}", *TESTS], deadline, log, accepted=(0, 1))
    finally:
        sys.stdout.buffer.write(log.read_bytes())
    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = [case.get("name") for case in cases if case.find("failure") is not None or case.find("error") is not None]
    skipped = sum(case.find("skipped") is not None for case in cases)
    return {"passed": len(cases) - len(failed) - skipped, "skipped": skipped, "failed": failed}


def _run_seed(folder: Path, deadline: float, device: str, data: str, backend: str) -> dict[str, Any]:
    arguments = [*SEED, f"--backend={backend}"]
    flags = f"--device={device}", f"--data={data}", f"--out={folder / backend}"
    _run_module(["hpca_mode", "run", *arguments, *flags], deadline, folder / "run.log")
    run = RunFolder(folder / backend)
    (trial,) = run.read_records()
    return {
        "arguments": arguments,
        "data": run.read_spec().data.name,
        "accuracy": trial.accuracy,
        "seconds": trial.seconds,
    }


def _run_vendor_seed(folder: Path, deadline: float, device: str, data: str) -> dict[str, Any]:
    """Run the seed on the upstream's own code, which the README's commands use wherever it is checked out."""
    if not get_upstream("softhebb").is_checked_out:
        raise UnfinishedStep("needs the upstreams (`make vendor`)")
    return _run_seed(folder, deadline, device, data, "vendor")


def _run_benchmark(folder: Path, deadline: float, device: str) -> dict[str, Any]:
    _run_module(["hpca_mode", "bench", *BENCH, f"--device={device}", "--json"], deadline, folder / "bench.json")
    return dict(json.loads((folder / "bench.json").read_bytes()))


def check(device: str, data: str, results: Path) -> bool:
    """Run the steps, write their record below `results`, and return whether all of them succeeded."""
    deadline = time.monotonic() + MAX_SECONDS
    environment = describe_environment(torch.device(device))
    hardware_words = re.findall(r"[a-z0-9]+", environment["hardware"].lower())
    path = results / "gpu" / f"{'-'.join(hardware_words)}.json"
    steps: dict[str, Callable[[Path], dict[str, Any]]] = {
        "tests": lambda folder: _run_tests(folder, deadline),
        "seed": lambda folder: _run_seed(folder, deadline, device, data, "builtin"),
        "bench": lambda folder: _run_benchmark(folder, deadline, device),
        "vendor_seed": lambda folder: _run_vendor_seed(folder, deadline, device, data),
    }
    outcomes: dict[str, dict[str, Any]] = {name: {"unfinished": "was not reached"} for name in steps}
    with tempfile.TemporaryDirectory() as folder:
        for name, step in steps.items():
            try:
                outcomes[name] = step(Path(folder))
            except UnfinishedStep as reason:
                outcomes[name] = {"unfinished": str(reason)}
                print(f"The step `{name}` {reason}.", file=sys.stderr)
            record = {"environment": environment, "revision": revision(), **outcomes}
            write_atomically(path, json.dumps(record, indent=2) + "\n")
    print(f"The record is {path}.")
    return not any("unfinished" in step or step.get("failed") for step in outcomes.values())


def main(
    data: Annotated[Path | None, typer.Option(exists=True, help="A copy of CIFAR-10 for the full seed.")] = None,
) -> None:
    """Check this machine's GPU, and update the docs with the record."""
    if not torch.cuda.is_available():
        raise HpcaError("torch sees no CUDA GPU on this machine, so nothing was checked and no record was written")
    if data is None:
        print("The full seed takes the 5,000 embedded digits. For one of the paper's rows, give DATA=PATH to CIFAR-10.")
    went_well = check("cuda", str(data.resolve()) if data else "mnist-5k", PROJECT / "results")
    subprocess.run([sys.executable, "-m", "tools.results"], cwd=PROJECT, check=True)
    raise typer.Exit(int(not went_well))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    try:
        app(prog_name="python -m tools.gpu_check")
    except HpcaError as error:
        sys.exit(f"error: {error}")
