"""How our own processes wait for work and ask the system for memory. Neither changes a number."""

import ctypes
import os
import platform

from hpca_mode import fastpaths as kernels

#: From malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def prepare_process() -> None:
    """Before torch loads."""
    # A thread that spins while it waits uses up its turn on a busy core, and then every step waits for its next turn.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if not kernels.are_on():
        return
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks for huge pages.
    if platform.libc_ver()[0] == "glibc":
        # It would give back every large buffer that is freed, and the next step would fault it in again.
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**27)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**28)
