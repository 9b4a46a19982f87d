"""Choosing how many trials run side by side when `--jobs` is not given."""

import torch

from hpca_mode.runs import cost
from hpca_mode.runs.backends import runs_on_local_cpu
from hpca_mode.runs.records import RunSpec
from hpca_mode.runs.request import Request
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.memory import GIB, free_memory
from hpca_mode.training import resources
from hpca_mode.training.runtime import Runtime

#: A trial that takes longer than this on one thread has matrix products large enough to keep several threads busy.
_MAX_SMALL_TRIAL_SECONDS = 120
#: The work that makes it worth starting one more process.
_MIN_SECONDS_PER_WORKER = 10
_MAX_WORKERS = 16
#: The memory of a process that has imported torch.
_PROCESS_BYTES = GIB


def choose_worker_count(request: Request, context: WorkerContext, run_spec: RunSpec) -> int:
    """Return up to one worker for each core if the trials are small and fit in memory together, and otherwise 1.

    Finished trials count too, so that a resumed run gives its trials the same threads, and with them the same rounding.
    """
    threads = torch.get_num_threads()
    if threads == 1 or not runs_on_local_cpu(request):
        return 1
    runtime = Runtime(precision=run_spec.precision, registry=context.registry)
    total_seconds = 0.0
    peak_bytes = 0.0
    for condition in run_spec.conditions.values():
        data = context.data.select(condition.settings.data)
        seconds = cost.estimate_seconds_on_one_thread(condition.settings, data, runtime)
        if seconds > _MAX_SMALL_TRIAL_SECONDS:
            return 1
        total_seconds += seconds * len(condition.seeds)
        eval_specs = condition.select_eval_specs(context.eval_specs)
        estimate = resources.estimate_resources(condition.settings, data, runtime, eval_specs)
        trial_bytes = estimate.memory_bytes + estimate.image_bytes + sum(estimate.store_bytes)
        peak_bytes = max(peak_bytes, _PROCESS_BYTES + trial_bytes)
    workers_worth_starting = int(total_seconds / _MIN_SECONDS_PER_WORKER)
    workers_that_fit = int(free_memory() / peak_bytes)
    return max(1, min(threads, _MAX_WORKERS, workers_worth_starting, workers_that_fit))
