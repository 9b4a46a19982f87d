"""Step 2 of a trial: train the network, and save what other trials and the report need of it."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.evaluation.accuracy import per_class_recall
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.ridge_readout import fit_verdict_readout
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.files import write_atomically
from hpca_mode.training.callbacks import Callback, ClassRecallProbe, CostCounter, Snapshots
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.feature_check import check_features
from hpca_mode.training.results import ClassRecalls, TrainingResult
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

#: The probe of each class's recall is fitted on about this many labelled images, and scored on this many test images.
_PROBE_IMAGES = 1000


def learn_features(
    context: WorkerContext,
    job: Job,
    name: str,
    settings: Settings,
    data: Dataset,
    runtime: Runtime,
    snapshots: Snapshots | None = None,
    other_callbacks: Sequence[Callback] = (),
) -> tuple[Encoder, TrainingResult]:
    """Train the network of the condition `name`, resuming from the job's checkpoint if there is one."""
    files = JobFiles(context, job)
    matched_lengths = None
    if settings.control == "matched":
        matched_lengths = _load_or_learn_lengths(context, job, settings.as_control(None), data, runtime)

    callbacks = list(other_callbacks)
    if not context.is_tuning:
        callbacks.append(CostCounter())
        if not settings.is_control:
            callbacks.append(ClassRecallProbe(partial(_measure_recalls, data=data, seed=job.seed, runtime=runtime)))
    if snapshots:
        callbacks.append(snapshots)

    trainer = Trainer(settings, data.train, job.seed, runtime, classes=len(data.classes), condition=name)
    result = trainer.run(files.learning_checkpoint(settings), matched_lengths, callbacks)
    check_features(trainer.encoder, trainer.batches.loader)

    if not settings.is_control:
        files.save_lengths(trainer.encoder)
    if _is_compared_with(context, job, settings.control):
        files.save_weights(trainer.encoder)
    return trainer.encoder, result


def save_unit_pictures(context: WorkerContext, seed: int, names: list[str], encoder: Encoder) -> None:
    """Save a picture of each layer's units for each of these conditions.

    Only seed 0 is drawn. A tuning trial, a cell of a sweep and a matched control are not.
    """
    names = [name for name in names if not context.folder.read_spec().conditions[name].sweep]
    if not names or seed != 0 or context.is_tuning or encoder.settings.control == "matched":
        return
    with encoder.use_precision():
        pictures = encoder.learner.render_units()
    for layer, picture in enumerate(pictures):
        for name in names:
            write_atomically(context.folder.figure_path(name, layer), picture)


def _load_or_learn_lengths(
    context: WorkerContext, job: Job, settings: Settings, data: Dataset, runtime: Runtime
) -> list[Tensor]:
    """Return the kernel lengths that the condition with these settings learns. If none are saved, train it again."""
    lengths = JobFiles(context, job).load_lengths(torch.device(runtime.device))
    if lengths:
        return lengths
    encoder, _ = learn_features(context, job, "", settings, data, runtime)
    return encoder.learner.unit_lengths()


def _is_compared_with(context: WorkerContext, job: Job, control: str | None) -> bool:
    """Return whether an evaluation's `to` names one of the job's conditions that is this kind of control."""
    conditions = context.folder.read_spec().conditions
    compared_names = [spec.to for spec in context.eval_specs if spec.to and spec.to in job.conditions]
    return any(conditions[name].settings.control == control for name in compared_names)


def _measure_recalls(encoder: Encoder, data: Dataset, seed: int, runtime: Runtime) -> ClassRecalls:
    """Return each class's recall under a ridge readout that is fitted anew, so that only the features can forget."""
    classes = len(data.classes)
    smaller_data = Dataset(data.name, data.classes, data.train, data.test.sample(_PROBE_IMAGES))
    labels_per_class = max(1, _PROBE_IMAGES // classes)
    with Evaluator(encoder, smaller_data, seed, runtime) as evaluator:
        predictions = fit_verdict_readout(evaluator, labels_per_class).predictions
    labels = evaluator.test_loader.labels
    return per_class_recall(predictions.cpu() == labels, labels, classes)
