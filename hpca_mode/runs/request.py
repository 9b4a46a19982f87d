"""What a user asks for: the flags of `hpca run`, which are the keywords of `hpca_mode.run`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hpca_mode.config.changes import Changes, from_flags, from_mapping
from hpca_mode.data import sources
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError

#: What users write → what is stored. The full size of the paper's studies is its protocol, hence the second name.
SCALES: dict[str, Literal["quick", "paper"]] = {"quick": "quick", "full": "paper", "paper": "paper"}


@dataclass(frozen=True)
class Request:
    #: A bundled name, a file, or what a file would hold.
    study: str | dict[str, Any]
    scale: Literal["quick", "paper"] = "quick"
    data: str | None = None
    only: list[str] = field(default_factory=list)
    seeds: int | None = None
    #: `--set` flags, or a mapping from Python.
    changes: list[str] | dict[str, Any] = field(default_factory=list)
    image_size: int | None = None
    reading: LoadOptions = field(default_factory=LoadOptions)
    #: The user says that a mirrored image keeps its class.
    allow_flips: bool = False
    backend: str = "auto"
    device: str = "auto"
    precision: str = "float32"
    out: Path | None = None
    keep_models: bool = False
    #: None lets the run choose. Python's default is 1, since workers would run an unguarded script again.
    jobs: int | None = 1
    launcher: str = "local"
    slurm: list[str] = field(default_factory=list)
    feature_memory: float = 6.0
    #: In place of 0 to `seeds` − 1.
    exact_seeds: tuple[int, ...] = ()
    #: The classes and functions that the study and the changes name, where they came from Python.
    objects: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.slurm and self.launcher != "slurm":
            raise HpcaError("--slurm needs --launcher slurm")
        if (self.jobs or 1) > 1 and self.launcher == "slurm":
            raise HpcaError("--jobs is for this machine; on Slurm, limit the tasks with --slurm array_parallelism=N")

    def flags(self) -> Changes:
        flags = from_flags(self.changes) if isinstance(self.changes, list) else from_mapping(self.changes)
        if self.image_size:
            if "data.image_size" in flags.values:
                raise HpcaError("--image-size and --set data.image_size say the same thing; give one of them")
            flags.values["data.image_size"] = str(self.image_size)
        return flags


def located(source: str, *folders: Path) -> str:
    """A name as it is, or the full path in the first folder that has it."""
    found = (folder / Path(source).expanduser() for folder in (*folders, Path()))
    return source if source in sources.NAMED else next((str(path.resolve()) for path in found if path.exists()), source)
