"""Which code computed a trial."""

import hashlib
from functools import cache
from pathlib import Path

from hpca_mode.support.files import PACKAGE, ROOT, fingerprint

#: The package's files and folders that cannot change a trial's numbers. Everything else counts, so a new file does.
_NOT_COMPUTING = (
    # They show results, or take commands.
    "report",
    "cli",
    "config/display.py",
    "support/console.py",
    "runs/cost.py",
    "runs/describe.py",
    "runs/status.py",
    "runs/tables.py",
    # No trial runs them.
    "bench",
    "checks.py",
    "conv2d.py",
    "transformer.py",
    # A wheel's copy of files that a checkout keeps outside the package.
    "bundled",
    # Each machine's build of fastpaths/c.
    "fastpaths/built",
)
#: What Python, editors and `patch` leave beside the source.
_LEFT_OVER = "~", ".pyc", ".bak", ".orig", ".rej"


def _digests(folder: Path, without: tuple[str, ...] = ()) -> dict[str, str]:
    """Of each file at any depth, whichever line endings it was checked out with."""
    digests = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        hidden = any(part.startswith((".", "#")) or part == "__pycache__" for part in name.parts)
        if hidden or path.name.endswith(_LEFT_OVER) or any(map(name.is_relative_to, without)):
            continue
        if path.is_file():
            digests[name.as_posix()] = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    return digests


@cache
def revision() -> str:
    """A digest of the files that a trial's numbers depend on. It needs no git, so a wheel has the same one."""
    return fingerprint(_digests(PACKAGE, _NOT_COMPUTING), _digests(ROOT / "patches"))[:8]
