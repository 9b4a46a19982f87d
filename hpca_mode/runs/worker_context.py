"""What a worker needs in order to run jobs, apart from the files in the run folder."""

from dataclasses import dataclass, field

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.records import Condition
from hpca_mode.runs.run_data import RunData


@dataclass(frozen=True)
class WorkerContext:
    """The run folder, data, code and options that every job of a run shares.

    It is pickled and sent to worker processes and Slurm tasks. It holds paths of this machine, so it never becomes part
    of the results.
    """

    folder: RunFolder
    data: RunData
    registry: Registry
    device: str
    #: Features beyond this many GiB are stored on disk. With None, the limit follows the device.
    feature_memory: float | None
    keep_models: bool = False
    #: Whether each trial writes a run for TensorBoard.
    log: bool = False
    #: The number of workers that share this machine.
    workers: int = 1
    #: The measurements that the study asks of every trial.
    eval_specs: tuple[EvalSpec, ...] = ()
    #: The conditions that the command runs, by name. `dispatch` sets them.
    conditions: dict[str, Condition] = field(default_factory=dict)
    #: Tuning trials only choose values, so they draw no pictures and count no operations.
    is_tuning: bool = False

    def is_unchanged(self, condition: Condition) -> bool:
        """Return whether the images and the user's code are still those that the condition was started with."""
        if self.data.select(condition.settings.data).digest != condition.images:
            return False
        names = condition.settings.user_code_names
        if not names:
            return True
        accepted = self.folder.read_spec().same_code.get(condition.code, [])
        return self.registry.fingerprint(names) in (condition.code, *accepted)

    def needs_readout(self, name: str, seed: int) -> bool:
        """Return whether a trial has no record yet, or must run again because its model is to be kept and was not."""
        record = self.folder.read_record(name, seed)
        if record is None:
            return True
        return record.status == "done" and self.keep_models and not self.folder.model_path(name, seed).exists()

    def select_eval_specs(self, name: str) -> list[EvalSpec]:
        """Return the measurements that the study asks of the named condition."""
        condition = self.conditions.get(name) or self.folder.read_spec().conditions[name]
        return condition.select_eval_specs(self.eval_specs)

    def missing_measurements(self, name: str, seed: int) -> list[EvalSpec]:
        """Return the measurements that are still to be taken of a trial. A failed trial has none."""
        if not self.eval_specs:
            return []
        record = self.folder.read_record(name, seed)
        eval_specs = self.select_eval_specs(name)
        if record is None:
            return eval_specs
        if record.status == "failed":
            return []
        return record.missing_measurements(eval_specs)

    def unfinished_conditions(self, job: Job) -> list[str]:
        """Return the conditions of a job that still need their readout or a measurement."""
        return [
            name
            for name in job.conditions
            if self.needs_readout(name, job.seed) or self.missing_measurements(name, job.seed)
        ]
