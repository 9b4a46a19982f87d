"""A request → the conditions and data of a run. It needs no torch for the paper's rules, so mistakes show at once."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from hpca_mode.compat.editions import EDITION, NEWCOMERS
from hpca_mode.data import sources
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.reading import Reading
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.idle import idle_warnings
from hpca_mode.spec.assemble import Assembled
from hpca_mode.spec.base import Shape
from hpca_mode.spec.changes import Changes, from_flags, from_mapping
from hpca_mode.spec.rulebook import Rulebook
from hpca_mode.spec.settings import Settings
from hpca_mode.spec.study import Study
from hpca_mode.spec.study_file import bundled, load_study
from hpca_mode.support import console
from hpca_mode.support.files import ROOT, fingerprint

DEFAULT_SEEDS = {"quick": 3, "paper": 10}
DEFAULT_DATA = {"quick": sources.EMBEDDED, "paper": "cifar10"}


@dataclass(frozen=True)
class Request:
    study: str
    scale: Literal["quick", "paper"] = "quick"
    data: str | None = None
    only: list[str] = field(default_factory=list)
    seeds: int | None = None
    #: `--set` flags, or a mapping from Python.
    changes: list[str] | dict[str, Any] = field(default_factory=list)
    image_size: int | None = None
    reading: Reading = field(default_factory=Reading)
    backend: str = "auto"
    device: str = "auto"
    precision: str = "float32"
    out: Path | None = None
    keep_models: bool = False
    jobs: int = 1
    launcher: str = "local"
    slurm: list[str] = field(default_factory=list)
    feature_memory: float = 6.0
    #: In place of 0 to `seeds` − 1.
    exact_seeds: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.slurm and self.launcher != "slurm":
            raise HpcaError("--slurm needs --launcher slurm")
        if self.jobs > 1 and self.launcher == "slurm":
            raise HpcaError("--jobs is for this machine; on Slurm, limit the tasks with --slurm array_parallelism=N")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        yield from (text for inner in (value.values() if isinstance(value, dict) else value) for text in _texts(inner))


def located(source: str, *folders: Path) -> str:
    """A name as it is, or the full path in the first folder that has it."""
    found = (folder / Path(source).expanduser() for folder in (*folders, Path()))
    return source if source in sources.NAMED else next((str(path.resolve()) for path in found if path.exists()), source)


def recorded_folder(name: str | None) -> RunFolder | None:
    return folder if name and (folder := RunFolder(ROOT / "results" / name)).begun else None


@dataclass(frozen=True)
class Plan:
    request: Request
    study: Study
    flags: Changes
    source: str
    #: The size at which a folder's images are read for the run's digest.
    side: int | None = None
    protocol: str = "cifar10"
    #: Of the user's own images, once they are read.
    shape: Shape | None = None
    #: Tuned condition → its values. Until they are chosen, the first of each range stand in.
    chosen: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The changes under which the folder was begun. An earlier release took even one without effect for a change.
    begun_with: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def rules(self) -> Rulebook:
        """A rule's file is found from where it was named."""
        return Rulebook(self.study.folder, dict.fromkeys(_texts(self.flags.values), Path.cwd()))

    @property
    def seeds(self) -> list[int]:
        count = self.request.seeds or self.study.seeds or DEFAULT_SEEDS[self.request.scale]
        return list(self.request.exact_seeds or range(count))

    @property
    def beside(self) -> RunFolder | None:
        """The records of the bundled study that this one extends: those at its own scale, if there are some."""
        if self.request.study in bundled() or not (name := self.study.recorded):
            return None
        return recorded_folder(f"{name}-{self.request.scale}") or recorded_folder(name)

    def assemble(self, name: str, values: dict[str, Any] | None = None, checked: bool = True) -> Assembled:
        if values is None and (tuned := self.study.tuned_as(name)):
            values = self.chosen.get(tuned) or {k: one.values[0] for k, one in (self.study.space(tuned) or {}).items()}
        quick, rules = self.request.scale == "quick", self.rules if checked else None
        return self.study.assemble(name, self.protocol, quick, self.flags, rules, values)

    @property
    def _listed(self) -> list[str]:
        return self.study.quick if self.request.scale == "quick" else list(self.study.entries)

    @cached_property
    def left_out(self) -> dict[str, str]:
        """Newer bundled conditions that the user's changes or images do not fit, with the reason. The others run."""
        reasons = {}
        for name in [] if self.request.only else self._listed:
            if name in NEWCOMERS and self.study.inherits(name):
                try:
                    settings = self.assemble(name, checked=False).settings
                    if side := settings.data.image_size:
                        settings.check_shape((1, side, side))
                    elif self.shape:
                        settings.check_shape(self.shape)
                except HpcaError as error:
                    reasons[name] = str(error)
        return reasons

    @cached_property
    def names(self) -> list[str]:
        """Without `--only`, each rule is followed by the controls that its verdict rests on."""
        study, names = self.study, []
        if self.request.only:
            return list(dict.fromkeys(self.request.only))
        recorded = self.beside.manifest().conditions if self.beside else {}
        for name in (name for name in self._listed if name not in self.left_out):
            settings = self.assemble(name, checked=False).settings
            controls = [] if settings.is_control else ["matched", *["blind"] * settings.has_own_rule]
            # A study of format 1 may have given such a name to a condition of its own.
            followers = [f"{name}-{kind}" for kind in controls if not study.entries.get(f"{name}-{kind}")]
            names += [] if name in recorded else [name, *followers]
        return list(dict.fromkeys(names))

    @cached_property
    def assembled(self) -> dict[str, Assembled]:
        return {name: self.assemble(name) for name in self.names}

    @property
    def conditions(self) -> dict[str, Settings]:
        return {name: one.settings for name, one in self.assembled.items()}

    @property
    def tuned(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.study.tuned_as, self.names))))

    @cached_property
    def variants(self) -> list[Settings]:
        """The conditions, and each tuned one at every listed value and each range's ends, one key at a time."""
        variants = list(self.conditions.values())
        for name in self.tuned:
            space = self.study.space(name) or {}
            first = {key: one.values[0] for key, one in space.items()}
            tried = [self.assemble(name, first | {key: value}) for key, one in space.items() for value in one.values]
            for key in space:
                if key in self.flags.values:
                    raise HpcaError(f"--set {key}: the study tunes this key for {name}; change it there instead")
                if all(key in one.idle for one in tried):
                    raise HpcaError(
                        f"study {self.study.name}, tune: {key} has no effect on {name}, so it cannot be tuned"
                    )
            variants += [one.settings for one in tried]
        return variants

    @cached_property
    def scale(self) -> Literal["quick", "paper", "custom"]:
        """`custom` if a flag or the study's `settings` changed anything, or a bundled name means something else."""
        study, quick = self.study, self.request.scale == "quick"
        if self.begun_with and self.begun_with == study.settings.values | self.flags.values:
            return "custom"
        plain = replace(study, settings=Changes({}, ""))
        # The league's names are rules' names, which any study may use.
        others = [load_study(name, study.edition) for name in bundled() if "league" not in (name, study.root)]
        for name in dict.fromkeys([*self.names, *(name for name in study.entries if name not in NEWCOMERS)]):
            listed = str(study.reference(name)) if study.control_of(name) else name
            own = study.inherits(listed) or listed in NEWCOMERS
            original = next((other for other in others if other.entries.get(listed) and not own), plain)
            try:
                ours = study.assemble(listed, self.protocol, quick, self.flags).settings
                if ours != original.assemble(listed, self.protocol, quick).settings:
                    return "custom"
            except HpcaError:  # It is valid only with the changes, or only without them.
                return "custom"
        return self.request.scale

    @property
    def changes(self) -> dict[str, Any]:
        return self.study.settings.values | self.flags.values if self.scale == "custom" else {}

    def data(self, side: int | None) -> Dataset:
        return sources.load(self.source, side, self.request.reading)

    def folder(self, dataset: str, backend: str, precision: str) -> Path:
        """`--out`, or a name that holds all that would make two runs conflict, bar edits to files."""
        if self.request.out:
            return self.request.out
        parts = [self.study.name, dataset, self.request.scale, backend, *[precision] * (precision != "float32")]
        parts += [fingerprint(self.changes)[:6]] * (self.scale == "custom")
        parts += [fingerprint(self.request.reading.model_dump())[:6]] * (self.request.reading != Reading())
        return Path("runs") / "-".join(parts)

    def as_begun(self, path: Path) -> "Plan":
        """The same request, under the edition of the run that the folder holds, with its images read as they were."""
        if not (folder := RunFolder(path.resolve())).begun:
            return self
        plan, manifest = self, folder.manifest()
        if manifest.edition < self.study.edition:
            plan = make_plan(self.request, manifest.edition)
            if plan.conditions != self.conditions:
                console.note(
                    f"{path} goes on with the settings of the release that began it. "
                    "For today's, which differ, give --out a new folder."
                )
        return replace(
            plan, side=manifest.data.side if manifest.format >= 3 else plan.side, begun_with=manifest.changes
        )

    def warnings(self) -> list[str]:
        untuned = {name: one for name, one in self.assembled.items() if not self.study.tuned_as(name)}
        untuned |= {name: self.assemble(name, {}) for name in self.names if name not in untuned}
        left_out = [f"warning: {name} is left out: {reason}" for name, reason in self.left_out.items()]
        return left_out + idle_warnings(self.study, untuned)


def make_plan(request: Request, edition: int = EDITION) -> Plan:
    study = load_study(request.study, edition)
    for name in request.only:
        study.check(name)
    flags = from_flags(request.changes) if isinstance(request.changes, list) else from_mapping(request.changes)
    if request.image_size:
        if "data.image_size" in flags.values:
            raise HpcaError("--image-size and --set data.image_size say the same thing; give one of them")
        flags.values["data.image_size"] = str(request.image_size)
    named = located(study.data, study.folder) if study.data else DEFAULT_DATA[request.scale]
    source = located(request.data) if request.data else named
    plan = Plan(request, study.quick_on(source) if request.scale == "quick" else study, flags, source)
    if plan.source in sources.NAMED:
        plan = replace(plan, protocol=sources.NAMED[plan.source][1])
    else:
        sides = {settings.data.image_size for settings in plan.conditions.values()}
        side = sides.pop() if len(sides) == 1 else None
        data = plan.data(side)
        plan = replace(plan, side=side, protocol=data.protocol, shape=data.train.shape)
    if not plan.variants:
        raise HpcaError(
            f"study {study.name} has nothing to run: all its conditions are recorded; add one, or use --only"
        )
    return plan
