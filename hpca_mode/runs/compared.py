"""The condition that an evaluation's `to` names, as it was learned with the same seed."""

import torch

from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import Job
from hpca_mode.runs.records import RunSpec
from hpca_mode.runs.scratch import Scratch
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer


def compared_first(jobs: list[Job], manifest: RunSpec) -> list[Job]:
    """Within each seed, so that the other jobs find those conditions' weights."""
    targets = {point.to for point in manifest.evaluate}
    return sorted(jobs, key=lambda job: (job.seed, targets.isdisjoint(job.conditions)))


def compared_encoder(name: str, seed: int, launch: WorkerContext, machine: Runtime) -> Encoder:
    """From its model or its kept weights. If its own job has not got that far, it is learned here too."""
    condition = launch.folder.manifest().conditions[name]
    settings, data = condition.settings, launch.data(condition.settings.data)
    if data.digest != condition.images or launch.library.code(settings.own_code) not in ("", condition.code):
        raise HpcaError(f"the data or the code of {name} changed after it was run, so nothing is compared with it")
    job = Job(f"{condition.feature_key}.seed{seed}", seed, (name,))
    scratch = Scratch(launch, job, torch.device(machine.device))
    if encoder := scratch.kept_encoder(settings.control):
        return encoder

    def trainer_of(control: str | None) -> Trainer:
        return Trainer(settings.as_control(control), data.train, seed, machine, len(data.classes))

    trainer = trainer_of(settings.control)
    if weights := scratch.kept_weights(settings.control):
        trainer.encoder.learner.load_model_state(weights)
        return trainer.encoder
    lengths = scratch.learned_lengths() if settings.control == "matched" else None
    if settings.control == "matched" and not lengths:
        (of_condition := trainer_of(None)).run()
        lengths = of_condition.encoder.learner.unit_lengths()
    trainer.run(None, lengths)
    scratch.keep_weights(trainer.encoder)
    return trainer.encoder
