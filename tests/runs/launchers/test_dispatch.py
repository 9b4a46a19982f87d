"""What is checked before any trial starts: that the run fits in memory and on disk, and that there is work to do."""

import shutil
import sys
from types import SimpleNamespace

import psutil
import pytest

from hpca_mode.support import memory
from tests.helpers.runs import OUT
from tests.helpers.samples import written

pytestmark = pytest.mark.medium

SMALL_LIMIT = 2**27


@pytest.fixture(autouse=True)
def _empty_cgroups(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")


def assert_refused_for_memory(tiny_run):
    assert "GiB of memory" in tiny_run("softhebb").refusal()
    assert not OUT.exists()


def test_the_limit_of_a_parent_cgroup_of_version_2_counts(tiny_run):
    written("membership", "0::/job/step\n")
    written("cgroup/job/step/memory.max", "max\n")
    written("cgroup/job/memory.max", f"{2**30}\n")
    written("cgroup/job/memory.stat", f"anon {2**30 - SMALL_LIMIT}\nfile {2**40}\n")
    assert_refused_for_memory(tiny_run)


def test_the_limit_of_a_cgroup_of_version_1_counts(tiny_run):
    written("membership", "3:cpu:/other\n2:memory:/job\n")
    written("cgroup/memory/job/memory.limit_in_bytes", f"{SMALL_LIMIT}\n")
    assert_refused_for_memory(tiny_run)


@pytest.mark.parametrize("variable", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_the_limit_of_a_slurm_job_counts(variable, tiny_run, monkeypatch):
    monkeypatch.setenv(variable, "64")
    assert_refused_for_memory(tiny_run)


@pytest.mark.skipif(sys.platform != "linux", reason="psutil reads limits on Linux only")
def test_the_limit_of_ulimit_counts(tiny_run, monkeypatch):
    def rlimit(process, resource):
        return (SMALL_LIMIT if resource == psutil.RLIMIT_DATA else -1), -1

    monkeypatch.setattr(psutil.Process, "rlimit", rlimit)
    assert_refused_for_memory(tiny_run)


def test_too_little_disk_is_refused(tiny_run, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=30_000))
    assert "GiB of disk" in tiny_run("softhebb", "--feature-memory=0").refusal()


def test_a_finished_slurm_run_needs_no_gpu_on_the_login_node(tiny_run, monkeypatch):
    pytest.importorskip("submitit")
    tiny_run("softhebb", "--only=softhebb")
    monkeypatch.setattr(shutil, "which", lambda name: name)
    outcome = tiny_run("softhebb", "--only=softhebb", "--launcher=slurm", "--device=cuda:99")
    assert outcome.status == 0, outcome.err
    assert "0 trials to run" in outcome.err
