"""Where the compiled kernels lie. The build reads this file too, so it imports nothing of ours."""

import hashlib
from pathlib import Path

SOURCES, BUILT = Path(__file__).with_name("c"), Path(__file__).with_name("built")


def library_path(instructions: str) -> Path:
    """Named by its sources, so that a checkout never loads what an earlier commit built."""
    sources = b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in sorted(SOURCES.glob("*.[ch]")))
    return BUILT / f"{instructions.lower()}-{hashlib.sha256(sources).hexdigest()[:12]}.so"
