"""What a bundled name stood for in earlier releases. A run folder goes on under the edition that began it."""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from hpca_mode.spec import reader

#: Counts the changes to what a preset, a recipe or a bundled study stands for.
EDITION = 4
#: Bundled conditions with layer lists of their own, which release 01eb75d lacked. A study or a command written for it
#: may use their names for something else, or set a list that fits three layers only.
NEWCOMERS = (
    "hpca-fast",
    "hpca-record",
    "hpca-online",
    "lc-sparse",
    "lc-sparse-two-layers",
    "lc-sparse-coupled",
    "lc-sparse-pruned",
)
#: Bundled conditions that the first release lacked. A study that extends it may already use their names.
ADDED_LATER = "hpca-wide", "softhebb-whitened", *NEWCOMERS
T = TypeVar("T")


@cache
def _earlier() -> dict[str, Any]:
    return dict(reader.read(Path(__file__).with_name("editions.yaml")))


def as_of(edition: int, kind: str, name: str, today: T) -> T:
    """`kind` is a section of editions.yaml."""
    versions = _earlier().get(kind, {}).get(name, {})
    return next((value for last, value in versions.items() if edition <= int(last)), today)
