"""The encoder of the condition that an evaluation's `to` names, for measures that compare two representations."""

import torch

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer


def load_compared_encoder(context: WorkerContext, name: str, seed: int, runtime: Runtime) -> Encoder:
    """Return the trained encoder of the condition `name` with this seed.

    It comes from the condition's saved model or saved weights. If its own job has saved neither yet, the condition is
    trained here, and its weights are saved for the next caller.

    Raises:
        HpcaError: If the condition's data or code has changed since it was run.
    """
    condition = context.folder.read_spec().conditions[name]
    settings = condition.settings
    data = context.data.select(settings.data)
    if not context.is_unchanged(condition):
        raise HpcaError(f"the data or the code of {name} changed after it was run, so nothing can be compared with it")

    device = torch.device(runtime.device)
    files = JobFiles(context, Job(key=f"{condition.feature_key}.seed{seed}", seed=seed, conditions=(name,)))
    encoder = files.load_saved_encoder(settings.control, device)
    if encoder is not None:
        return encoder

    trainer = _make_trainer(settings, settings.control, data, seed, runtime)
    weights = files.load_weights(settings.control)
    if weights:
        trainer.encoder.learner.load_model_state(weights)
        return trainer.encoder

    matched_lengths = None
    if settings.control == "matched":
        matched_lengths = files.load_lengths(device)
        if not matched_lengths:
            condition_trainer = _make_trainer(settings, None, data, seed, runtime)
            condition_trainer.run()
            matched_lengths = condition_trainer.encoder.learner.unit_lengths()
    trainer.run(None, matched_lengths)
    files.save_weights(trainer.encoder)
    return trainer.encoder


def _make_trainer(settings: Settings, control: str | None, data: Dataset, seed: int, runtime: Runtime) -> Trainer:
    return Trainer(settings.as_control(control), data.train, seed, runtime, classes=len(data.classes))
