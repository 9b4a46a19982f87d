"""The errors that a user can correct, and helpers that word their messages."""

import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from typing import Any

_MAX_LISTED_CHOICES = 8


class HpcaError(ValueError):
    """The error raised for invalid input or settings, and for weights that stop being finite.

    It is a subclass of `ValueError`. Its message names the cause and, where there is one, the remedy. The `hpca`
    command prints the message without a traceback.

    Example:
        >>> import hpca_mode
        >>> try:
        ...     hpca_mode.HebbianConv2d(3, 8, 3, rule="ojas")
        ... except hpca_mode.HpcaError as error:
        ...     print(error)
        unknown rule 'ojas'; did you mean 'oja'?
    """


class DivergenceError(HpcaError):
    """Learning produced a weight or a loss that is not finite."""


class UserCodeError(HpcaError):
    """A user's rule, learner or view raised an error, which is this error's `__cause__`."""


def _is_ours_or_pythons(file: str) -> bool:
    if file.startswith(("<frozen", "<builtin")):
        return True
    if Path(file).is_relative_to(Path(__file__).parent):
        return True
    return Path(file).is_relative_to(sysconfig.get_path("stdlib")) and not _is_installed(file)


def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def is_users_file(file: str) -> bool:
    """Return whether the source file is neither Python's, nor ours, nor part of an installed package."""
    return not (_is_ours_or_pythons(file) or _is_installed(file))


def describe_error_location(error: BaseException) -> str:
    """Return the user's last line in the error's traceback, as in ` (mine.py, line 12)`, or an empty string.

    Where the user's code is itself installed, it is the first line that we called. The folder is left out, since the
    message goes into records.
    """
    frames = [frame for frame in extract_tb(error.__traceback__) if not _is_ours_or_pythons(frame.filename)]
    user_frames = [frame for frame in frames if is_users_file(frame.filename)]
    installed_frames = [frame for frame in frames if "torch" not in Path(frame.filename).parts]
    if user_frames:
        frame = user_frames[-1]
    elif installed_frames:
        frame = installed_frames[0]
    else:
        return ""
    return f" ({Path(frame.filename).name}, line {frame.lineno})"


@contextmanager
def catch_user_errors(who: str, where: str = "") -> Iterator[None]:
    """Turn an error in a user's code into a UserCodeError that names its file and line."""
    try:
        yield
    except (HpcaError, MemoryError):
        raise
    except Exception as error:
        raise UserCodeError(
            f"{who} raised {type(error).__name__}{where}: {error}{describe_error_location(error)}"
        ) from error


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional package, or raise an HpcaError that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise HpcaError(f"{purpose} needs the package {module}: pip install '.[{extra}]' in the project") from error


def check_format(path: Path, version: int, latest: int) -> None:
    """Raise HpcaError if a stored file has a format version later than the latest that this release reads."""
    if version > latest:
        raise HpcaError(f"{path} has format {version}, and this hpca-mode reads up to {latest}; upgrade it")


def describe_unknown_name(noun: str, name: object, valid: Iterable[str]) -> str:
    """Return a message such as "unknown rule 'ojas'; did you mean 'oja'?", with the valid names if they are few."""
    choices = list(valid)
    message = f"unknown {noun} {name!r}"
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0)
    if nearest:
        message += f"; did you mean {nearest[0]!r}?"
    if 1 < len(choices) <= _MAX_LISTED_CHOICES:
        message += f" (valid: {', '.join(choices)})"
    return message
