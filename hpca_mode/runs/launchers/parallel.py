"""`--jobs N`: workers that share out the cores or GPUs, and take jobs by their locks."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import wait

import torch

from hpca_mode.errors import HpcaError
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.runs.folder import Job
from hpca_mode.runs.launchers.worker import work
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console


def become_worker(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers.
    torch.set_num_threads(threads)
    prepare_process()


def _worker(launch: WorkerContext, jobs: list[Job], number: int, threads: int) -> None:
    become_worker(threads)
    parent = multiprocessing.parent_process()

    def stop_if_orphaned() -> None:
        if parent and not parent.is_alive():
            sys.exit(1)

    try:
        work(launch, jobs, number, stop_if_orphaned)
    except (HpcaError, OSError) as error:
        console.note(f"error: {error}")
        sys.exit(1)


def run_in_parallel(launch: WorkerContext, jobs: list[Job], poll: Callable[[], None]) -> None:
    threads = max(1, torch.get_num_threads() // launch.workers)
    spawn = multiprocessing.get_context("spawn")  # CUDA and OpenMP do not survive a fork.
    workers = [
        spawn.Process(target=_worker, args=(launch, jobs, n, threads)) for n in range(min(launch.workers, len(jobs)))
    ]
    try:
        for worker in workers:
            worker.start()
        while alive := [worker.sentinel for worker in workers if worker.is_alive()]:
            wait(alive, timeout=1)
            poll()
    finally:
        for worker in workers:
            if worker.is_alive():
                worker.terminate()
                worker.join()
