"""The launcher for `--launcher slurm`, which submits one array task for each job through submitit.

The records in the run folder say what is done, so nothing depends on Slurm's accounting. submitit is an optional
dependency, and is imported where it is used.
"""

import math
import re
import shutil
import subprocess
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.launchers.worker import run_jobs
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import write_atomically
from hpca_mode.support.memory import GIB

#: submitit's own time limit is five minutes. A task that runs out of time requeues itself, and resumes.
_DEFAULT_OPTIONS = {"job_name": "hpca", "time": 240, "cpus_per_task": 4}
#: These parameters of submitit take a list or a mapping, which a KEY=VALUE flag cannot give.
_UNSUPPORTED_OPTIONS = {"additional_parameters", "setup", "srun_args"}
_MEMORY_OPTIONS = {"mem", "mem_per_cpu", "mem_per_gpu"}
#: The most common MaxArraySize is 1001.
_MAX_ARRAY_SIZE = 1000
_MAX_REQUEUES = 20
_POLL_SECONDS = 3
#: Unicode's control and format characters, and its separators of lines and of paragraphs.
_CONTROL_CATEGORIES = ("Cc", "Cf", "Zl", "Zp")
#: The ways in which Slurm lets one write a time limit.
_TIME_PATTERNS = (
    r"(?P<minutes>\d+)(:(?P<seconds>\d+))?",
    r"(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)",
    r"(?P<days>\d+)-(?P<hours>\d+)(:(?P<minutes>\d+))?(:(?P<seconds>\d+))?",
)


def parse_minutes(text: str) -> int:
    """Convert a time limit in any of Slurm's forms to minutes, rounded up. submitit needs it as a number."""
    for pattern in _TIME_PATTERNS:
        match = re.fullmatch(pattern, text)
        if not match:
            continue
        parts = {unit: int(digits) for unit, digits in match.groupdict(default="0").items()}
        hours = 24 * parts.get("days", 0) + parts.get("hours", 0)
        minutes = 60 * hours + parts["minutes"] + math.ceil(parts["seconds"] / 60)
        if minutes > 0:
            return minutes
    raise HpcaError(f"--slurm time={text}: write a limit above 0, as MINUTES, HH:MM:SS or DAYS-HH:MM:SS")


def _parse_value(key: str, text: str) -> Any:
    """Convert the text to the type that submitit declares for the parameter `key`."""
    from submitit.slurm.slurm import _make_sbatch_string

    if key == "time":
        return parse_minutes(text)
    value_type = get_type_hints(_make_sbatch_string)[key]
    if bool in get_args(value_type) and text.lower() in ("true", "false"):  # `exclusive` takes other words too.
        value_type = bool
    try:
        return TypeAdapter(value_type).validate_python(text)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input", "the value")
        raise HpcaError(f"--slurm {key}={text}: {reason}") from error


def parse_options(assignments: list[str]) -> dict[str, Any]:
    """Convert `--slurm KEY=VALUE` flags to submitit's parameters, and fill in our defaults.

    Raises:
        HpcaError: If a flag is invalid, or if this machine lacks submitit or sbatch.
    """
    for assignment in assignments:
        # Each value is written into the job's script, where a new line would be a command of its own.
        if any(unicodedata.category(character) in _CONTROL_CATEGORIES for character in assignment):
            raise HpcaError(f"--slurm {assignment!r} holds a line break or another control character; remove it")
    try:
        from submitit.slurm.slurm import SlurmExecutor
    except ImportError as error:
        raise HpcaError('--launcher slurm needs submitit: pip install ".[slurm]" in the project') from error

    valid_keys = sorted(SlurmExecutor._valid_parameters() - _UNSUPPORTED_OPTIONS)
    options = dict(_DEFAULT_OPTIONS)
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        key = key.replace("-", "_")
        if not equals:
            raise HpcaError(f"--slurm {assignment}: write KEY=VALUE, as in partition=gpu")
        if key not in valid_keys:
            raise HpcaError(describe_unknown_name("--slurm key", key, valid_keys))
        options[key] = _parse_value(key, text)
    if not shutil.which("sbatch"):
        raise HpcaError("--launcher slurm needs sbatch, which is not on this machine; --jobs N runs in parallel here")
    return options


