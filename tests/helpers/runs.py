"""Helpers for tests that run the `hpca` command and read its run folder."""

import csv
import sys
import time
from pathlib import Path

from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.launchers import worker
from tests.helpers.samples import TINY

OUT = Path("out")


def rows(folder=OUT):
    """Return the rows of a folder's runs.csv."""
    with (folder / "runs.csv").open() as file:
        return list(csv.DictReader(file))


def results(folder=OUT):
    """Return the numbers of each trial, by condition and seed, for comparing two runs exactly."""
    return {
        (record.condition, record.seed): (record.accuracy, record.weight_change, record.curves)
        for record in RunFolder(folder).read_records()
    }


def snapshot():
    """Return the content of every file in the run folder."""
    return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}


def command(npz, out, *flags):
    """Return the arguments of a real `hpca run` process, whose readout lasts long enough to be interrupted."""
    settings = TINY["conv"] | {"readout.epochs": 60}
    arguments = [sys.executable, "-m", "hpca_mode", "run", "softhebb"]
    arguments += [f"--data={npz}", f"--out={out}", "--backend=builtin", "--device=cpu"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]
    return [*arguments, *flags]


def interrupt_third_job(monkeypatch):
    """Make the third job that starts raise KeyboardInterrupt, and return the list that collects the started jobs."""
    started_jobs = []
    run_job = worker.run_job

    def run_or_interrupt(context, job, device):
        started_jobs.append(job)
        if len(started_jobs) == 3:
            raise KeyboardInterrupt
        run_job(context, job, device)

    monkeypatch.setattr(worker, "run_job", run_or_interrupt)
    return started_jobs


def wait_for(is_ready):
    """Wait until the function returns true, and fail after five minutes."""
    deadline = time.monotonic() + 300
    while not is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.02)
