"""Identifies the version of our code that computed a trial."""

import hashlib
from functools import cache
from pathlib import Path

from hpca_mode.support.files import PACKAGE, ROOT, fingerprint

#: The package's files and folders that cannot change a trial's numbers. Everything else counts, so a new file does.
_NOT_COMPUTING = (
    # They show results, or take commands.
    "report",
    "cli",
    "config/flat_settings.py",
    "config/reference.py",
    "support/console.py",
    "runs/cost.py",
    "runs/describe.py",
    "runs/provenance.py",
    "runs/status.py",
    "runs/tables.py",
    "runs/trial_log.py",
    # No trial runs them.
    "bench",
    "checks.py",
    "export.py",
    "nn",
    "transformer.py",
    # A wheel's copy of files that a checkout keeps outside the package.
    "bundled",
    # Each machine's build of fastpaths/c.
    "fastpaths/built",
)
#: What Python, editors and `patch` leave beside the source.
_IGNORED_SUFFIXES = ("~", ".pyc", ".bak", ".orig", ".rej")


def _hash_files(folder: Path, excluded: tuple[str, ...] = ()) -> dict[str, str]:
    """Return a hash of each file at any depth, which does not depend on its line endings."""
    digests = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        is_hidden = any(part.startswith((".", "#")) or part == "__pycache__" for part in name.parts)
        is_excluded = any(name.is_relative_to(prefix) for prefix in excluded)
        if is_hidden or is_excluded or path.name.endswith(_IGNORED_SUFFIXES):
            continue
        if path.is_file():
            content = path.read_bytes().replace(b"\r\n", b"\n")
            digests[name.as_posix()] = hashlib.sha256(content).hexdigest()
    return digests


@cache
def revision() -> str:
    """Return a hash of the files that a trial's numbers depend on. It needs no git, so a wheel has the same one."""
    return fingerprint(_hash_files(PACKAGE, _NOT_COMPUTING), _hash_files(ROOT / "patches"))[:8]
