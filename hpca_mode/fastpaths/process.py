"""Process-wide settings for how threads wait and how memory is allocated. They affect speed, and never a result."""

import ctypes
import os
import platform

from hpca_mode import fastpaths

#: The environment variables that `prepare_process` sets.
TUNING_VARIABLES = ("OMP_WAIT_POLICY", "THP_MEM_ALLOC_ENABLE")
# Parameters of glibc's `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def prepare_process() -> None:
    """Tune OpenMP and the memory allocator for this process. Call it before torch is imported."""
    # A thread that spins while it waits uses up its time slice on a busy core, and every step then waits for the next.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if not fastpaths.are_enabled():
        return
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # This makes torch ask for huge pages.
    if platform.libc_ver()[0] == "glibc":
        # By default, glibc returns every large freed buffer to the system, and the next step has to page it in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**27)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
