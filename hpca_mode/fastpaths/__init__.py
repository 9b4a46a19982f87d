"""Fast paths. Each gives what its plain equation gives, to rounding, and `HPCA_PLAIN=1` turns them all off."""

import os

#: The names of those that were taken. A job clears it, and its records keep what it then holds.
taken: set[str] = set()


def are_on() -> bool:
    return os.environ.get("HPCA_PLAIN", "0") in ("", "0")


def take(name: str) -> bool:
    """Whether to take a fast path that suits its inputs."""
    if are_on():
        taken.add(name)
    return are_on()
