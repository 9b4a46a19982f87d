"""What a user asks for: the flags of `hpca run`, which are also the keywords of `hpca_mode.run`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hpca_mode.config.changes import ChangeSet, parse_set_flags, parse_set_mapping
from hpca_mode.data import sources
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError

#: The stored name of each scale that a user can give. The full size of the paper's studies is the paper's protocol.
SCALES: dict[str, Literal["quick", "paper"]] = {"quick": "quick", "full": "paper", "paper": "paper"}


@dataclass(frozen=True)
class Request:
    """The arguments of one run, before any file is read. `hpca_mode.run` documents the fields that it shares."""

    #: The name of a bundled study, the path of a study file, or the content of one.
    study: str | dict[str, Any]
    scale: Literal["quick", "paper"] = "quick"
    data: str | None = None
    only: list[str] = field(default_factory=list)
    seeds: int | None = None
    #: The `--set` flags as KEY=VALUE strings, or a mapping from Python.
    changes: list[str] | dict[str, Any] = field(default_factory=list)
    image_size: int | None = None
    load_options: LoadOptions = field(default_factory=LoadOptions)
    allow_flips: bool = False
    backend: str = "auto"
    device: str = "auto"
    precision: str = "float32"
    out: Path | None = None
    keep_models: bool = False
    #: "tensorboard", or None for no log.
    log: str | None = None
    same_code: bool = False
    #: None lets the run choose. The default is 1, since workers would run a script without a main guard again.
    jobs: int | None = 1
    launcher: str = "local"
    slurm: list[str] = field(default_factory=list)
    feature_memory: float | None = None
    #: The seeds to run, in place of 0 to `seeds` − 1.
    exact_seeds: tuple[int, ...] = ()
    #: The classes and functions that were passed from Python, under the names that `study` and `changes` use for them.
    objects: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.slurm and self.launcher != "slurm":
            raise HpcaError("--slurm needs --launcher slurm")
        if (self.jobs or 1) > 1 and self.launcher == "slurm":
            raise HpcaError("--jobs is for this machine; on Slurm, limit the tasks with --slurm array_parallelism=N")

    def parse_changes(self) -> ChangeSet:
        """Return the changes to the settings that `--set` and `--image-size` make."""
        changes = parse_set_flags(self.changes) if isinstance(self.changes, list) else parse_set_mapping(self.changes)
        if self.image_size:
            if "data.image_size" in changes.values:
                raise HpcaError("--image-size and --set data.image_size say the same thing; give one of them")
            changes.values["data.image_size"] = str(self.image_size)
        return changes


def locate_source(source: str, *folders: Path) -> str:
    """Return the absolute path of a data source, looking in `folders` and then in the working folder.

    The name of a built-in data set, or a path that exists nowhere, is returned unchanged.
    """
    if source in sources.NAMED_DATASETS:
        return source
    for folder in (*folders, Path()):
        path = folder / Path(source).expanduser()
        if path.exists():
            return str(path.resolve())
    return source
