"""`JobFiles`: the files that a job keeps under a run folder's `work/`, to resume from and to share with other jobs."""

import shutil
from pathlib import Path

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.migrations.work_folder import choose_checkpoint_tag, choose_lengths_tag
from hpca_mode.model import Model
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.records import Measurement
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import fingerprint
from hpca_mode.support.tensors import write_tensors
from hpca_mode.training.checkpoint import FORMAT, Checkpoint, read_work_file
from hpca_mode.training.encoder import Encoder

#: The tensors of a file that holds only metadata. safetensors 0.4 cannot read back a file that has none at all.
_NO_TENSORS = {"placeholder": torch.zeros(1)}


class JobFiles:
    """Names, saves and loads the working files of one job.

    The files are::

        work/JOB/        checkpoints and features that do not fit in memory; deleted when the job ends
        work/lengths/    the learned kernel lengths, so that a matched control can be added later
        work/compared/   the learned weights, if an evaluation compares other conditions with this one

    A file's name holds a hash of all that its content depends on, so a file left by another run is never loaded.
    """

    def __init__(self, context: WorkerContext, job: Job) -> None:
        self._context = context
        self._job = job
        self._run_spec = context.folder.read_spec()
        self._work_dir = context.folder.work_dir
        #: The job's own folder, `work/JOB/`.
        self.path = self._work_dir / job.key

    def _file_name(self, prefix: str, *dependencies: object) -> str:
        run_spec = self._run_spec
        key = fingerprint(run_spec.data.digest, run_spec.backend, run_spec.precision, *filter(None, dependencies))
        return f"{prefix}-{key}.safetensors"

    # Resuming.

    def learning_checkpoint(self, settings: Settings) -> Checkpoint:
        """Return the checkpoint of the network's training."""
        return Checkpoint(self.path / self._file_name("hebbian", settings.control, _checkpoint_tag(settings)))

    def readout_checkpoint(self, settings: Settings) -> Checkpoint:
        """Return the checkpoint of the readout's training."""
        readout = settings.readout.model_dump(exclude_none=True)
        return Checkpoint(self.path / self._file_name("readout", readout, settings.control, _checkpoint_tag(settings)))

    def penalty_checkpoint_path(self, settings: Settings) -> Path:
        """Return the checkpoint's path for the second copy of a supervised network, which selects ridge's penalty."""
        return self.path / self._file_name("rehearsal", settings.control)

    def save_measurements(self, measurements: dict[str, list[Measurement]]) -> None:
        """Save, by condition, the measurements of the trials that have no record yet."""
        content = {name: [each.model_dump(mode="json") for each in taken] for name, taken in measurements.items()}
        write_tensors(self._measurements_path(), _NO_TENSORS, {"format": FORMAT, "measurements": content})

    def load_measurements(self) -> dict[str, list[Measurement]]:
        """Return what `save_measurements` saved last, or nothing."""
        saved = read_work_file(self._measurements_path())
        if saved is None:
            return {}
        _, metadata = saved
        return {name: list(map(Measurement.model_validate, taken)) for name, taken in metadata["measurements"].items()}

    def _measurements_path(self) -> Path:
        return self.path / self._file_name("measurements")

    def pin_memory_budget(self, memory_budget: int) -> int:
        """Return the smaller of this budget and that of the job's previous attempt, and save it for the next.

        The budget sets the number of images in a pass, and a GPU's rounding depends on that number. So a resumed job
        keeps its budget even if more memory is free.
        """
        path = self.path / "budget.safetensors"
        saved = read_work_file(path)
        if saved:
            _, metadata = saved
            memory_budget = min(memory_budget, metadata["bytes"])
        write_tensors(path, _NO_TENSORS, {"format": FORMAT, "bytes": memory_budget})
        return memory_budget

    def delete_checkpoints(self) -> None:
        """Delete the job's own folder. The saved lengths and weights stay."""
        shutil.rmtree(self.path, ignore_errors=True)

    # Saved models.

    def load_saved_encoder(self, control: str | None, device: torch.device) -> Encoder | None:
        """Return the encoder of any saved model that has the job's features and is this kind of control, or None."""
        for name, condition in self._run_spec.conditions.items():
            path = self._context.folder.model_path(name, self._job.seed)
            if not path.exists() or condition.settings.control != control:
                continue
            if self._job.key.startswith(condition.feature_key):
                try:
                    return Model.load(path, device, self._context.registry).encoder
                except HpcaError as error:
                    console.note(f"warning: a saved model is not used: {error}")
        return None

    # Kernel lengths, for the matched controls.

    def has_lengths(self) -> bool:
        """Return whether `save_lengths` has run for this job."""
        return self._lengths_path().exists()

    def save_lengths(self, encoder: Encoder) -> None:
        """Save the lengths of the trained network's kernels."""
        tensors = {str(index): lengths for index, lengths in enumerate(encoder.learner.unit_lengths())}
        write_tensors(self._lengths_path(), tensors, {"format": FORMAT})

    def load_lengths(self, device: torch.device) -> list[Tensor] | None:
        """Return the learned kernel lengths from their file or from a saved model, or None if there is neither."""
        saved = read_work_file(self._lengths_path())
        if saved:
            tensors, _ = saved
            return [tensors[str(index)] for index in range(len(tensors))]
        encoder = self.load_saved_encoder(None, device)
        return None if encoder is None else encoder.learner.unit_lengths()

    def _lengths_path(self) -> Path:
        settings = self._run_spec.conditions[self._job.conditions[0]].settings
        tag = choose_lengths_tag(
            is_learner=settings.learner is not None,
            has_rule_with_own_response=any(rule.responds for rule in settings.rules),
        )
        return self._work_dir / "lengths" / self._file_name(self._job.key, tag)

    # Weights, for the evaluations that compare conditions.

    def save_weights(self, encoder: Encoder) -> None:
        """Save the state of the trained network."""
        write_tensors(self._weights_path(encoder.settings.control), encoder.learner.model_state(), {"format": FORMAT})

    def load_weights(self, control: str | None) -> dict[str, Tensor] | None:
        """Return the state that `save_weights` saved for this kind of control, or None."""
        saved = read_work_file(self._weights_path(control))
        if saved is None:
            return None
        tensors, _ = saved
        return tensors

    def _weights_path(self, control: str | None) -> Path:
        return self._work_dir / "compared" / self._file_name(self._job.key, control)


def _checkpoint_tag(settings: Settings) -> str | None:
    return choose_checkpoint_tag(is_control_of_learner=settings.learner is not None and settings.is_control)
