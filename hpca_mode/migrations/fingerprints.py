"""The fingerprints of a user's code that run folders of formats 2 to 4 hold."""

import hashlib
import json
from pathlib import Path

from hpca_mode.migrations.file_digests import earlier_file_digests
from hpca_mode.migrations.object_digests import earlier_object_digest


def _combine(digests: list[str]) -> str:
    return hashlib.sha256(json.dumps([digests]).encode()).hexdigest()[:16]


def earlier_fingerprints(sources: dict[str, object]) -> tuple[str, ...]:
    """Return each value that an earlier release may have stored for this code.

    Args:
        sources: For each name of the user's code, in order, the path of its file, or the object that was given.
    """
    without_helpers = []
    with_helpers = []
    for name, source in sources.items():
        if isinstance(source, Path):
            digests = earlier_file_digests(name, source)
            without_helpers.append(digests.without_helpers)
            with_helpers.append(digests.with_helpers)
        else:
            digest = earlier_object_digest(source)
            without_helpers.append(digest)
            with_helpers.append(digest)
    fingerprints = [_combine(with_helpers), _combine(without_helpers)] if sources else []

    if len(sources) == 1:
        (source,) = sources.values()
        if isinstance(source, Path):  # Format 2 had one rule per condition, and hashed the bytes of its file.
            fingerprints.append(hashlib.sha256(source.read_bytes()).hexdigest()[:16])
    return tuple(fingerprints)
