"""Running the unfinished trials of a run in this process, in parallel or on Slurm, and announcing each as it ends."""

from collections.abc import Callable
from dataclasses import replace

import torch

from hpca_mode.runs.backends import choose_local_device, runs_on_local_cpu
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.jobs import Job, list_jobs_in_run_order
from hpca_mode.runs.launchers import slurm
from hpca_mode.runs.launchers.default_jobs import choose_worker_count
from hpca_mode.runs.launchers.parallel import run_in_parallel
from hpca_mode.runs.launchers.worker import run_jobs
from hpca_mode.runs.records import Record, RunSpec
from hpca_mode.runs.request import Request
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.training import resources
from hpca_mode.training.runtime import Runtime

#: The name of a condition, and a seed.
TrialId = tuple[str, int]


def _describe_outcome(record: Record) -> str:
    if record.status == "failed":
        return f"FAILED: {record.error}"
    if record.same_as:
        return f"{record.accuracy:.2f}% (the same as {record.same_as})"
    return f"{record.accuracy:.2f}% ({sum(record.seconds.values()):.0f} s)"


class _TrialAnnouncer:
    """Prints a line for each trial when it gets a new record. It watches the files, so it serves every launcher."""

    def __init__(self, folder: RunFolder, trials: list[TrialId], advance_bar: Callable[[int], None]) -> None:
        self.folder = folder
        self.total = len(trials)
        self.advance_bar = advance_bar
        #: When the record of each unannounced trial was last written, or None if it had none at the start.
        self.pending = {trial: self._modification_time(trial) for trial in trials}

    def _modification_time(self, trial: TrialId) -> int | None:
        path = self.folder.record_path(*trial)
        return path.stat().st_mtime_ns if path.exists() else None

    def poll(self) -> None:
        """Announce the trials that have ended since the last call."""
        for trial, initial_time in list(self.pending.items()):
            if self._modification_time(trial) == initial_time:
                continue
            record = self.folder.read_record(*trial)
            if record is None:
                continue
            del self.pending[trial]
            count = f"[{self.total - len(self.pending)}/{self.total}]"
            console.note(f"{count} {record.condition}, seed {record.seed}: {_describe_outcome(record)}")
            self.advance_bar(1)


def check_trials_fit(
    request: Request, context: WorkerContext, run_spec: RunSpec, names: set[str]
) -> dict[str, resources.ResourceEstimate]:
    """Return the resources that each named condition takes. Raise HpcaError if one will not fit in memory or on disk.

    The memory of a cluster's node or of an accelerator is not checked here, but by the trial when it starts.
    """
    runtime = Runtime(precision=run_spec.precision, registry=context.registry)
    estimates = {}
    model_counts = {}
    for name, condition in run_spec.conditions.items():
        if name in names:
            data = context.data.select(condition.settings.data)
            eval_specs = condition.select_eval_specs(context.eval_specs)
            estimates[name] = resources.estimate_resources(condition.settings, data, runtime, eval_specs)
            model_counts[name] = len(condition.seeds) if context.keep_models else 0
    resources.check_resources(
        estimates=estimates,
        kept_models=model_counts,
        max_feature_bytes=resources.choose_feature_limit(context.feature_memory, choose_local_device(request)),
        workers=context.workers,
        folder=context.folder.path,
        check_host_memory=runs_on_local_cpu(request),
    )
    return estimates


def _explain_repeated_trials(context: WorkerContext, trials: list[TrialId]) -> None:
    """Say why trials that already have a record must learn again."""
    recorded = [trial for trial in trials if context.folder.read_record(*trial)]
    to_run_again = sum(context.needs_readout(*trial) for trial in recorded)
    without_model = sum(not context.folder.model_path(*trial).exists() for trial in recorded)
    if to_run_again:
        console.note(
            f"{to_run_again} finished trials kept no model, so they run again, and their records are replaced."
        )
    elif without_model:
        console.note(
            f"{without_model} finished trials kept no model, so their features are learned again to be evaluated."
        )


def _peak_bytes(estimate: resources.ResourceEstimate, max_feature_bytes: float) -> float:
    return estimate.memory_bytes + estimate.image_bytes + min(max_feature_bytes, sum(estimate.store_bytes))


def _launch(
    request: Request,
    context: WorkerContext,
    jobs: list[Job],
    estimates: list[resources.ResourceEstimate],
    poll: Callable[[], None],
) -> None:
    """Run the jobs with the request's launcher. `estimates` has an entry for each condition that has work to do."""
    if request.launcher == "slurm":
        max_feature_bytes = resources.choose_feature_limit(context.feature_memory, torch.device("cpu"))
        peak_bytes = max(_peak_bytes(estimate, max_feature_bytes) for estimate in estimates)
        options = slurm.with_default_memory(slurm.parse_options(request.slurm), peak_bytes)
        slurm.run_on_slurm(context, jobs, options, poll)
    elif context.workers > 1:
        run_in_parallel(context, jobs, poll)
    else:
        run_jobs(context, jobs, after_each=poll)


def _count_incomplete(context: WorkerContext, run_spec: RunSpec) -> int:
    count = 0
    for name, seed in run_spec.trials():
        record = context.folder.read_record(name, seed)
        if record is None or record.status != "done" or context.missing_measurements(name, seed):
            count += 1
    return count


def dispatch(
    request: Request,
    context: WorkerContext,
    run_spec: RunSpec,
    heading: str,
    on_start: Callable[[], None] = lambda: None,
) -> int:
    """Add `run_spec` to the context's folder, and run those of its trials that are unfinished.

    Args:
        request: It chooses the launcher and the number of workers.
        context: What the workers need.
        run_spec: The trials that the folder should hold afterwards.
        heading: The start of the line that announces the trials.
        on_start: A function to call once the folder has accepted the spec, before any trial runs.

    Returns:
        The number of the spec's trials that are left without their result or one of their measurements.
    """
    folder = context.folder
    jobs = list_jobs_in_run_order(run_spec)
    workers = request.jobs or choose_worker_count(request, context, run_spec)
    context = replace(context, workers=max(1, min(workers, len(jobs))), conditions=run_spec.conditions)

    folder.clear_trials_to_retry(run_spec)
    trials = [(name, job.seed) for job in jobs for name in context.unfinished_conditions(job)]
    estimates = check_trials_fit(request, context, run_spec, {name for name, _ in trials})
    folder.add_spec(run_spec)
    on_start()
    if not context.is_tuning:
        for condition in run_spec.conditions.values():
            folder.save_scored(context.data.select(condition.settings.data))

    finished_count = len(run_spec.trials()) - len(trials)
    finished = f", {finished_count} finished already" if finished_count else ""
    console.note(f"{heading}: {len(trials)} trials to run{finished}, in {request.out or folder.path}")
    _explain_repeated_trials(context, trials)
    if trials:
        with console.task("All trials", len(trials)) as advance_bar:
            announcer = _TrialAnnouncer(folder, trials, advance_bar)
            _launch(request, context, jobs, list(estimates.values()), announcer.poll)
            announcer.poll()
    folder.write_tables()
    return _count_incomplete(context, run_spec)
