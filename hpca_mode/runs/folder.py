"""A run folder. Every write is atomic, and locks let any number of commands share it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from hpca_mode.errors import HpcaError, check_format
from hpca_mode.files import write_atomically
from hpca_mode.runs.records import FORMAT, Manifest, Record

Stored = TypeVar("Stored", bound=BaseModel)
_STAGES = "hebbian", "features", "readout"


@dataclass(frozen=True)
class Job:
    """One seed of the conditions that share their features: the unit of locking and of launching."""

    key: str
    seed: int
    conditions: tuple[str, ...]


def jobs_of(manifest: Manifest) -> list[Job]:
    """Seed by seed, so that comparisons are possible early."""
    groups: dict[tuple[int, str], list[str]] = {}
    for name, seed in sorted(manifest.trials(), key=lambda trial: trial[1]):
        groups.setdefault((seed, manifest.conditions[name].feature_key), []).append(name)
    return [Job(f"{key}.seed{seed}", seed, tuple(names)) for (seed, key), names in groups.items()]


def _read(path: Path, kind: type[Stored], remedy: str) -> Stored:
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content["format"], FORMAT)
        return kind.model_validate(content)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, KeyError, TypeError) as error:
        raise HpcaError(f"{path} is damaged; {remedy}") from error


def _conflict(old: Manifest, new: Manifest) -> str | None:
    if old.data.digest != new.data.digest:
        return f"other data ({old.data.name} as it was then)"
    for name in new.conditions.keys() & old.conditions.keys():
        before, now = old.conditions[name], new.conditions[name]
        for key, (was, wanted) in before.settings.differences(now.settings).items():
            return f"{name} with {key}={was}, not {wanted}"
        if before.code != now.code:
            return f"{name} from before its code (your rule, or vendor/) was edited"
    for key in ("study", "base_scale", "scale", "backend", "precision"):
        if getattr(old, key) != getattr(new, key):
            return f"a run with {key.removeprefix('base_')} {getattr(old, key)}, not {getattr(new, key)}"
    for name in new.conditions:
        if twin := next((other for other in old.conditions if other != name and other.lower() == name.lower()), None):
            return f"a condition {twin}, whose files {name} would share"
    return None


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def work(self) -> Path:
        """Locks, checkpoints and logs. Nothing in it is a result."""
        return self.path / "work"

    def manifest(self) -> Manifest:
        if not (self.path / "run.json").is_file():
            raise HpcaError(f"{self.path} is not a run folder: it has no run.json")
        return _read(self.path / "run.json", Manifest, "restore it from a copy")

    def lock(self, name: str = "folder") -> BaseFileLock:
        """The system releases it when its process ends, however that happens."""
        return FileLock(self.work / f"{name}.lock")

    def running(self, job: Job) -> bool:
        if not (self.work / f"{job.key}.lock").exists():
            return False
        try:
            with self.lock(job.key).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def check(self, plan: Manifest) -> Manifest | None:
        """What the folder holds, if anything. Refuses a plan that would mix with different results."""
        if not (self.path / "run.json").exists():
            if self.path.exists() and not self.path.is_dir():
                raise HpcaError(f"{self.path} is a file; give --out a folder")
            if found := [
                name for name in ("runs.csv", "trials", "models", "figures", "report") if (self.path / name).exists()
            ]:
                raise HpcaError(f"{self.path} holds {found[0]} but no run.json; give --out a new folder")
            return None
        old = self.manifest()
        if conflict := _conflict(old, plan):
            raise HpcaError(
                f"{self.path} holds {conflict}; nothing was changed. Give --out a new folder, or delete that one."
            )
        return old

    def adopt(self, plan: Manifest) -> None:
        """Start the folder, or add the plan's conditions and seeds to it."""
        self.check(plan)
        with self.lock():
            merged = plan.model_copy(deep=True)
            if old := self.check(plan):
                for name in old.conditions.keys() & plan.conditions.keys():
                    merged.conditions[name].seeds = sorted({*old.conditions[name].seeds, *plan.conditions[name].seeds})
                merged.conditions, merged.compare = (
                    old.conditions | merged.conditions,
                    old.compare | plan.compare,
                )
                merged.environment = old.environment
            write_atomically(self.path / "run.json", merged.model_dump_json(indent=1) + "\n")
            write_atomically(self.work / ".gitignore", "*\n")

    def record_path(self, condition: str, seed: int) -> Path:
        return self.path / "trials" / f"{condition}.seed{seed}.json"

    def model_path(self, condition: str, seed: int) -> Path:
        return self.path / "models" / f"{condition}.seed{seed}.safetensors"

    def figure_path(self, condition: str, layer: int) -> Path:
        return self.path / "figures" / f"{condition}.layer{layer + 1}.png"

    def record(self, condition: str, seed: int) -> Record | None:
        try:
            return _read(self.record_path(condition, seed), Record, "delete it, and that trial will be run again")
        except FileNotFoundError:
            return None

    def records(self) -> list[Record]:
        return list(filter(None, (self.record(*trial) for trial in self.manifest().trials())))

    def save(self, record: Record) -> None:
        write_atomically(self.record_path(record.condition, record.seed), record.model_dump_json() + "\n")
        self.write_table()

    def write_table(self) -> None:
        """runs.csv follows from the records, so it is whole again after any crash."""
        with self.lock():
            manifest, rows = self.manifest(), []
            depth = max(condition.settings.depth for condition in manifest.conditions.values())
            for record in self.records():
                condition = manifest.conditions[record.condition]
                rows.append(
                    [
                        record.condition,
                        record.seed,
                        condition.dataset,
                        manifest.scale,
                        condition.settings.data.split,
                    ]
                    + [record.backend, record.precision, record.status, record.accuracy]
                    + [record.seconds.get(stage) for stage in _STAGES]
                    + [*record.weight_change, *[None] * depth][:depth]
                )
            columns = [
                "condition",
                "seed",
                "dataset",
                "scale",
                "split",
                "backend",
                "precision",
                "status",
                "accuracy",
            ]
            columns += [f"{stage}_seconds" for stage in _STAGES] + [f"weight_change_{n + 1}" for n in range(depth)]
            write_atomically(
                self.path / "runs.csv",
                pd.DataFrame(rows, columns=columns).to_csv(index=False, lineterminator="\n"),
            )
