"""Runs jobs into a folder. The same code serves one process, `--jobs` and a cluster's nodes."""

from collections.abc import Callable

from filelock import Timeout

from hpca_mode.runs.folder import Job
from hpca_mode.runs.trial import JobRun
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device


def work(
    launch: WorkerContext, jobs: list[Job], worker: int = 0, after_each: Callable[[], None] = lambda: None
) -> None:
    """Do the jobs that nobody else is doing; then wait for the others, and finish any that were dropped."""
    device, tried = choose_device(launch.device, worker), set[Job]()
    for blocking in (False, True):
        for job in jobs:
            if job in tried or not launch.unfinished(job):
                continue
            if blocking and launch.workers == 1:
                console.note(f"Waiting for {job.conditions[0]}, seed {job.seed}: another command is running it.")
            try:
                with launch.folder.lock(job.key).acquire(blocking=blocking):
                    JobRun(launch, job, device)()
            except Timeout:
                continue
            tried.add(job)
            after_each()
