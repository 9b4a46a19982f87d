"""Fast paths: quicker ways to compute some of the plain PyTorch equations, most of them written in C.

Each fast path gives the result of its plain equation, up to rounding. Setting the environment variable `HPCA_PLAIN=1`
turns them all off. This module does not import torch.
"""

import os

#: The names of the fast paths that have been used. Each trial clears this set, and stores the names in its records.
used: set[str] = set()


def are_enabled() -> bool:
    """Return False if `HPCA_PLAIN` has turned the fast paths off."""
    return os.environ.get("HPCA_PLAIN", "0") in ("", "0")


def try_use(name: str) -> bool:
    """Return whether the caller may use a fast path, and if so add its name to `used`.

    Call this last, after checking that the fast path supports the inputs.
    """
    if not are_enabled():
        return False
    used.add(name)
    return True
