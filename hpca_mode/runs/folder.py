"""A run folder. Every write is atomic, and locks let any number of commands share it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError, check_format
from hpca_mode.migrations.runs import job_keys, upgraded_manifest, upgraded_record
from hpca_mode.runs import tables
from hpca_mode.runs.conflicts import conflict, edited, with_current_digests
from hpca_mode.runs.records import FORMAT, Record, RunSpec, Scored
from hpca_mode.support.files import ROOT, write_atomically

Stored = TypeVar("Stored", bound=BaseModel)
_UPGRADES: dict[type, Callable[[Any], Any]] = {RunSpec: upgraded_manifest, Record: upgraded_record}


@dataclass(frozen=True)
class Job:
    """One seed of the conditions that share a Hebbian stage: the unit of locking and of launching."""

    key: str
    seed: int
    conditions: tuple[str, ...]


def jobs_of(manifest: RunSpec) -> list[Job]:
    """Seed by seed, so that comparisons are possible early."""
    keys = {name: condition.feature_key for name, condition in manifest.conditions.items()}
    groups: dict[tuple[int, str], list[str]] = {}
    for name, seed in sorted(manifest.trials(), key=lambda trial: trial[1]):
        groups.setdefault((seed, keys[name]), []).append(name)
    return [Job(f"{key}.seed{seed}", seed, tuple(names)) for (seed, key), names in groups.items()]


def _parse(path: Path, text: bytes, kind: type[Stored], remedy: str) -> Stored:
    try:
        content = json.loads(text)
        check_format(path, content["format"], FORMAT)
        return kind.model_validate(_UPGRADES.get(kind, dict)(content))
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, LookupError, TypeError, AttributeError) as error:
        raise HpcaError(f"{path} is damaged; {remedy}") from error


@lru_cache(maxsize=4)
def _manifest(path: Path, text: bytes) -> RunSpec:
    return _parse(path, text, RunSpec, "restore it from a copy")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def work(self) -> Path:
        """Locks, checkpoints and logs. Nothing in it is a result."""
        return self.path / "work"

    @property
    def begun(self) -> bool:
        return (self.path / "run.json").is_file()

    def manifest(self) -> RunSpec:
        """Shared between callers, so never change it."""
        if not self.begun:
            raise HpcaError(f"{self.path} is not a run folder: it has no run.json")
        return _manifest(self.path / "run.json", (self.path / "run.json").read_bytes())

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

    def has_result(self, name: str) -> bool:
        condition = self.manifest().conditions.get(name) if self.begun else None
        records = (self.record(name, seed) for seed in (condition.seeds if condition else []))
        return any(record and record.status == "done" for record in records)

    def _replaceable(self, old: RunSpec, plan: RunSpec) -> set[str]:
        """A rule that has only ever failed may be repaired, and its controls then run again with it."""

        def owner(name: str) -> str:
            condition = old.conditions[name]
            is_its_control = condition.settings.is_control and condition.reference in old.conditions
            return str(condition.reference) if is_its_control else name

        return {name for name in edited(old, plan) if not self.has_result(owner(name))}

    def check(self, plan: RunSpec) -> RunSpec | None:
        """What the folder holds, if anything. Refuses a plan that would mix with different results."""
        if not self.begun:
            if self.path.exists() and not self.path.is_dir():
                raise HpcaError(f"{self.path} is a file; give --out a folder")
            ours = "runs.csv", "measurements.csv", "trials", "models", "figures", "report", "tuning", "scored"
            if found := [name for name in ours if (self.path / name).exists()]:
                raise HpcaError(f"{self.path} holds {found[0]} but no run.json; give --out a new folder")
            return None
        old = self.manifest()
        if found_conflict := conflict(old, plan, self._replaceable(old, plan)):
            raise HpcaError(
                f"{self.path} holds {found_conflict}; nothing was changed. Give --out a new folder, or delete that one."
            )
        return old

    def reopen(self, plan: RunSpec) -> None:
        """Forget the plan's failed trials, so that they run again, and the controls of a repaired rule."""
        old = self.check(plan)
        repaired = self._replaceable(old, plan) if old else set()
        for name, seed in {*plan.trials(), *(trial for trial in (old.trials() if old else []) if trial[0] in repaired)}:
            if (record := self.record(name, seed)) and (record.status == "failed" or name in repaired):
                self.record_path(name, seed).unlink(missing_ok=True)
                self.model_path(name, seed).unlink(missing_ok=True)

    def _move_earlier_checkpoints(self, merged: RunSpec) -> None:
        for name, before in job_keys(json.loads((self.path / "run.json").read_bytes())).items():
            for path in [*self.work.glob(f"{before}.seed*"), *self.work.glob(f"lengths/{before}.seed*")]:
                moved = path.with_name(path.name.replace(before, merged.conditions[name].feature_key))
                if path.suffix != ".lock" and not moved.exists():
                    path.rename(moved)

    def adopt(self, plan: RunSpec) -> None:
        """Start the folder, or add the plan's conditions, seeds and evaluations to it."""
        self.check(plan)
        with self.lock():
            merged = plan.model_copy(deep=True)
            if old := self.check(plan):
                old = with_current_digests(old, plan)
                for name in old.conditions.keys() & plan.conditions.keys():
                    merged.conditions[name].seeds = sorted({*old.conditions[name].seeds, *plan.conditions[name].seeds})
                for key in ("conditions", "compare", "tuning", "chosen"):
                    setattr(merged, key, getattr(old, key) | getattr(merged, key))
                if old.conditions.keys() <= plan.conditions.keys():  # The study's order, though some were tuned first.
                    merged.conditions = {name: merged.conditions[name] for name in plan.conditions}
                merged.evaluate, merged.environment = list(dict.fromkeys(old.evaluate + plan.evaluate)), old.environment
                if old.format < 4:
                    self._move_earlier_checkpoints(merged)
            write_atomically(self.path / "run.json", merged.model_dump_json(indent=1) + "\n")
            write_atomically(self.work / ".gitignore", "*\n")

    def record_path(self, condition: str, seed: int) -> Path:
        return self.path / "trials" / f"{condition}.seed{seed}.json"

    def model_path(self, condition: str, seed: int) -> Path:
        return self.path / "models" / f"{condition}.seed{seed}.safetensors"

    def figure_path(self, condition: str, layer: int) -> Path:
        return self.path / "figures" / f"{condition}.layer{layer + 1}.png"

    @property
    def sheet_path(self) -> Path:
        """A few images of each class, as the first condition trains and is scored on them."""
        return self.path / "figures" / "data.png"

    def record(self, condition: str, seed: int) -> Record | None:
        path = self.record_path(condition, seed)
        try:
            return _parse(path, path.read_bytes(), Record, "delete it, and that trial will be run again")
        except FileNotFoundError:
            return None

    def scored(self, digest: str) -> Scored:
        path = self.path / "scored" / f"{digest}.json"
        if not path.is_file():
            raise HpcaError(f"{path} is missing; restore it, or run the study's command again")
        return _parse(path, path.read_bytes(), Scored, "delete it, and run the study's command again")

    def check_groups(self, data: Dataset) -> None:
        """The same images in other groups have the same digest, but not the same verdict."""
        if not (self.path / "scored" / f"{data.test.digest}.json").exists():
            return
        if self.scored(data.test.digest).groups != data.test.clusters.tolist():
            raise HpcaError(
                f"{self.path} holds these images in other groups; nothing was changed. Give the --group-column that "
                "it was begun with (or `none`), or give --out a new folder."
            )

    def save_scored(self, data: Dataset) -> None:
        if not (path := self.path / "scored" / f"{data.test.digest}.json").exists():
            scored = Scored(
                classes=list(data.classes), labels=data.test.labels.tolist(), groups=data.test.clusters.tolist()
            )
            write_atomically(path, scored.model_dump_json() + "\n")

    def records(self) -> list[Record]:
        return list(filter(None, (self.record(*trial) for trial in self.manifest().trials())))

    def save(self, record: Record) -> None:
        """Only this trial's row of runs.csv is replaced, so that the other records need not be read."""
        write_atomically(self.record_path(record.condition, record.seed), record.model_dump_json() + "\n")
        table = self.path / "runs.csv"
        with self.lock():
            header, row = tables.as_lines(tables.trial_rows(self.manifest(), [record])).encode().splitlines(True)
            lines = table.read_bytes().splitlines(True) if table.exists() else []
            if lines[:1] == [header]:
                own = f"{record.condition},{record.seed},".encode()
                return write_atomically(table, b"".join([*(line for line in lines if not line.startswith(own)), row]))
        self.write_tables()

    def write_tables(self) -> None:
        """They follow from the records, so they are whole again after any crash."""
        with self.lock():
            manifest, records = self.manifest(), self.records()
            write_atomically(self.path / "runs.csv", tables.as_lines(tables.trial_rows(manifest, records)))
            if manifest.evaluate or any(record.measurements for record in records):
                text = tables.measurements(manifest, records).to_csv(index=False, lineterminator="\n")
                write_atomically(self.path / "measurements.csv", text)


def recorded_folder(name: str | None) -> RunFolder | None:
    """The bundled run folder of this name, in whichever group of results/ holds it."""
    manifests = sorted(ROOT.glob(f"results/*/{name}/run.json")) if name else []
    return RunFolder(manifests[0].parent) if manifests else None
