"""`python -m tests.peak STUDY CONDITION IMAGES`: a full-size trial's memory estimate and its measured peak, in GiB."""

import json
import re
import sys
import tempfile
from pathlib import Path

from hpca_mode.support.memory import GIB, keep_freed_memory


def status(key):
    return int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def main(study, name, count):
    keep_freed_memory()
    from hpca_mode.learn import capacity
    from hpca_mode.runs.execute import execute
    from hpca_mode.runs.plan import Request, make_plan
    from tests.samples import save_npz, stripes

    with tempfile.TemporaryDirectory() as folder:
        (train, labels), (test, test_labels) = stripes(int(count), side=32), stripes(30, seed=1, side=32)
        data = save_npz(Path(folder, "data.npz"), x_train=train, y_train=labels, x_test=test, y_test=test_labels)
        short = ["readout.epochs=1", "hebbian.epochs=1", "patches.steps=2"]
        plan = make_plan(
            Request(
                study, "paper", str(data), [name], 1, short, backend="builtin", device="cpu", out=Path(folder, "out")
            )
        )
        needs, before = capacity.estimate(plan.conditions[name], plan.data(None), "float32"), status("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
        assert execute(plan)[1] == 0
    print(json.dumps({"estimate": (needs.memory + sum(needs.stores)) / GIB, "peak": (status("VmHWM") - before) / GIB}))


if __name__ == "__main__":
    main(*sys.argv[1:])
