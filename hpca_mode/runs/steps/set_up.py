"""Step 1 of a trial: load its data, check that it fits in memory, and divide that memory."""

from dataclasses import replace

import torch

from hpca_mode import fastpaths
from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.devices import choose_precision
from hpca_mode.training import resources
from hpca_mode.training.runtime import Runtime


def set_up_trials(context: WorkerContext, job: Job, names: list[str], device: torch.device) -> tuple[Dataset, Runtime]:
    """Return the data and the runtime for the trials of these conditions, which share their features.

    Raises:
        HpcaError: If the device lacks the run's precision, if the data or the user's code has changed since the run
            started, or if a trial does not fit in memory.
    """
    run_spec = context.folder.read_spec()
    conditions = [run_spec.conditions[name] for name in names]
    choose_precision(run_spec.precision, device)  # A cluster's node may lack what the login node has.
    data = context.data.select(conditions[0].settings.data)
    if not context.is_unchanged(conditions[0]):
        raise HpcaError("the data or your code changed after this run started; undo the change, or use a new --out")

    files = JobFiles(context, job)
    runtime = Runtime(
        backend=run_spec.backend,
        device=str(device),
        precision=run_spec.precision,
        scratch=files.path,
        registry=context.registry,
    )
    starting_weights = runtime.fingerprint_starting_weights(conditions[0].settings, data.train.shape, len(data.classes))
    if not conditions[0].starts_from(starting_weights):
        raise HpcaError("your learner's starting weights changed after this run started; undo that, or use a new --out")

    free_bytes = resources.measure_free_memory(device, context.workers)
    if device.type != "cpu":
        memory_budget = files.pin_memory_budget(resources.choose_memory_budget(free_bytes))
        runtime = replace(runtime, memory_budget=memory_budget)

    estimates = []
    for condition in conditions:
        eval_specs = condition.select_eval_specs(context.eval_specs)
        estimates.append(resources.estimate_resources(condition.settings, data, runtime, eval_specs))
    largest = max(estimates, key=lambda estimate: estimate.memory_bytes)
    # Several workers on a CPU were checked together before they started, and by now hold some of the memory.
    if context.workers == 1 or device.type != "cpu":
        resources.check_memory("the trial", largest, free_bytes)
    max_feature_bytes = resources.choose_feature_limit(context.feature_memory, device)
    feature_bytes = resources.choose_feature_budget(largest, max_feature_bytes, free_bytes)

    files.path.mkdir(parents=True, exist_ok=True)
    fastpaths.used.clear()  # A record lists the fast paths that its own trial took.
    return data, replace(runtime, feature_bytes=feature_bytes)
