"""`python -m tools.peak IMAGES STUDY[:CONDITION]…` compares the estimate of a trial's memory with its real peak.

The networks have their full size, and the figures are in GiB. It needs Linux.
"""

import json
import multiprocessing
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from hpca_mode.config.study_file import load_study
from hpca_mode.data.sources import load_dataset
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.runs.execute import execute
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support.memory import GIB
from hpca_mode.training.resources import estimate_resources
from hpca_mode.training.runtime import Runtime

_SHORT = ["readout.epochs=1", "hebbian.epochs=1", "patches.steps=2"]
_TEST_IMAGES = 30


def _read_process_bytes(key: str) -> int:
    (kib,) = re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024


def _write_data(path: Path, count: int) -> None:
    images = np.random.default_rng(0).integers(256, size=(count + _TEST_IMAGES, 32, 32, 3), dtype=np.uint8)
    labels = np.arange(len(images)) % 3
    np.savez(path, x_train=images[:count], y_train=labels[:count], x_test=images[count:], y_test=labels[count:])


def _measure_trial(study: str, condition: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.npz")
        _write_data(data, count)
        request = Request(
            study,
            scale="paper",
            data=str(data),
            only=[condition],
            seeds=1,
            changes=_SHORT,
            backend="builtin",
            device="cpu",
            out=Path(folder, "out"),
        )
        plan = make_plan(request)
        untuned_study = replace(plan.study, search_spaces={}, default_search_space=None)
        plan = replace(plan, study=untuned_study)
        estimate = estimate_resources(plan.conditions[condition], load_dataset(str(data)), Runtime())

        before = _read_process_bytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # This resets the peak to the current size.
        _, failures = execute(plan)
    if failures:
        sys.exit(f"error: {study}:{condition} failed")

    estimated_bytes = estimate.memory_bytes + sum(estimate.store_bytes)
    peak_bytes = _read_process_bytes("VmHWM") - before
    sizes = {"estimate": round(estimated_bytes / GIB, 2), "peak": round(peak_bytes / GIB, 2)}
    print(json.dumps({"condition": f"{study}:{condition}"} | sizes))


def main(images: str, *targets: str) -> None:
    """Print a line of JSON for each condition."""
    prepare_process()
    torch.optim.Adam([torch.ones(1)])  # Its first use imports much of torch, which each process would do again.
    for target in targets:
        study, _, only = target.partition(":")
        conditions = [only] if only else [name for name, entry in load_study(study).entries.items() if entry]
        for condition in conditions:
            # Each trial has a process of its own, so that none reuses memory that another has freed.
            fork = multiprocessing.get_context("fork")
            process = fork.Process(target=_measure_trial, args=(study, condition, int(images)))
            process.start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
