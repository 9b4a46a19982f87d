"""Fast paths: quicker ways to compute some of the plain PyTorch equations, most of them written in C.

Each fast path gives the result of its plain equation, up to rounding. Setting the environment variable `HPCA_PLAIN=1`
turns them all off. This module does not import torch.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: The names of the fast paths that have been used. Each trial clears this set, and stores the names in its records.
used: set[str] = set()
_is_disabled = ContextVar("is_disabled", default=False)


def are_enabled() -> bool:
    """Return False if `HPCA_PLAIN` or `disabled` has turned the fast paths off."""
    return not _is_disabled.get() and os.environ.get("HPCA_PLAIN", "0") in ("", "0")


@contextmanager
def disabled() -> Iterator[None]:
    """Turn the fast paths off inside the `with` block."""
    token = _is_disabled.set(True)
    try:
        yield
    finally:
        _is_disabled.reset(token)


def try_use(name: str) -> bool:
    """Return whether the caller may use a fast path, and if so add its name to `used`.

    Call this last, after checking that the fast path supports the inputs.
    """
    if not are_enabled():
        return False
    used.add(name)
    return True
