"""Run a queue of trials until a deadline, each in a process of its own so that it can be stopped."""

import multiprocessing
import sys
import time
from dataclasses import replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch

from hpca_mode.data import sources
from hpca_mode.errors import HpcaError
from hpca_mode.runs.backends import device_for
from hpca_mode.runs.cost import in_words, speed_up
from hpca_mode.runs.execute import execute
from hpca_mode.runs.launchers.parallel import become_worker
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device
from tools.missing import Missing


def _trial(request: Request, threads: int) -> None:
    become_worker(threads)
    try:
        sys.exit(execute(make_plan(request))[1])
    except (HpcaError, OSError) as error:
        sys.exit(f"error: {error}")


def _at_hand(dataset: str, paths: dict[str, str], absent: set[str]) -> bool:
    if dataset not in {*paths, *absent}:
        try:
            if sources.load(dataset).name != dataset:
                raise HpcaError(f"the cache holds only a part of {dataset}")
            paths[dataset] = dataset
        except HpcaError as error:
            console.note(f"Going on without {dataset}: {error}.")
            absent.add(dataset)
    return dataset in paths


def run_until(
    base: Request, jobs: int, queue: list[Missing], paths: dict[str, str], results: Path, deadline: float
) -> int:
    """Returns how many trials failed."""
    spawn = multiprocessing.get_context("spawn")
    threads = max(1, torch.get_num_threads() // jobs)
    device = device_for(base)
    running: dict[int, BaseProcess] = {}
    absent: set[str] = set()
    failed = 0

    def wait_for_room(most: int) -> int:
        faults = 0
        while len(running) > most and time.monotonic() < deadline:
            wait([process.sentinel for process in running.values()], deadline - time.monotonic())
            ended = [running.pop(slot) for slot, process in list(running.items()) if not process.is_alive()]
            faults += sum(process.exitcode != 0 for process in ended)
        return faults

    try:
        for row in queue:
            failed += wait_for_room(jobs - 1)
            if row.seconds * speed_up(torch.get_num_threads() / threads, device.type) > deadline - time.monotonic():
                console.note(f"Stopping: {row.condition} on {row.dataset} would take about {in_words(row.seconds)}.")
                break
            if _at_hand(row.dataset, paths, absent):
                slot = min(set(range(jobs)) - running.keys())
                request = replace(
                    base,
                    study=row.study,
                    data=paths[row.dataset],
                    only=[row.condition],
                    exact_seeds=(row.seed,),
                    out=row.folder(results),
                    device=str(choose_device(base.device, slot)) if base.launcher == "local" else base.device,
                )
                running[slot] = spawn.Process(target=_trial, args=(request, threads))
                running[slot].start()
        failed += wait_for_room(0)
    finally:
        for process in running.values():
            process.terminate()
            process.join()
    if running:
        console.note(f"Time is up. The same command goes on with the {len(running)} unfinished trials.")
    return failed
