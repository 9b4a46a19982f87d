"""Where the project's files are, and how ours are written."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (PACKAGE / "bundled" / "runners").is_dir()
#: Holds runners/ and patches/: the checkout, or the wheel's copy of those two.
ROOT = PACKAGE / "bundled" if INSTALLED else PACKAGE.parent


def cache_folder() -> Path:
    """Downloads and decoded image folders."""
    return Path(os.environ.get("HPCA_CACHE") or user_cache_path("hpca-mode")).expanduser()


def write_atomically(path: Path, content: str | bytes | memoryview | Iterator[bytes | memoryview]) -> None:
    """After a crash or a full disk, `path` holds its old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            if isinstance(content, Iterator):
                file.writelines(content)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
