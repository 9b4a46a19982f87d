"""`python -m tools.peak IMAGES STUDY[:CONDITION]…`: full-size trials' memory estimates and measured peaks, in GiB."""

import json
import multiprocessing
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hpca_mode.config.study_file import load_study
from hpca_mode.data import sources
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.runs.execute import execute
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support.memory import GIB
from hpca_mode.training import capacity
from hpca_mode.training.runtime import Runtime

SHORT = ["readout.epochs=1", "hebbian.epochs=1", "patches.steps=2"]


def status(key: str) -> int:
    return int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def measure(study: str, name: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        images = np.random.default_rng(0).integers(256, size=(count + 30, 32, 32, 3), dtype=np.uint8)
        labels = np.arange(len(images)) % 3
        data = Path(folder, "data.npz")
        np.savez(data, x_train=images[:count], y_train=labels[:count], x_test=images[count:], y_test=labels[count:])
        where: dict[str, Any] = {"backend": "builtin", "device": "cpu", "out": Path(folder, "out")}
        plan = make_plan(Request(study, "paper", str(data), [name], 1, SHORT, **where))
        plan = replace(plan, study=replace(plan.study, spaces={}, other_space=None))  # Untuned.
        needs, before = capacity.estimate(plan.conditions[name], sources.load(str(data)), Runtime()), status("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
        assert execute(plan)[1] == 0
    sizes = {"estimate": needs.memory + sum(needs.stores), "peak": status("VmHWM") - before}
    print(json.dumps({"condition": f"{study}:{name}"} | {key: round(size / GIB, 2) for key, size in sizes.items()}))


if __name__ == "__main__":
    prepare_process()
    torch.optim.Adam([torch.ones(1)])  # Its first use imports much of torch, which each process would do again.
    for study, _, only in (word.partition(":") for word in sys.argv[2:]):
        for name in [only] if only else [name for name, entry in load_study(study).entries.items() if entry]:
            # A process each, so that none reuses what another has freed.
            process = multiprocessing.get_context("fork").Process(target=measure, args=(study, name, int(sys.argv[1])))
            process.start()
            process.join()
