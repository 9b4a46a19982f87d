"""Finds how much more memory this process may allocate."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

MIB = 2**20
GIB = 2**30
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def _read_memory_stat(cgroup: Path, counter: str) -> int:
    path = cgroup / "memory.stat"
    if not path.exists():
        return 0
    words = path.read_text().split()
    if counter not in words:
        return 0
    return int(words[words.index(counter) + 1])


def _free_under_cgroups() -> Iterator[float]:
    """Yield the bytes left under the limit of each control group that holds this process, as in a container.

    Only anonymous memory counts as used, since Linux can drop cached file pages.
    """
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2 of cgroups has one hierarchy for all controllers.
            root = _CGROUPS
            limit_file = "memory.max"
            counter = "anon"
        elif "memory" in controllers.split(","):
            root = _CGROUPS / "memory"
            limit_file = "memory.limit_in_bytes"
            counter = "total_rss"
        else:
            continue

        innermost = Path(name.lstrip("/"))
        for relative in (innermost, *innermost.parents):
            cgroup = root / relative
            if not (cgroup / limit_file).exists():
                continue
            limit = (cgroup / limit_file).read_text().strip()
            if limit != "max":
                yield int(limit) - _read_memory_stat(cgroup, counter)


def _free_under_slurm() -> Iterator[float]:
    """Yield the bytes left of a Slurm job's allocation. Slurm gives sizes in MiB, and 0 means the whole node."""
    cores = os.environ.get("SLURM_CPUS_ON_NODE") or os.environ.get("SLURM_CPUS_PER_TASK") or "1"
    for variable, count in (("SLURM_MEM_PER_NODE", "1"), ("SLURM_MEM_PER_CPU", cores)):
        size = os.environ.get(variable, "")
        if not (size.isdigit() and count.isdigit()) or int(size) == 0:
            continue
        usage = psutil.Process().memory_info()
        private_bytes = usage.rss - getattr(usage, "shared", 0)
        yield int(size) * int(count) * MIB - private_bytes


def _free_under_rlimits() -> Iterator[float]:
    """Yield the bytes left under `ulimit -d` and `ulimit -v`."""
    if sys.platform != "linux":
        return
    process = psutil.Process()
    usage = process.memory_info()
    for resource, used in ((psutil.RLIMIT_DATA, usage.data), (psutil.RLIMIT_AS, usage.vms)):
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - used


def free_memory() -> float:
    """Return the free bytes under the tightest limit: the machine's, a container's, a Slurm job's or the process's."""
    available = psutil.virtual_memory().available
    limits = [available, *_free_under_cgroups(), *_free_under_slurm(), *_free_under_rlimits()]
    return max(0, min(limits))


def limit_batch_size(batch_size: int, num_features: int) -> int:
    """Return `batch_size`, or fewer rows if so many with this number of float32 features would take over 512 MiB."""
    return max(1, min(batch_size, 2**27 // num_features))
