"""Faults that the user can mend, and their wording."""

import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from traceback import extract_tb


class HpcaError(ValueError):
    """Bad input or set-up. The message names the cause and, where there is one, the remedy."""


class Diverged(HpcaError):
    """Learning produced a weight or a loss that is not finite."""


class OwnCodeFault(HpcaError):
    """A user's rule, learner or view raised an error, which is this one's cause."""


def _is_below(file: str, *folders: str | Path) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in folders)


def _is_ours_or_pythons(file: str) -> bool:
    is_standard = _is_below(file, sysconfig.get_path("stdlib")) and not _is_installed(file)
    return is_standard or file.startswith(("<frozen", "<builtin")) or _is_below(file, Path(__file__).parent)


def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def is_users_file(file: str) -> bool:
    """Return whether the source file is neither Python's, nor ours, nor part of an installed package."""
    return not (_is_ours_or_pythons(file) or _is_installed(file))


def place_of(error: BaseException) -> str:
    """Return the user's last line on the way to the error, as in ` (mine.py, line 12)`, or nothing if there is none.

    Where the user's code is itself installed, it is the first line that we called. The folder is left out, since the
    message goes into records.
    """
    frames = [frame for frame in extract_tb(error.__traceback__) if not _is_ours_or_pythons(frame.filename)]
    written = [frame for frame in frames if is_users_file(frame.filename)]
    called = [frame for frame in frames if "torch" not in Path(frame.filename).parts]
    for frame in written[-1:] or called[:1]:
        return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


@contextmanager
def own_code(who: str, where: str = "") -> Iterator[None]:
    """Turn an error in a user's code into an OwnCodeFault that names its file and line."""
    try:
        yield
    except (HpcaError, MemoryError):
        raise
    except Exception as error:
        raise OwnCodeFault(f"{who} raised {type(error).__name__}{where}: {error}{place_of(error)}") from error


def check_format(path: Path, found: int, latest: int) -> None:
    if found > latest:
        raise HpcaError(f"{path} has format {found}, and this hpca-mode reads up to {latest}; upgrade it")


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """One line that names the unknown thing and the nearest valid one."""
    choices = list(valid)
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0)
    line = f"unknown {kind} {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
    return line + (f" (valid: {', '.join(choices)})" if 1 < len(choices) <= 8 else "")
