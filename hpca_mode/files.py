"""Where the project's files are, and how ours are written."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parent
INSTALLED = (_PACKAGE / "bundled" / "runners").is_dir()
#: Holds runners/ and patches/: the checkout, or the wheel's copy of those two.
ROOT = _PACKAGE / "bundled" if INSTALLED else _PACKAGE.parent


def cache_folder() -> Path:
    """Downloads and decoded image folders."""
    return Path(os.environ.get("HPCA_CACHE") or user_cache_path("hpca-mode")).expanduser()


def write_atomically(path: Path, content: str | bytes | memoryview) -> None:
    """After a crash or a full disk, `path` holds its old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
