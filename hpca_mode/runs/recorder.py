"""Writes the records of one job's trials: results, failures, and measurements as they come."""

import traceback
from typing import Any

import torch

from hpca_mode import fastpaths as kernels
from hpca_mode.config.evaluations import OWN
from hpca_mode.errors import HpcaError, OwnCodeFault
from hpca_mode.runs.environment import describe_environment
from hpca_mode.runs.folder import Job
from hpca_mode.runs.records import Measurement, Record
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import write_atomically
from hpca_mode.support.revision import revision


class Recorder:
    def __init__(self, launch: WorkerContext, job: Job, device: torch.device) -> None:
        self.launch, self.folder, self.job, self.seed, self.device = launch, launch.folder, job, job.seed, device
        self.manifest = launch.folder.manifest()
        #: By condition: taken before the trial had a record to hold them.
        self.waiting: dict[str, list[Measurement]] = {}

    def _save(self, name: str, **facts: Any) -> None:
        record = Record(
            condition=name,
            seed=self.seed,
            backend=self.manifest.backend,
            precision=self.manifest.precision,
            revision=revision(),
            fast_paths=sorted(kernels.taken),
            environment=describe_environment(self.device),
            **facts,
        )
        self.folder.save(record)

    def done(self, name: str, own: list[Measurement], **facts: Any) -> None:
        """Save a finished trial. `own` is the accuracy of the learner's `predict`, if it has one."""
        before = self.folder.record(name, self.seed)
        earlier = [one for one in before.measurements if one.point.readout != OWN] if before else []
        measurements = earlier + own + self.waiting.pop(name, [])
        self._save(name, status="done", measurements=measurements, **facts)

    def measured(self, name: str, measurement: Measurement) -> None:
        if measurement.refused:
            console.note(f"warning: the attack is refused for {name}, seed {self.seed}: {measurement.refused}")
        self.waiting.setdefault(name, []).append(measurement)
        if (record := self.folder.record(name, self.seed)) and record.status == "done":
            self.folder.save(record.model_copy(update={"measurements": record.measurements + self.waiting.pop(name)}))

    def failed(self, names: list[str], error: Exception) -> None:
        """A trial that is done stays so, even if a later measurement of it fails."""
        cause = str(error) if isinstance(error, HpcaError) else f"{type(error).__name__}: {error}"
        if isinstance(error, OwnCodeFault) or not isinstance(error, HpcaError):
            write_atomically(self.folder.work / f"{self.job.key}.log", "".join(traceback.format_exception(error)))
            cause += f" (work/{self.job.key}.log)"
        for name in names:
            if self.folder.record(name, self.seed):
                console.note(f"error: {name}, seed {self.seed} keeps its accuracy, but: {cause}")
            else:
                self._save(name, status="failed", error=" ".join(cause.split()))

    def copy_twin(self, name: str) -> bool:
        """Take the result of a condition that comes out the same, if one is done."""
        for other, condition in self.manifest.conditions.items():
            is_twin = other != name and condition.same_trial(self.manifest.conditions[name])
            record = self.folder.record(other, self.seed) if is_twin else None
            if not record or record.status != "done" or self.launch.unfinished(Job("", self.seed, (other,))):
                continue
            if self.launch.keep_models:
                model = self.folder.model_path(other, self.seed).read_bytes()
                write_atomically(self.folder.model_path(name, self.seed), model)
            self.folder.save(record.model_copy(update={"condition": name, "same_as": record.same_as or other}))
            return True
        return False
