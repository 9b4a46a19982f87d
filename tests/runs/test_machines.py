"""Memory limits, Slurm's options, and large folders."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.evaluation.readouts import head as readout
from hpca_mode.runs import cost
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.launchers import slurm
from hpca_mode.support import memory
from tests.helpers.paths import PROJECT
from tests.helpers.runs import OUT, rows
from tests.helpers.samples import written


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("90", 90),
        ("04:00:00", 240),
        ("30:01", 31),
        ("2-00", 2880),
        ("1-02:03", 1563),
        ("1-02:03:04", 1564),
        ("100:00:00", 6000),
    ],
)
def test_slurms_times(text, minutes):
    assert slurm.parse_minutes(text) == minutes


def test_slurms_options_are_typed_as_submitit_types_them(monkeypatch):
    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)
    found = slurm.parameters(
        ["use_srun=false", "exclusive=true", "partition=7", "cpus-per-task=2", "time=1:00:00", "mem=4000"]
    )
    keys = "use_srun", "exclusive", "partition", "cpus_per_task", "time", "mem"
    assert [found[key] for key in keys] == [False, True, "7", 2, 60, "4000"]
    for flag in ("time=4h", "time=0", "nodes=many", "use_srun=perhaps"):
        with pytest.raises(HpcaError, match=flag):
            slurm.parameters([flag])


def test_an_error_from_outside_never_deletes_a_checkpoint(tiny_run, monkeypatch):
    flags, epochs, train = ("softhebb", "--only=softhebb"), [], readout.train_epoch
    monkeypatch.setattr("hpca_mode.training.checkpoint.INTERVAL", 0)

    def preempted(*arguments):
        epochs.append(arguments[5])
        if len(epochs) == 3:
            raise TypeError("as a launcher's signal handler might")
        return train(*arguments)

    monkeypatch.setattr(readout, "train_epoch", preempted)
    assert (tiny_run(*flags).status, tiny_run(*flags).status, epochs) == (1, 0, [0, 1, 2, 2])


@pytest.mark.parametrize("limit", ["cgroup 2", "cgroup 1", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "rlimit"])
def test_a_limit_on_memory_refuses_a_run_before_it_starts(limit, tiny_run, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    if limit == "cgroup 2":  # The limit is on an ancestor.
        written("membership", "0::/job/step\n")
        written("cgroup/job/step/memory.max", "max\n")
        written("cgroup/job/memory.max", f"{2**30}\n")
        written("cgroup/job/memory.stat", f"anon {2**30 - 2**27}\nfile {2**40}\n")
    elif limit == "cgroup 1":
        written("membership", "3:cpu:/other\n2:memory:/job\n")
        written("cgroup/memory/job/memory.limit_in_bytes", f"{2**27}\n")
    elif limit == "rlimit":
        if sys.platform != "linux":
            pytest.skip("psutil reads limits on Linux only")
        monkeypatch.setattr(
            psutil.Process, "rlimit", lambda self, kind: (2**27 if kind == psutil.RLIMIT_DATA else -1, -1)
        )
    else:
        monkeypatch.setenv(limit, "64")
    assert "GiB of memory" in tiny_run("softhebb").refusal() and not OUT.exists()


def test_saving_a_trial_reads_no_other_record(tiny_run, monkeypatch):
    tiny_run("softhebb", "--only=softhebb", "--seeds=3")
    record = RunFolder(OUT).record("softhebb", 1)
    monkeypatch.setattr(RunFolder, "record", pytest.fail)
    RunFolder(OUT).save(record.model_copy(update={"accuracy": 1.5}))
    assert len(rows()) == 3 and [row["accuracy"] for row in rows() if row["seed"] == "1"] == ["1.5"]


def test_ctrl_c_during_the_imports_is_quiet():
    script = f"""import os, sys
stop = lambda: os.kill(os.getpid(), {signal.SIGINT:d})
sys.addaudithook(lambda event, names: event == "import" and names[0] == "typer" and stop())
from hpca_mode.__main__ import main
main()"""
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, preexec_fn=restore)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize(("given", "wanted"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_threads_are_told_to_sleep_while_they_wait_before_torch_loads(given, wanted):
    script = """import os, sys
report = lambda: print(os.environ.get("OMP_WAIT_POLICY"), flush=True) or os._exit(0)
sys.addaudithook(lambda event, names: event == "import" and names[0] == "torch" and report())
from hpca_mode.__main__ import main
main()"""
    others = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    done = subprocess.run([sys.executable, "-c", script, "run", "softhebb"], capture_output=True, env=others | given)
    assert done.stdout.decode().split() == [wanted]


@pytest.mark.parametrize(
    ("seconds", "words"), [(0.9, "a second"), (20, "20 seconds"), (100, "2 minutes"), (7200, "2.0 hours")]
)
def test_a_short_run_is_not_announced_as_minutes(seconds, words):
    assert cost.in_words(seconds) == words


def measured(study, name, train):
    """GiB: the estimate, and the peak that `python -m tools.peak` saw."""
    done = subprocess.run(
        [sys.executable, "-m", "tools.peak", str(train), f"{study}:{name}"],
        cwd=PROJECT,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize(
    ("study", "name"),
    [("softhebb", "softhebb-hpca"), ("modular", "modular-bcm-common"), ("local", "lc-linear-readout")],
)
def test_the_memory_estimate_is_an_upper_bound_and_not_a_wild_one(study, name):
    found = measured(study, name, 128)
    assert found["peak"] < found["estimate"] < 1 + 3 * found["peak"]
