"""Helpers for tests that run the `hpca` command and read its run folder."""

import csv
import sys
import time
from pathlib import Path

from hpca_mode.runs.folder import RunFolder
from tests.helpers.samples import TINY

OUT = Path("out")


def rows(folder=OUT):
    with (folder / "runs.csv").open() as file:
        return list(csv.DictReader(file))


def results(folder=OUT):
    return {
        (one.condition, one.seed): (one.accuracy, one.weight_change, one.curves) for one in RunFolder(folder).records()
    }


def snapshot():
    return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}


def command(npz, out, *flags):
    sets = [f"--set={key}={value}" for key, value in (TINY["conv"] | {"readout.epochs": 60}).items()]
    return [
        sys.executable,
        "-m",
        "hpca_mode",
        "run",
        "softhebb",
        f"--data={npz}",
        f"--out={out}",
        "--backend=builtin",
        "--device=cpu",
        *sets,
        *flags,
    ]


def wait_for(ready):
    deadline = time.monotonic() + 300
    while not ready():
        assert time.monotonic() < deadline
        time.sleep(0.02)
