"""Which code computed a trial."""

from functools import cache

from hpca_mode.support.files import PACKAGE, fingerprint

_COMPUTING = "rules", "layers", "learn", "evaluate", "upstream"


@cache
def revision() -> str:
    """A digest of the source that a trial's numbers depend on. It needs no git, so a wheel has one too."""
    files = sorted(path for folder in _COMPUTING for path in (PACKAGE / folder).glob("*.py"))
    return fingerprint([path.read_text("utf-8") for path in files])[:8]
