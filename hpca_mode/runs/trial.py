"""Run one job: learn the features once, and then train the readout and take the measurements of each condition.

A trial is one condition with one seed. A job is the trials of one seed that share their learned features, together
with their matched controls. `_run_trials` shows the four steps of a trial, and `steps/` has the details.
"""

import errno
from functools import partial

import torch

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.errors import DivergenceError
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.recorder import Recorder
from hpca_mode.runs.steps.evaluate import PendingEvaluations, TrialEvaluator, make_penalty_selector
from hpca_mode.runs.steps.learn import learn_features, save_unit_pictures
from hpca_mode.runs.steps.read_out import ReadoutTrainer
from hpca_mode.runs.steps.set_up import set_up_trials
from hpca_mode.runs.trial_log import CurveWatcher, TrialLog
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.training.results import TrainingResult

#: Errors of a full, read-only or failing disk. They stop the whole run, since the next trial would meet them too.
_FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


def run_job(context: WorkerContext, job: Job, device: torch.device) -> None:
    """Run the job's unfinished trials, and save a record for each. The caller must hold the job's lock.

    An error in a trial is saved in its record and is not raised, unless it is an error of the disk.
    """
    with TrialLog(context.folder, job.seed, enabled=context.log) as log:
        _run_and_record(context, job, device, Recorder(context, job, device, log))


def _run_and_record(context: WorkerContext, job: Job, device: torch.device, recorder: Recorder) -> None:
    files = JobFiles(context, job)
    last_error: Exception | None = None
    keep_checkpoints = False

    # The matched controls come last, because they need the kernel lengths that their condition learned.
    for matched_controls in (False, True):
        names = _list_conditions_to_run(context, job, recorder, matched_controls)
        if not names:
            continue
        try:
            if last_error is not None and not files.has_lengths():
                raise last_error  # The condition failed before it had lengths, so its matched controls fail with it.
            with console.task(f"{names[0]}, seed {job.seed}", None):
                _run_trials(context, job, names, device, recorder)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _FATAL_ERRNOS:
                raise
            recorder.save_failure([name for name in context.unfinished_conditions(job) if name in names], error)
            last_error = error
            if not isinstance(error, DivergenceError):  # A trial that diverged would diverge again from its checkpoint.
                keep_checkpoints = True

    if not keep_checkpoints:
        files.delete_checkpoints()


def _list_conditions_to_run(context: WorkerContext, job: Job, recorder: Recorder, matched_controls: bool) -> list[str]:
    """Return the job's unfinished matched controls, or its other unfinished conditions.

    A condition that is identical to a finished one gets a copy of that one's record instead.
    """
    conditions = context.folder.read_spec().conditions
    names = []
    for name in context.unfinished_conditions(job):
        is_matched_control = conditions[name].settings.control == "matched"
        if is_matched_control == matched_controls and not recorder.copy_identical_trial(name):
            names.append(name)
    return names


def _run_trials(context: WorkerContext, job: Job, names: list[str], device: torch.device, recorder: Recorder) -> None:
    """Run the trials of these conditions, which differ only in their readouts."""
    settings = context.folder.read_spec().conditions[names[0]].settings

    # 1. Set up: load the data, divide the memory, and find what is left to do.
    data, runtime = set_up_trials(context, job, names, device)
    needs_readout = [name for name in names if context.needs_readout(name, job.seed)]
    pending = PendingEvaluations({name: recorder.list_missing(name) for name in names})
    during_learning, after_learning = pending.split(lambda spec: settings.plastic and _is_before_the_end(spec))
    select_penalty = make_penalty_selector(context, job, settings, data, runtime)
    trial_evaluator = TrialEvaluator(context, job.seed, runtime, recorder, select_penalty)

    # 2. Learn the features. A saved model serves instead, if only evaluations of the finished network are missing.
    encoder = None
    result = TrainingResult()
    if not needs_readout and not during_learning.specs:
        encoder = JobFiles(context, job).load_saved_encoder(settings.control, device)
    if encoder is None:
        snapshots = trial_evaluator.make_snapshot_callback(during_learning)
        watcher = CurveWatcher(partial(recorder.log.add_learning_curves, names))
        encoder, result = learn_features(context, job, names[0], settings, data, runtime, snapshots, [watcher])
        del snapshots, watcher  # They refer to the trainer, which holds the training images on the device.
    save_unit_pictures(context, job.seed, needs_readout, encoder)

    # 3. Train each condition's readout, and save its record. The features are extracted once for all of them.
    accuracies, others = after_learning.split(lambda spec: spec.measure == ACCURACY and not spec.data)
    with Evaluator(encoder, data, job.seed, runtime, accuracies.specs, select_penalty) as evaluator:
        dropped = ReadoutTrainer(context, job, data, runtime, evaluator, result).train_all(needs_readout, recorder)

        # 4. Evaluate: first the accuracies that can use the same stored features, and then everything else.
        trial_evaluator.measure_accuracies(evaluator, accuracies.without(dropped))
    del evaluator  # Its features must be freed before the other evaluations extract theirs.
    trial_evaluator.measure_all(encoder, others.without(dropped))


def _is_before_the_end(spec: EvalSpec) -> bool:
    return spec.at is not None and spec.at < 1
