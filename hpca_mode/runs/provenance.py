"""What a run folder keeps under `provenance/`, so that someone else can see how it was made and run it again.

The files are::

    N/command.txt    each distinct command that ran into the folder, numbered from 1
    N/study.yaml     the study as that command found it
    N/versions.txt   the installed packages
    code/            the user's source files, by module name, in a folder for each version of them
    index.json       where the data was, and which folder of code/ each name in the settings refers to
"""

import json
import os
import platform
import shlex
import sys
from functools import cache
from importlib.metadata import distributions
from itertools import count
from pathlib import Path
from typing import Annotated, Self

import yaml
from pydantic import BaseModel, Field, ValidationError

from hpca_mode.config.flat_settings import format_value
from hpca_mode.data import sources
from hpca_mode.errors import HpcaError, check_format
from hpca_mode.plugins.loading import lay_out_by_module
from hpca_mode.plugins.registry import Registry
from hpca_mode.plugins.user_modules import find_source_files
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.records import FORMAT, RunSpec
from hpca_mode.runs.run_data import RunData
from hpca_mode.support.files import fingerprint, write_atomically


class StoredCode(BaseModel):
    """Where the source of one of the user's rules, learners, views or measures is kept."""

    #: Its folder under `code/`.
    folder: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    #: What to load from that folder: `file.py:NAME` or `package.module:NAME`.
    name: str


class Provenance(BaseModel):
    """The content of index.json. A location is the name of a built-in data set, or a path from the run folder."""

    format: int = FORMAT
    data: str | None = None
    #: The location of each evaluation's own `data`, and of its `rdm`, by the evaluation's name.
    other_data: dict[str, str] = {}
    rdms: dict[str, str] = {}
    #: The stored code, by its name in the settings.
    code: dict[str, StoredCode] = {}

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """Read the folder's index. A folder from an earlier release has none, and gets an empty one."""
        path = folder.provenance_dir / "index.json"
        if not path.exists():
            return cls()
        try:
            provenance = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise HpcaError(f"{path} is damaged; restore it, or delete it and run the study's command again") from error
        check_format(path, provenance.format, FORMAT)
        return provenance

    def write(self, folder: RunFolder, data: RunData) -> None:
        """Write the index into the folder, with the present locations of this data."""

        def locate(source: str) -> str:
            return source if source in sources.NAMED_DATASETS else _relative_path(source, folder.path)

        self.data = locate(data.source)
        self.other_data |= {name: locate(source) for name, source in data.other_sources.items()}
        self.rdms |= {name: locate(source) for name, source in data.rdm_sources.items()}
        write_atomically(folder.provenance_dir / "index.json", self.model_dump_json(indent=1) + "\n")


def save_provenance(plan: Plan, run_spec: RunSpec) -> None:
    """Store the plan's command, study and code in its folder. What earlier commands stored is kept."""
    folder = plan.folder
    study_text = plan.study.text or _format_mapping(plan.request.study)
    with folder.lock():
        provenance = Provenance.read(folder)
        save_command(folder, _format_command(plan), {"study.yaml": study_text})
        for name in run_spec.user_code_names:
            stored = _save_code(folder, name, plan.registry)
            if stored:
                provenance.code[name] = stored
        provenance.write(folder, plan.data)


def save_command(folder: RunFolder, words: list[str], other_files: dict[str, bytes]) -> None:
    """Store a command with the installed versions and these other files, unless the very same ones are stored."""
    command = f"{shlex.join(words)}\n".encode(errors="surrogateescape")
    files = other_files | {"versions.txt": _list_versions().encode(), "command.txt": command}
    for number in count(1):
        directory = folder.provenance_dir / str(number)
        if not (directory / "command.txt").exists():  # That file is written last.
            break
        stored = {name: (directory / name).read_bytes() for name in files if (directory / name).exists()}
        if stored == files:
            return
    for name, content in files.items():
        write_atomically(directory / name, content)


def _format_mapping(study: object) -> bytes:
    """Return a study that was given in Python as YAML. A value such as a path or an enum becomes text."""
    plain_values = json.loads(json.dumps(study, default=str))
    return yaml.safe_dump(plain_values, sort_keys=False, allow_unicode=True).encode()


def _relative_path(path: str | Path, start: Path) -> str:
    """Return the path from `start`. It is absolute only on Windows, if the two lie on different drives."""
    absolute = Path(path).resolve()
    if absolute.drive != start.resolve().drive:
        return absolute.as_posix()
    return Path(os.path.relpath(absolute, start.resolve())).as_posix()


def _format_command(plan: Plan) -> list[str]:
    """Return the command with every flag that affects a result. A call from Python gives the same command."""
    request = plan.request

    def shorten(path: str) -> str:
        return _relative_path(path, Path()) if Path(path).is_absolute() else path

    words = ["hpca", "run", shorten(request.study) if isinstance(request.study, str) else "study.yaml"]
    options = {
        "data": request.data and shorten(request.data),
        "scale": request.scale,
        "seeds": len(plan.seeds),
        "image-size": request.image_size,
        "backend": plan.backend,
        "device": request.device,
        "precision": plan.precision,
        "jobs": request.jobs,
    }
    words += [f"--{flag}={value}" for flag, value in options.items() if value]
    words += [f"--only={name}" for name in request.only]
    changes = request.changes
    if isinstance(changes, dict):
        changes = [f"{key}={format_value(value)}" for key, value in changes.items()]
    words += [f"--set={change}" for change in changes]
    words += request.load_options.to_flags()
    switches = {"--allow-flips": request.allow_flips, "--same-code": request.same_code}
    return words + [flag for flag, is_set in switches.items() if is_set]


@cache
def _list_versions() -> str:
    packages = {f"{distribution.name}=={distribution.version}" for distribution in distributions()}
    return "".join(f"{line}\n" for line in [f"# Python {platform.python_version()}", *sorted(packages, key=str.lower)])


def _save_code(folder: RunFolder, name: str, registry: Registry) -> StoredCode | None:
    """Copy the files behind a name. Return None for an object of a script or a notebook, which has no such files."""
    if name in registry.objects:
        module = getattr(registry.objects[name], "__module__", "")
        member = getattr(registry.objects[name], "__qualname__", "")
        if module == "__main__" or getattr(sys.modules.get(module), member, None) is not registry.objects[name]:
            return None
        files = find_source_files([module.partition(".")[0], module])
        stored_name = f"{module}:{member}"
    else:
        files = registry.list_source_files(name)
        location, _, member = name.rpartition(":")
        stored_name = f"{Path(location).name}:{member}"

    contents = {path: file.read_bytes() for path, file in lay_out_by_module(files).items()}
    key = fingerprint({path: content.hex() for path, content in contents.items()})
    for path, content in contents.items():
        destination = folder.provenance_dir / "code" / key / path
        if not destination.exists():
            write_atomically(destination, content)
    return StoredCode(folder=key, name=stored_name)
