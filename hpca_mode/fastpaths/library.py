"""The locations of the C sources and of the shared libraries that are built from them.

hatch_build.py runs this file before the package is installed, so it must import only the standard library.
"""

import hashlib
from pathlib import Path

SOURCE_FOLDER = Path(__file__).with_name("c")
BUILD_FOLDER = Path(__file__).with_name("built")


def library_path(instruction_set: str) -> Path:
    """Return the path of the shared library for an instruction set, such as "AVX2".

    The file name holds a hash of the sources, so a checkout never loads a library that was built from other sources.
    """
    digest = hashlib.sha256()
    for path in sorted(SOURCE_FOLDER.glob("*.[ch]")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return BUILD_FOLDER / f"{instruction_set.lower()}-{digest.hexdigest()[:12]}.so"
