"""Running a study, for Python and for the command. Slow imports wait until the request has been understood."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from hpca_mode.config.changes import plain
from hpca_mode.config.study_file import MOST_SEEDS
from hpca_mode.data import sources
from hpca_mode.data.load_options import reading_from
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs import tables
from hpca_mode.runs.describe import print_plan
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import SCALES, Request
from hpca_mode.support import console

if TYPE_CHECKING:
    import pandas as pd

#: What the command line checks as it parses.
_LIMITS: dict[str, Any] = {
    "scale": Literal["quick", "full", "paper"],
    "backend": Literal["auto", "vendor", "builtin"],
    "launcher": Literal["local", "slurm"],
    "seeds": Annotated[int, Field(ge=1, le=MOST_SEEDS)] | None,
    "image_size": Annotated[int, Field(ge=1, le=4096)] | None,
    "jobs": Annotated[int, Field(ge=1, le=256)],
    "feature_memory": Annotated[float, Field(ge=0)],
}
Flags = Mapping[str, Any] | Sequence[str] | str


def _checked(**values: Any) -> dict[str, Any]:
    for name, value in values.items():
        try:
            values[name] = TypeAdapter(_LIMITS[name]).validate_python(plain(value))
        except ValidationError as error:
            raise HpcaError(f"{name} is {value!r}, and {error.errors()[0]['msg'].removeprefix('Input ')}") from error
    return values


def _repeated(flags: Flags) -> list[str]:
    if isinstance(flags, Mapping):
        return [f"{key}={value}" for key, value in flags.items()]
    return [flags] if isinstance(flags, str) else list(flags)


def carry_out(request: Request, dry_run: bool) -> tuple[RunFolder | None, int]:
    """Gives the folder, and how many trials are incomplete. A dry run prints its plan, and has no folder."""
    with console.bars():
        plan = make_plan(request, prepare=not dry_run)
        if not dry_run:
            from hpca_mode.runs.execute import execute

            return execute(plan)
    print_plan(plan)
    return None, 0


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: Any = None,
    scale: str = "quick",
    only: Sequence[str] | str = (),
    seeds: int | None = None,
    set: Flags = (),
    image_size: int | None = None,
    pixel_range: str | tuple[float, float] | None = None,
    channels: str | None = None,
    split: Flags = (),
    label_column: str | None = None,
    image_column: str | None = None,
    group_column: str | None = None,
    groups: Any = None,
    labels: str | None = None,
    allow_flips: bool = False,
    backend: str = "auto",
    device: Any = "auto",
    precision: str = "float32",
    out: str | os.PathLike[str] | None = None,
    keep_models: bool = False,
    jobs: int = 1,
    launcher: str = "local",
    slurm: Flags = (),
    feature_memory: float = 6.0,
    dry_run: bool = False,
) -> "pd.DataFrame":
    """Run a study as `hpca run` does, and give a row for each measurement in its folder.

    `study` may also be a mapping like a study file's, with classes and functions in place of their names.
    The keywords are the command's flags. A repeatable flag takes a list, or a mapping in place of KEY=VALUE.
    `data` may also be arrays or a torch `Dataset`. `groups` then has an id for each training image, or is a mapping
    of splits to such ids, and no held-out split parts a group. The table's `attrs` hold the `folder` and `verdicts`.
    Trials that fail have no rows. If all of them fail, the first one's error is raised.
    """
    import pandas as pd

    from hpca_mode.data.readers.objects import as_source
    from hpca_mode.report.analysis import analyse, find_folders
    from hpca_mode.report.verdicts import as_json
    from hpca_mode.report.write import write_report

    limited = _checked(
        scale=scale, backend=backend, launcher=launcher, seeds=seeds, image_size=image_size, jobs=jobs,
        feature_memory=feature_memory,
    )  # fmt: skip
    named = data is None or isinstance(data, str | os.PathLike)
    if isinstance(groups, str) and group_column is None:
        groups, group_column = None, groups
    if groups is not None and (named or group_column):
        raise HpcaError("`groups` is for arrays and Datasets; with a path, name a column with `group_column` instead")
    reading = reading_from(pixel_range, channels, _repeated(split), label_column, image_column, group_column, labels)
    library = Registry()
    request = Request(
        study=library.enter_all(plain(study)) if isinstance(study, Mapping) else os.fspath(study),
        data=data and os.fspath(data) if named else as_source(data, limited["image_size"], channels, groups),
        only=_repeated(only),
        changes=library.enter_all(plain(set)) if isinstance(set, Mapping) else _repeated(set),
        reading=reading,
        allow_flips=allow_flips,
        device=str(device),
        precision=precision,
        out=None if out is None else Path(out),
        keep_models=keep_models,
        slurm=_repeated(slurm),
        objects=library.given,
        scale=SCALES[limited.pop("scale")],
        **limited,
    )
    sources.forget()
    folder, missing = carry_out(request, dry_run)
    if folder is None:
        return pd.DataFrame(columns=list(tables.MEASURED))
    sections, records = analyse(find_folders([folder.path])), folder.records()
    write_report(sections, folder.path / "report")
    table = tables.measurements(folder.manifest(), records)
    if table.empty:
        raise HpcaError(f"no trial has a result: {next((one.error for one in records), 'none of them finished')}")
    if missing:
        console.note(f"warning: {missing} trials failed or did not finish; the same call tries them again")
    table.attrs = {"folder": str(folder.path), "verdicts": as_json(sections)["verdicts"]}
    return table
