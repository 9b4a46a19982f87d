"""Locates the package's own files, and writes files atomically."""

import hashlib
import json
import os
import tomllib
import uuid
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (PACKAGE / "bundled" / "runners").is_dir()
#: The folder that holds runners/ and patches/. It is the checkout, or the wheel's copy of those two.
ROOT = PACKAGE / "bundled" if INSTALLED else PACKAGE.parent


def package_version() -> str:
    """Return the version of hpca-mode. A checkout has one even if it is not installed."""
    project_file = ROOT / "pyproject.toml"
    if project_file.is_file():
        return str(tomllib.loads(project_file.read_text("utf-8"))["project"]["version"])
    return version("hpca-mode")


def cache_folder() -> Path:
    """Return the folder for downloads and decoded data sets."""
    return Path(os.environ.get("HPCA_CACHE") or user_cache_path("hpca-mode")).expanduser()


def write_atomically(path: Path, content: str | bytes | memoryview | Iterator[bytes | memoryview]) -> None:
    """Write a file so that, after a crash or on a full disk, it holds its old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            if isinstance(content, Iterator):
                file.writelines(content)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def fingerprint(*parts: Any) -> str:
    """Return a hash of 16 hexadecimal digits of values that JSON can hold."""
    serialized = json.dumps(parts, sort_keys=True).encode()
    return hashlib.sha256(serialized).hexdigest()[:16]
