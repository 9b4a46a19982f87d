"""The command line's request → the conditions, data and backend of a run. No torch: mistakes are reported at once."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hpca_mode import console
from hpca_mode.data import sources
from hpca_mode.errors import HpcaError
from hpca_mode.settings import Settings, fingerprint
from hpca_mode.study.resolve import EDITION, Changes, from_flags
from hpca_mode.study.study import Study, bundled, load_study

DEFAULT_SEEDS = {"quick": 3, "paper": 10}
DEFAULT_DATA = {"quick": sources.EMBEDDED, "paper": "cifar10"}


@dataclass(frozen=True)
class Request:
    study: str
    scale: Literal["quick", "paper"] = "quick"
    data: str | None = None
    only: list[str] = field(default_factory=list)
    seeds: int | None = None
    changes: list[str] = field(default_factory=list)
    image_size: int | None = None
    backend: str = "auto"
    device: str = "auto"
    precision: str = "float32"
    out: Path | None = None
    keep_models: bool = False
    jobs: int = 1
    launcher: str = "local"
    slurm: list[str] = field(default_factory=list)
    feature_memory: float = 6.0


@dataclass(frozen=True)
class Plan:
    request: Request
    study: Study
    flags: Changes
    source: str
    #: The size at which a folder's images are read.
    side: int | None
    conditions: dict[str, Settings]
    seeds: list[int]
    scale: Literal["quick", "paper", "custom"]

    @property
    def changes(self) -> dict[str, Any]:
        return self.study.settings.values | self.flags.values if self.scale == "custom" else {}

    @property
    def rule_folder(self) -> Path:
        """A rule's file is found from where it was named."""
        return Path.cwd() if "rule" in self.flags.values else self.study.folder

    def folder(self, dataset: str, backend: str, precision: str) -> Path:
        """`--out`, or a name that holds all that would make two runs conflict, bar edits to files."""
        if self.request.out:
            return self.request.out
        parts = [
            self.study.name,
            dataset,
            self.request.scale,
            backend,
            *[precision] * (precision != "float32"),
        ]
        return Path("runs") / "-".join([*parts, fingerprint(self.changes)[:6]] if self.scale == "custom" else parts)

    def as_begun(self, folder: Path) -> "Plan":
        """The same request, under the edition of the run that the folder holds."""
        if not (folder / "run.json").exists():
            return self
        from hpca_mode.runs.folder import RunFolder

        edition = RunFolder(folder.resolve()).manifest().edition
        if edition >= self.study.edition:
            return self
        earlier = make_plan(self.request, edition)
        if earlier.conditions != self.conditions:
            console.note(
                f"{folder} goes on with the settings of the release that began it. "
                "For today's, which differ, give --out a new folder."
            )
        return earlier


def _is_custom(study: Study, flags: Changes, chosen: list[str], protocol: str, quick: bool) -> bool:
    """Whether a flag or the study's `settings` changed anything, or a bundled condition's name means something else."""
    originals = [load_study(name, study.edition) for name in bundled()]
    plain = Study(study.name, study.folder, study.entries, edition=study.edition)
    for name in dict.fromkeys([*chosen, *study.entries]):
        original = next((other for other in originals if name in other.names()), plain)
        try:
            if study.resolve(name, protocol, quick, flags) != original.resolve(name, protocol, quick):
                return True
        except HpcaError:  # It is valid only with the changes, or only without them.
            return True
    return False


def make_plan(request: Request, edition: int = EDITION) -> Plan:
    study, quick = load_study(request.study, edition), request.scale == "quick"
    for name in request.only:
        study.check(name)
    chosen = list(dict.fromkeys(request.only or (study.quick if quick else study.entries)))
    flags = from_flags(request.changes + [f"data.image_size={request.image_size}"] * bool(request.image_size))
    source = request.data or DEFAULT_DATA[request.scale]

    def resolve(protocol: str) -> dict[str, Settings]:
        return {name: study.resolve(name, protocol, quick, flags) for name in chosen}

    side = None
    if source in sources.NAMED:
        protocol = sources.NAMED[source][1]
    else:
        sides = {settings.data.image_size for settings in resolve("cifar10").values()}
        side = sides.pop() if len(sides) == 1 else None
        source = str(Path(source).expanduser().resolve()) if Path(source).expanduser().exists() else source
        protocol = sources.load(source, side).protocol
    conditions, seeds = resolve(protocol), request.seeds or study.seeds or DEFAULT_SEEDS[request.scale]
    scale = "custom" if _is_custom(study, flags, chosen, protocol, quick) else request.scale
    return Plan(request, study, flags, source, side, conditions, list(range(seeds)), scale)
