"""What a job keeps between its stages and its attempts: checkpoints, kernel lengths, and models to evaluate again."""

from pathlib import Path

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.model import Model
from hpca_mode.runs.folder import Job
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.files import fingerprint, write_atomically
from hpca_mode.support.tensors import read_tensors, write_tensors
from hpca_mode.training.checkpoint import FORMAT, Checkpoint
from hpca_mode.training.encoder import Encoder


def _design(settings: Settings) -> str | None:
    """Mark the checkpoints of a learner's controls. Those of format 2 never ran `learn`, and must not be resumed."""
    return "synapses" if settings.learner and settings.is_control else None


class Scratch:
    def __init__(self, launch: WorkerContext, job: Job, device: torch.device) -> None:
        self.launch, self.job, self.device, self.manifest = launch, job, device, launch.folder.manifest()
        self.path = launch.folder.work / job.key

    def _named(self, stage: str, *parts: object) -> str:
        """By all that it depends on, so that a file left by another run in this place is never taken."""
        manifest = self.manifest
        key = fingerprint(manifest.data.digest, manifest.backend, manifest.precision, *filter(None, parts))
        return f"{stage}-{key}.safetensors"

    def of_learning(self, settings: Settings) -> Checkpoint:
        return Checkpoint(self.path / self._named("hebbian", settings.control, _design(settings)))

    def of_rehearsal(self, settings: Settings) -> Path:
        return self.path / self._named("rehearsal", settings.control)

    def of_readout(self, settings: Settings) -> Checkpoint:
        readout = settings.readout.model_dump(exclude_none=True)
        return Checkpoint(self.path / self._named("readout", readout, settings.control, _design(settings)))

    def room(self, offered: int) -> int:
        """No more than the job's last attempt had, since a GPU's rounding depends on the images in a pass."""
        path = self.path / "room"
        room = min(offered, int(path.read_text())) if path.exists() else offered
        write_atomically(path, str(room))
        return room

    def kept_encoder(self, control: str | None) -> Encoder | None:
        for name, condition in self.manifest.conditions.items():
            path = self.launch.folder.model_path(name, self.job.seed)
            if (
                path.exists()
                and condition.settings.control == control
                and self.job.key.startswith(condition.feature_key)
            ):
                return Model.load(path, self.device, self.launch.library).encoder
        return None

    @property
    def lengths_path(self) -> Path:
        """It outlasts the job, so that a matched control can be added later."""
        settings = self.manifest.conditions[self.job.conditions[0]].settings
        # Earlier releases kept the lengths of the weight matrices, which are not always the ones that count.
        kind = "synapses" if settings.learner else "kernels" if any(rule.responds for rule in settings.rules) else None
        return self.launch.folder.work / "lengths" / self._named(self.job.key, kind)

    def keep_lengths(self, encoder: Encoder) -> None:
        named = {str(layer): tensor for layer, tensor in enumerate(encoder.learner.unit_lengths())}
        write_tensors(self.lengths_path, named, {"format": FORMAT})

    def _weights_path(self, control: str | None) -> Path:
        """It outlasts the job too, for the evaluations that compare other conditions with this one."""
        return self.launch.folder.work / "compared" / self._named(self.job.key, control)

    def keep_weights(self, encoder: Encoder) -> None:
        write_tensors(self._weights_path(encoder.settings.control), encoder.learner.model_state(), {"format": FORMAT})

    def kept_weights(self, control: str | None) -> dict[str, Tensor] | None:
        path = self._weights_path(control)
        return read_tensors(path)[0] if path.exists() else None

    def learned_lengths(self) -> list[Tensor] | None:
        """Of the kernels that a matched control's condition learned, if they were kept."""
        if self.lengths_path.exists():
            tensors, _ = read_tensors(self.lengths_path)
            return [tensors[str(layer)] for layer in range(len(tensors))]
        encoder = self.kept_encoder(None)
        return encoder.learner.unit_lengths() if encoder else None