def with_default_memory(options: dict[str, Any], estimated_bytes: float) -> dict[str, Any]:
    """Return the options with a request for memory, unless the user has made one.

    The request is the estimate, plus 15% for its error and 1 GiB for torch itself.
    """
    if _MEMORY_OPTIONS & options.keys():
        return options
    gibibytes = math.ceil(1.15 * estimated_bytes / GIB) + 1
    return options | {"mem": f"{gibibytes}G"}


class _Task:
    """What a node runs. submitit pickles it, and requires this form of a task that can be requeued."""

    def __call__(self, context: WorkerContext, job: Job) -> None:
        prepare_process()
        run_jobs(context, [job])

    def checkpoint(self, context: WorkerContext, job: Job) -> Any:
        """Return the task to requeue. submitit calls this when the task is preempted or runs out of time."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, context, job)


def _task_id_path(folder: RunFolder, job: Job) -> Path:
    return folder.work_dir / f"{job.key}.slurm"


def _find_queued(folder: RunFolder, jobs: list[Job]) -> set[Job]:
    """Return the jobs whose tasks are waiting or running. It asks squeue, since sacct needs accounting to be set up."""
    task_ids = {job: _task_id_path(folder, job).read_text() for job in jobs if _task_id_path(folder, job).exists()}
    if not task_ids or not shutil.which("squeue"):
        return set()
    listing = subprocess.run(
        ["squeue", "--me", "--array", "--noheader", "--format=%i"], capture_output=True, text=True, check=False
    )
    if listing.returncode != 0:  # A controller that does not answer has not lost the tasks.
        return set(task_ids)
    queued_ids = set(listing.stdout.split())
    return {job for job, task_id in task_ids.items() if task_id in queued_ids}


def _submit(context: WorkerContext, jobs: list[Job], options: dict[str, Any], log_dir: Path) -> None:
    from submitit.core.utils import FailedJobError, FailedSubmissionError
    from submitit.slurm.slurm import SlurmExecutor

    executor = SlurmExecutor(log_dir, max_num_timeout=_MAX_REQUEUES)
    executor.update_parameters(**options)
    for start in range(0, len(jobs), _MAX_ARRAY_SIZE):
        array = jobs[start : start + _MAX_ARRAY_SIZE]
        try:
            tasks = executor.map_array(_Task(), [context] * len(array), array)
        except (FailedJobError, FailedSubmissionError) as error:
            raise HpcaError(f"sbatch refused the job: {' '.join(str(error).split())}") from error
        for job, task in zip(array, tasks, strict=True):
            write_atomically(_task_id_path(context.folder, job), task.job_id)


def run_on_slurm(context: WorkerContext, jobs: list[Job], options: dict[str, Any], poll: Callable[[], None]) -> None:
    """Submit the unfinished jobs that are not queued yet, and call `poll` every few seconds until none is left."""
    folder = context.folder
    log_dir = folder.work_dir / "slurm"
    with folder.lock("submit"):
        queued = _find_queued(folder, jobs)
        new_jobs = [job for job in jobs if job not in queued and context.unfinished_conditions(job)]
        _submit(context, new_jobs, options, log_dir)
    console.note(
        f"Sent {len(new_jobs)} tasks to Slurm; {len(queued)} were there already. Their logs are in {log_dir}.\n"
        "Ctrl-C leaves them running, and the same command picks them up again."
    )
    while _find_queued(folder, [job for job in jobs if context.unfinished_conditions(job)]):
        time.sleep(_POLL_SECONDS)
        poll()
