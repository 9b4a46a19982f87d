"""Reading and writing a run folder. Every write is atomic, and locks let any number of commands share one folder."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError, check_format
from hpca_mode.migrations.resuming import rename_checkpoints
from hpca_mode.migrations.runs import upgrade_record, upgrade_run_spec
from hpca_mode.runs import tables
from hpca_mode.runs.conflicts import find_conflict, find_edited_conditions, merge_specs
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.records import FORMAT, Record, RunSpec, ScoredLabels
from hpca_mode.support.files import ROOT, fingerprint, write_atomically
from hpca_mode.support.spreadsheets import escape_formula, write_csv

StoredModel = TypeVar("StoredModel", bound=BaseModel)
#: What a run would overwrite in a folder that is not a run folder.
_OUTPUT_NAMES = (
    "runs.csv",
    "measurements.csv",
    "trials",
    "models",
    "figures",
    "report",
    "tuning",
    "scored",
    "provenance",
)


def _write_with_checksum(path: Path, text: str, indent: int | None = None) -> None:
    """Write a JSON object with a checksum of its values, so that reformatting the file does not invalidate it."""
    content = json.loads(text)
    content["checksum"] = fingerprint(content)
    separators = (",", ": " if indent else ":")
    write_atomically(path, json.dumps(content, indent=indent, separators=separators, ensure_ascii=False) + "\n")


def _parse(
    path: Path, text: bytes, model: type[StoredModel], remedy: str, upgrade: Callable[[Any], Any] = dict
) -> StoredModel:
    try:
        content = json.loads(text)
        check_format(path, content["format"], FORMAT)
        checksum = content.pop("checksum", None)  # Earlier formats have none.
        if checksum not in (None, fingerprint(content)):
            raise HpcaError(f"{path} is damaged or was edited, as its checksum does not match; {remedy}")
        return model.model_validate(upgrade(content))
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, LookupError, TypeError, AttributeError) as error:
        raise HpcaError(f"{path} is damaged; {remedy}") from error


@lru_cache(maxsize=4)
def _parse_spec(path: Path, text: bytes) -> RunSpec:
    """Parse run.json, which is slow and needed for every trial. The cache is keyed by the text, so is never stale."""
    return _parse(path, text, RunSpec, "restore it from a copy", upgrade_run_spec)


@dataclass(frozen=True)
class RunFolder:
    """The folder that holds one run's spec, records, tables, models and checkpoints. It need not exist yet."""

    path: Path

    # Paths

    @property
    def spec_path(self) -> Path:
        """The path of run.json."""
        return self.path / "run.json"

    @property
    def work_dir(self) -> Path:
        """The folder of locks, checkpoints and logs. Nothing in it is a result."""
        return self.path / "work"

    @property
    def tuning_folder(self) -> "RunFolder":
        """The run folder, inside this one, that holds the tuning trials."""
        return RunFolder(self.path / "tuning")

    @property
    def contact_sheet_path(self) -> Path:
        """The path of the picture that shows a few images of each class, as the first condition gets them."""
        return self.path / "figures" / "data.png"

    @property
    def provenance_dir(self) -> Path:
        """The folder that keeps the commands, the study and the user's code. See provenance.py."""
        return self.path / "provenance"

    def log_path(self, condition: str, seed: int) -> Path:
        """Return the folder of a trial's run for TensorBoard."""
        return self.path / "tensorboard" / f"{condition}.seed{seed}"

    def record_path(self, condition: str, seed: int) -> Path:
        """Return the path of a trial's record."""
        return self.path / "trials" / f"{condition}.seed{seed}.json"

    def model_path(self, condition: str, seed: int) -> Path:
        """Return the path of a trial's saved model."""
        return self.path / "models" / f"{condition}.seed{seed}.safetensors"

    def figure_path(self, condition: str, layer: int) -> Path:
        """Return the path of the picture of a layer's units. `layer` is counted from 0."""
        return self.path / "figures" / f"{condition}.layer{layer + 1}.png"

    def _scored_path(self, digest: str) -> Path:
        return self.path / "scored" / f"{digest}.json"

    # Locks

    def lock(self, name: str = "folder") -> BaseFileLock:
        """Return the named lock. The operating system releases it when its process ends, even after a crash."""
        return FileLock(self.work_dir / f"{name}.lock")

    def is_running(self, job: Job) -> bool:
        """Return whether some process holds the job's lock."""
        if not (self.work_dir / f"{job.key}.lock").exists():
            return False
        try:
            with self.lock(job.key).acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # The folder is read-only to us, so its locks cannot be tried.
            return False

    # The spec

    @property
    def exists(self) -> bool:
        """Whether a run has been started in this folder, that is, whether it has a run.json."""
        return self.spec_path.is_file()

    def read_spec(self) -> RunSpec:
        """Return the content of run.json. The object is shared between callers, so do not change it."""
        if not self.exists:
            raise HpcaError(f"{self.path} is not a run folder: it has no run.json")
        return _parse_spec(self.spec_path, self.spec_path.read_bytes())

    def check_compatible(self, run_spec: RunSpec) -> None:
        """Raise HpcaError if running `run_spec` here would overwrite other files or mix incomparable results."""
        if not self.exists:
            self._check_unused()
            return
        conflict = find_conflict(self.read_spec(), run_spec, self._find_replaceable(run_spec))
        if conflict:
            raise HpcaError(f"{self.path} holds {conflict}")

    def _check_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise HpcaError(f"{self.path} is a file; give --out a folder")
        for name in _OUTPUT_NAMES:
            if (self.path / name).exists():
                raise HpcaError(f"{self.path} holds {name} but no run.json; give --out a new folder")

    def _find_replaceable(self, run_spec: RunSpec) -> set[str]:
        """Return the conditions whose code was edited, and that may run again with the new code.

        A rule that has only ever failed may be repaired, and its controls then run again with it.
        """
        if not self.exists:
            return set()
        stored = self.read_spec()
        replaceable = set()
        for name in find_edited_conditions(stored, run_spec):
            condition = stored.conditions[name]
            rule_name = name
            if condition.settings.is_control and condition.reference in stored.conditions:
                rule_name = str(condition.reference)
            if not self.has_result(rule_name):
                replaceable.add(name)
        return replaceable

    def add_spec(self, run_spec: RunSpec) -> None:
        """Start the folder with `run_spec`, or add its conditions, seeds and evaluations to the stored spec."""
        self.check_compatible(run_spec)  # Taking the lock creates the folder, which a refused run must not do.
        with self.lock():
            self.check_compatible(run_spec)  # Another command may have written to it in the meantime.
            if self.exists:
                stored = self.read_spec()
                run_spec = merge_specs(stored, run_spec)
                feature_keys = {name: condition.feature_key for name, condition in run_spec.conditions.items()}
                rename_checkpoints(self.path, stored.format, feature_keys)
            _write_with_checksum(self.spec_path, run_spec.to_json(), indent=1)
            write_atomically(self.work_dir / ".gitignore", "*\n")

    # The records of trials

    def read_record(self, condition: str, seed: int) -> Record | None:
        """Return a trial's record, or None if the trial has neither finished nor failed."""
        path = self.record_path(condition, seed)
        try:
            text = path.read_bytes()
        except FileNotFoundError:
            return None
        return _parse(path, text, Record, "delete it, and that trial will be run again", upgrade_record)

    def read_records(self) -> list[Record]:
        """Return the records of all finished and failed trials, in the order of the spec."""
        records = [self.read_record(name, seed) for name, seed in self.read_spec().trials()]
        return [record for record in records if record is not None]

    def has_result(self, name: str) -> bool:
        """Return whether any seed of the named condition has finished."""
        if not self.exists or name not in self.read_spec().conditions:
            return False
        for seed in self.read_spec().conditions[name].seeds:
            record = self.read_record(name, seed)
            if record and record.status == "done":
                return True
        return False

    def save_record(self, record: Record) -> None:
        """Write a trial's record, and update its row of runs.csv."""
        _write_with_checksum(self.record_path(record.condition, record.seed), record.model_dump_json())
        if not self._replace_row(record):
            self.write_tables()

    def clear_trials_to_retry(self, run_spec: RunSpec) -> None:
        """Delete the records, models and logs of the spec's failed trials and of a repaired rule's controls.

        These trials then run again. Nothing is deleted if `run_spec` is not compatible with the folder.
        """
        self.check_compatible(run_spec)
        repaired = self._find_replaceable(run_spec)
        trials = set(run_spec.trials())
        if repaired:
            trials.update((name, seed) for name, seed in self.read_spec().trials() if name in repaired)
        for name in repaired:
            self._delete_work(name)
        for name, seed in trials:
            record = self.read_record(name, seed)
            if record and (record.status == "failed" or name in repaired):
                self.record_path(name, seed).unlink(missing_ok=True)
                self.model_path(name, seed).unlink(missing_ok=True)
                shutil.rmtree(self.log_path(name, seed), ignore_errors=True)

    def _delete_work(self, name: str) -> None:
        """Delete a condition's checkpoints and learned weights. Their names do not tell its starting weights apart."""
        pattern = f"{self.read_spec().conditions[name].feature_key}.seed*"
        for job_folder in self.work_dir.glob(f"{pattern}/"):
            shutil.rmtree(job_folder, ignore_errors=True)
        for path in self.work_dir.glob(f"*/{pattern}.safetensors"):
            path.unlink(missing_ok=True)

    # The labels of the scored images

    def read_scored(self, digest: str) -> ScoredLabels:
        """Return the labels and groups of the scored images that have this digest."""
        path = self._scored_path(digest)
        if not path.is_file():
            raise HpcaError(f"{path} is missing; restore it, or run the study's command again")
        return _parse(path, path.read_bytes(), ScoredLabels, "delete it, and run the study's command again")

    def save_scored(self, data: Dataset) -> None:
        """Write the labels and groups of `data.test`, unless the folder has them already."""
        path = self._scored_path(data.test.digest)
        if path.exists():
            return
        scored = ScoredLabels(
            classes=list(data.classes), labels=data.test.labels.tolist(), groups=data.test.clusters.tolist()
        )
        _write_with_checksum(path, scored.model_dump_json())

    def check_groups(self, data: Dataset) -> None:
        """Raise HpcaError if the folder has scored the images of `data.test` in other groups.

        The groups are no part of the images' digest, but a verdict depends on them.
        """
        if not self._scored_path(data.test.digest).exists():
            return
        if self.read_scored(data.test.digest).groups != data.test.clusters.tolist():
            raise HpcaError(
                f"{self.path} holds these images in other groups; nothing was changed. Give the --group-column that "
                "the run was started with (or `none`), or give --out a new folder."
            )

    # The tables

    def _replace_row(self, record: Record) -> bool:
        """Replace one row of runs.csv, so that the other records need not be read.

        Return False, and change nothing, if the file is missing or has other columns.
        """
        path = self.path / "runs.csv"
        with self.lock():
            text = tables.format_csv(tables.trial_rows(self.read_spec(), [record]))
            header, row = text.encode().splitlines(keepends=True)
            lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
            if lines[:1] != [header]:
                return False
            row_start = f"{record.condition},{record.seed},".encode()
            other_lines = [line for line in lines if not line.startswith(row_start)]
            write_csv(path, b"".join([*other_lines, row]))
        return True

    def write_tables(self) -> None:
        """Write runs.csv and measurements.csv from the records, which also repairs them after a crash."""
        with self.lock():
            run_spec = self.read_spec()
            records = self.read_records()
            write_csv(self.path / "runs.csv", tables.format_csv(tables.trial_rows(run_spec, records)))
            if run_spec.evaluate or run_spec.swept_keys or any(record.measurements for record in records):
                table = tables.measurement_table(run_spec, records).map(escape_formula)
                write_csv(self.path / "measurements.csv", table.to_csv(index=False, lineterminator="\n"))


def find_recorded_folder(name: str | None) -> RunFolder | None:
    """Return the run folder of this name that ships with the project, in any subfolder of results/, if there is one."""
    if not name:
        return None
    spec_paths = sorted(ROOT.glob(f"results/*/{name}/run.json"))
    return RunFolder(spec_paths[0].parent) if spec_paths else None
