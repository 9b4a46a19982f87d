"""The loop in which a worker runs jobs. It is the same in a single process, under `--jobs` and on a cluster's node."""

from collections.abc import Callable

from filelock import Timeout

from hpca_mode.runs.jobs import Job
from hpca_mode.runs.trial import run_job
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device


def run_jobs(
    context: WorkerContext, jobs: list[Job], worker_index: int = 0, after_each: Callable[[], None] = lambda: None
) -> None:
    """Run each unfinished job once, under its lock.

    The first pass skips the jobs that another process holds. The second waits for those, and finishes any that the
    other process left unfinished.

    Args:
        context: The folder, data and code of the run.
        jobs: The jobs, in the order in which to try them.
        worker_index: The number of this worker, which decides its GPU.
        after_each: A function to call after each job that this worker runs.
    """
    device = choose_device(context.device, worker_index)
    attempted: set[Job] = set()
    for wait_for_lock in (False, True):
        for job in jobs:
            if job in attempted or not context.unfinished_conditions(job):
                continue
            if wait_for_lock and context.workers == 1:
                console.note(f"Waiting for {job.conditions[0]}, seed {job.seed}: another command is running it.")
            try:
                with context.folder.lock(job.key).acquire(blocking=wait_for_lock):
                    run_job(context, job, device)
            except Timeout:
                continue
            attempted.add(job)
            after_each()
