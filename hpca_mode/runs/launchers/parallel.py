"""The launcher for `--jobs N`: worker processes that share the machine's cores or GPUs, and claim jobs by locks."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import wait

import torch

from hpca_mode.errors import HpcaError
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.launchers.worker import run_jobs
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console


def become_worker(threads: int) -> None:
    """Set up a new process to run trials on this many threads."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C, the parent stops its workers.
    torch.set_num_threads(threads)
    prepare_process()


def _exit_if_orphaned() -> None:
    parent = multiprocessing.parent_process()
    if parent and not parent.is_alive():
        sys.exit(1)


def _worker_main(context: WorkerContext, jobs: list[Job], worker_index: int, threads: int) -> None:
    become_worker(threads)
    try:
        run_jobs(context, jobs, worker_index, after_each=_exit_if_orphaned)
    except (HpcaError, OSError) as error:
        console.note(f"error: {error}")
        sys.exit(1)


def run_in_parallel(context: WorkerContext, jobs: list[Job], poll: Callable[[], None]) -> None:
    """Run the jobs in `context.workers` new processes, and call `poll` about once a second until they have ended."""
    threads = max(1, torch.get_num_threads() // context.workers)
    spawn = multiprocessing.get_context("spawn")  # CUDA and OpenMP do not survive a fork.
    workers = []
    for worker_index in range(min(context.workers, len(jobs))):
        workers.append(spawn.Process(target=_worker_main, args=(context, jobs, worker_index, threads)))
    try:
        for worker in workers:
            worker.start()
        while True:
            running = [worker.sentinel for worker in workers if worker.is_alive()]
            if not running:
                break
            wait(running, timeout=1)
            poll()
    finally:
        for worker in workers:
            if worker.is_alive():
                worker.terminate()
                worker.join()
