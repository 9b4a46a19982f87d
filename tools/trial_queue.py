"""Runs a queue of trials until a deadline, each in a process of its own so that it can be stopped."""

import multiprocessing
import sys
import time
from dataclasses import replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch

from hpca_mode.data.sources import load_dataset
from hpca_mode.errors import HpcaError
from hpca_mode.runs.backends import choose_local_device
from hpca_mode.runs.cost import format_duration, thread_speedup
from hpca_mode.runs.execute import execute
from hpca_mode.runs.launchers.parallel import become_worker
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device
from tools.missing import MissingTrial


def _run_trial(request: Request, threads: int) -> None:
    become_worker(threads)
    try:
        _, failures = execute(make_plan(request))
    except (HpcaError, OSError) as error:
        sys.exit(f"error: {error}")
    sys.exit(failures)


def _fetch_dataset(name: str) -> str | None:
    """Download a named data set if necessary, and return its name, or None if it is not available."""
    try:
        if load_dataset(name).name != name:
            raise HpcaError(f"the cache holds only a part of {name}")
    except HpcaError as error:
        console.note(f"Continuing without {name}: {error}.")
        return None
    return name


def _wait_for_slots(running: dict[int, BaseProcess], max_running: int, deadline: float) -> int:
    """Wait until at most `max_running` processes are left in `running`, and return how many failed meanwhile."""
    failures = 0
    while len(running) > max_running and time.monotonic() < deadline:
        wait([process.sentinel for process in running.values()], deadline - time.monotonic())
        for slot, process in list(running.items()):
            if not process.is_alive():
                del running[slot]
                failures += process.exitcode != 0
    return failures


def run_until(
    base: Request, jobs: int, queue: list[MissingTrial], paths: dict[str, str], results: Path, deadline: float
) -> int:
    """Run the queue's trials, `jobs` at a time, and return how many failed.

    `paths` says where the user keeps a data set, and `deadline` is a value of `time.monotonic`.
    """
    threads = max(1, torch.get_num_threads() // jobs)
    slowdown = thread_speedup(torch.get_num_threads() / threads, choose_local_device(base).type)
    sources: dict[str, str | None] = dict(paths)
    running: dict[int, BaseProcess] = {}
    failures = 0
    try:
        for trial in queue:
            failures += _wait_for_slots(running, jobs - 1, deadline)
            if trial.seconds * slowdown > deadline - time.monotonic():
                duration = format_duration(trial.seconds)
                console.note(f"Stopping: {trial.condition} on {trial.dataset} would take about {duration}.")
                break
            if trial.dataset not in sources:
                sources[trial.dataset] = _fetch_dataset(trial.dataset)
            if sources[trial.dataset] is None:
                continue

            slot = min(set(range(jobs)) - running.keys())
            request = replace(
                base,
                study=trial.study,
                data=sources[trial.dataset],
                only=[trial.condition],
                exact_seeds=(trial.seed,),
                out=trial.folder(results),
                device=str(choose_device(base.device, slot)) if base.launcher == "local" else base.device,
            )
            running[slot] = multiprocessing.get_context("spawn").Process(target=_run_trial, args=(request, threads))
            running[slot].start()
        failures += _wait_for_slots(running, 0, deadline)
    finally:
        for process in running.values():
            process.terminate()
            process.join()
    if running:
        console.note(f"Time is up. The same command resumes the {len(running)} unfinished trials.")
    return failures
