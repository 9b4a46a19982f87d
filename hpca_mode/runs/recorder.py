"""`Recorder`, which saves the records of one job's trials: results, failures, and each measurement as it comes."""

import traceback
from typing import Any

import torch

from hpca_mode import fastpaths
from hpca_mode.config.evaluations import OWN, EvalSpec
from hpca_mode.errors import HpcaError, UserCodeError
from hpca_mode.runs.environment import describe_environment
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.records import Measurement, Record
from hpca_mode.runs.trial_log import TrialLog
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import write_atomically
from hpca_mode.support.revision import revision


class Recorder:
    """Writes the records of one job. In its methods, `name` is the condition of the trial."""

    def __init__(self, context: WorkerContext, job: Job, device: torch.device, log: TrialLog) -> None:
        self.log = log
        self._context = context
        self._folder = context.folder
        self._run_spec = context.folder.read_spec()
        self._job = job
        self._seed = job.seed
        self._device = device
        self._files = JobFiles(context, job)
        #: For each condition, the measurements that were taken before it had a record to hold them.
        self._unsaved: dict[str, list[Measurement]] = {}
        for name, measurements in self._files.load_measurements().items():
            if self._folder.read_record(name, self._seed) is None:
                self._unsaved[name] = measurements

    def list_missing(self, name: str) -> list[EvalSpec]:
        """Return the measurements that are still to be taken, without those of an attempt that was interrupted."""
        taken = [measurement.point for measurement in self._unsaved.get(name, [])]
        return [spec for spec in self._context.missing_measurements(name, self._seed) if spec not in taken]

    def save_result(self, name: str, own_accuracy: Measurement | None, **fields: Any) -> None:
        """Save the record of a finished trial. If it replaces a record, that one's measurements are kept.

        Args:
            name: The condition.
            own_accuracy: The accuracy of the learner's own `predict`, if it has one.
            fields: Further fields of the `Record`.
        """
        measurements = []
        previous = self._folder.read_record(name, self._seed)
        if previous is not None:
            measurements += [measurement for measurement in previous.measurements if measurement.point.readout != OWN]
        if own_accuracy is not None:
            measurements.append(own_accuracy)
        measurements += self._unsaved.pop(name, [])
        self._save(name, status="done", measurements=measurements, **fields)

    def add_measurement(self, name: str, measurement: Measurement) -> None:
        """Add a measurement to the trial's record, or keep it until `save_result` if the trial is not finished."""
        if measurement.refused:
            trial = f"{name}, seed {self._seed}"
            console.note(f"warning: {measurement.skipped_step} was skipped for {trial}: {measurement.refused}")
        self.log.add_measurement(name, measurement)
        self._unsaved.setdefault(name, []).append(measurement)
        record = self._folder.read_record(name, self._seed)
        if record is not None and record.status == "done":
            measurements = record.measurements + self._unsaved.pop(name)
            self._folder.save_record(record.model_copy(update={"measurements": measurements}))
        else:
            self._files.save_measurements(self._unsaved)

    def save_failure(self, names: list[str], error: Exception) -> None:
        """Record that these trials failed. A finished trial keeps its record if only a later measurement fails."""
        cause = str(error) if isinstance(error, HpcaError) else f"{type(error).__name__}: {error}"
        # The package's own messages say enough. An unexpected error, or one in the user's code, needs its traceback.
        if isinstance(error, UserCodeError) or not isinstance(error, HpcaError):
            log_name = f"{self._job.key}.log"
            write_atomically(self._folder.work_dir / log_name, "".join(traceback.format_exception(error)))
            cause += f" (work/{log_name})"
        for name in names:
            if self._folder.read_record(name, self._seed) is not None:
                console.note(f"error: {name}, seed {self._seed} keeps its accuracy, but a later step failed: {cause}")
            else:
                self._save(name, status="failed", error=" ".join(cause.split()))

    def copy_identical_trial(self, name: str) -> bool:
        """Copy the record and the model of a finished condition with the same settings and code.

        Returns:
            Whether there was such a condition. If so, this trial need not run.
        """
        record = self._find_identical_record(name)
        if record is None:
            return False
        if self._context.keep_models:
            model_bytes = self._folder.model_path(record.condition, self._seed).read_bytes()
            write_atomically(self._folder.model_path(name, self._seed), model_bytes)
        copy = record.model_copy(update={"condition": name, "same_as": record.same_as or record.condition})
        self._folder.save_record(copy)
        self.log.add_record(copy)
        return True

    def _find_identical_record(self, name: str) -> Record | None:
        """Return the record of an identical condition that has its result, its model and all its measurements."""
        conditions = self._run_spec.conditions
        for other_name, other in conditions.items():
            if other_name == name or not other.is_same_trial(conditions[name]):
                continue
            record = self._folder.read_record(other_name, self._seed)
            if record is None or record.status != "done":
                continue
            if record.missing_measurements(self._context.select_eval_specs(name)):  # The other skips an evaluation.
                continue
            if not self._context.unfinished_conditions(Job(key="", seed=self._seed, conditions=(other_name,))):
                return record
        return None

    def _save(self, name: str, **fields: Any) -> None:
        record = Record(
            condition=name,
            seed=self._seed,
            backend=self._run_spec.backend,
            precision=self._run_spec.precision,
            revision=revision(),
            fast_paths=sorted(fastpaths.used),
            environment=describe_environment(self._device),
            **fields,
        )
        self._folder.save_record(record)
        self.log.add_record(record)
