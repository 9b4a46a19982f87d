"""Helpers for comparing the C routines with plain PyTorch, and for catching their stray memory accesses."""

import ctypes
import math
import mmap
import os
import sys
from unittest.mock import patch

import torch
from hypothesis import strategies as st

from hpca_mode import fastpaths
from hpca_mode.fastpaths.rows import LazyRows

#: Sizes on both sides of every vector width.
SIZES = st.integers(1, 70)
#: The same, or sizes that need several tasks.
SMALL_OR_LARGE_SIZES = SIZES | st.integers(500, 1100)


def allocate_guarded(*shape):
    """Return a tensor of NaNs that ends right before an inaccessible page.

    A routine that reads a value before writing it then gives NaN, and one that reads past the end crashes the tests.
    """
    size = 4 * math.prod(shape)
    guard_offset = math.ceil(size / mmap.PAGESIZE) * mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, guard_offset + mmap.PAGESIZE), dtype=torch.float32)
    if sys.platform != "win32":
        status = ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.data_ptr() + guard_offset), mmap.PAGESIZE, 0)
        assert status == 0
    return memory[(guard_offset - size) // 4 : guard_offset // 4].view(shape).fill_(torch.nan)


def guarded_randn(*shape, seed=0):
    return allocate_guarded(*shape).normal_(generator=torch.Generator().manual_seed(seed + sum(shape)))


def fast_and_plain(compute, fast_path):
    """Return the results of `compute()` with the fast paths on and off, after checking that `fast_path` was used."""
    fastpaths.used.clear()
    fast = compute()
    assert fast_path in fastpaths.used
    with patch.dict(os.environ, HPCA_PLAIN="1"):
        return fast, compute()


def random_lazy_rows(count, width, scaled, dropped):
    """Select `count` rows of a small table at random, optionally with scaling and with dropout."""
    generator = torch.Generator().manual_seed(count)
    indices = torch.randint(9, (count,), generator=generator)
    scaling = (guarded_randn(width), guarded_randn(width, seed=1)) if scaled else None
    rows = LazyRows(guarded_randn(9, width), indices, scaling)
    return rows.with_half_dropout(generator) if dropped else rows
