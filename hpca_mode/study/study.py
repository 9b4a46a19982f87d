"""A study file: conditions, each stated as its difference from a reference, and the pairs to compare."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hpca_mode.errors import HpcaError, unknown
from hpca_mode.files import ROOT
from hpca_mode.settings import Settings
from hpca_mode.study import reader
from hpca_mode.study.resolve import EDITION, Changes, changes, protocol, resolve

FORMAT = 1
CONTROL = "-none"
MOST_SEEDS = 1000
#: A condition's name goes into paths, tables and spreadsheets as it is.
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}"
#: Bundled conditions that the first release lacked. A study that extends it may already use their names.
_ADDED_LATER = "hpca-wide", "softhebb-whitened"


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    description: str = ""
    extends: str | None = None
    seeds: Annotated[int, Field(gt=0, le=MOST_SEEDS)] | None = None
    quick: list[str] | None = None
    settings: dict[str, Any] | None = None
    conditions: dict[str, dict[str, Any] | None] = {}
    compare: dict[str, list[tuple[str, str]]] = {}


@dataclass(frozen=True)
class _Entry:
    reference: str | None
    changes: Changes
    quick: Changes


@dataclass
class Study:
    name: str
    folder: Path
    #: A listed control has no entry of its own.
    entries: dict[str, _Entry | None] = field(default_factory=dict)
    quick: list[str] = field(default_factory=list)
    compare: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    settings: Changes = Changes({}, "")  # noqa: RUF009
    seeds: int | None = None
    edition: int = EDITION

    def names(self) -> list[str]:
        """The listed conditions, then the controls that are not listed."""
        controls = [name + CONTROL for name, entry in self.entries.items() if entry and not name.endswith(CONTROL)]
        return list(dict.fromkeys([*self.entries, *controls]))

    def check(self, name: str) -> None:
        if name not in self.names():
            raise HpcaError(f"study {self.name}: {unknown('condition', name, self.names())}")

    def reference(self, name: str) -> str | None:
        entry = self.entries.get(name)
        return entry.reference if entry else name.removesuffix(CONTROL)

    def resolve(self, name: str, data_protocol: str, quick: bool, flags: Changes | None = None) -> Settings:
        """The protocol, then the study's `settings`, each reference in turn, the condition, and the flags."""
        lineage = [name]
        while reference := self.reference(lineage[-1]):
            if reference in lineage:
                raise HpcaError(f"study {self.name}: the references of {name!r} go round in a circle")
            lineage.append(reference)
        layers = [self.settings]
        for ancestor in reversed(lineage):
            if entry := self.entries.get(ancestor):
                layers += [entry.changes, *[entry.quick] * quick]
        given = [layer for layer in [*layers, flags] if layer and layer.values]
        settings = resolve(given, data_protocol, quick, self.edition)
        return settings if all(self.entries.get(ancestor) for ancestor in lineage) else settings.control()


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted((ROOT / "runners").glob("*.yaml"))}


def _validate(path: Path) -> _File:
    content = reader.read(path)
    if not isinstance(content, dict):
        raise HpcaError(f"{path} is not a study: it should be a mapping with `conditions`")
    if str(content.get("format", FORMAT)) != str(FORMAT):
        raise HpcaError(f"{path} has format {content['format']}, and this hpca-mode reads {FORMAT}; upgrade it")
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "extra_forbidden":
            raise HpcaError(f"{path}: {unknown('key', fault['loc'][0], _File.model_fields)}") from error
        raise HpcaError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error


def _entry(path: Path, name: str, values: dict[str, Any], ours: bool) -> _Entry:
    origin = f"{path}, condition {name}"
    reference, quick = values.get("reference"), values.get("quick") or {}
    if not isinstance(reference, str | None) or not isinstance(quick, dict):
        raise HpcaError(f"{origin}: `reference` takes a condition's name, and `quick` a mapping of settings")
    own = {key: value for key, value in values.items() if key not in ("reference", "quick")}
    parts = changes(own, origin, also=("reference", "quick")), changes(quick, origin)
    return _Entry(reference, *(part._replace(bundled=ours) for part in parts))


def _bundled_conditions() -> list[str]:
    return [name for path in bundled().values() for name in _validate(path).conditions]


def _as_of(edition: int, name: str, today: dict[str, Any]) -> dict[str, Any]:
    """What a bundled condition said in an edition."""
    earlier = protocol("earlier-conditions").get(name, {})
    return next((values for last, values in earlier.items() if edition <= int(last)), today)


def _load(path: Path, edition: int) -> Study:
    file, study = _validate(path), Study("", path.parent, edition=edition)
    if file.extends is not None:
        if file.extends not in bundled():
            raise HpcaError(f"{path}: {unknown('study', file.extends, bundled())}")
        study = _load(bundled()[file.extends], edition)
    study.name, study.folder = (
        re.sub(r"[^\w.-]+", "-", path.stem).strip("-.") or "study",
        path.resolve().parent,
    )
    ours = path in bundled().values()
    for name, values in file.conditions.items():
        if not re.fullmatch(NAME, name):
            raise HpcaError(f"{path}: the condition name {name!r} must be up to 80 letters, digits, '.', '_' and '-'")
        if name.lower() in map(str.lower, study.entries) and name not in _ADDED_LATER:
            raise HpcaError(f"{path}: there is already a condition called {name!r}")
        if name.endswith(CONTROL) and values:
            raise HpcaError(f"{path}: {name!r} names a control, which takes no settings; choose another name")
        values = _as_of(edition, name, values or {}) if ours else values or {}
        study.entries[name] = None if name.endswith(CONTROL) else _entry(path, name, values, ours)
    if not study.entries:
        raise HpcaError(f"{path} has no conditions")
    study.quick = file.quick or [*study.quick, *file.conditions]
    study.compare, study.seeds = study.compare | file.compare, file.seeds or study.seeds
    study.settings = changes(study.settings.values | (file.settings or {}), f"{path}, settings")
    named = [*study.quick, *filter(None, map(study.reference, study.entries))]
    # A comparison may reach into a bundled study; `hpca report` makes it when given both folders.
    compared = [name for pairs in file.compare.values() for pair in pairs for name in pair]
    for names, valid in ((named, study.names()), (compared, study.names() + _bundled_conditions())):
        if strays := [name for name in names if name not in valid]:
            raise HpcaError(f"{path}: {unknown('condition', strays[0], valid)}")
    return study


def load_study(source: str, edition: int = EDITION) -> Study:
    """A bundled name or a file."""
    path = bundled().get(source, Path(source).expanduser())
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise HpcaError(f"the study file {source} does not exist")
        raise HpcaError(unknown("study", source, bundled()))
    return _load(path, edition)
