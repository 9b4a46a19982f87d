"""`--launcher slurm`: one array task a job, through submitit. Our own records say what is done."""

import re
import shutil
import subprocess
import time
import unicodedata
from collections.abc import Callable
from math import ceil
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from hpca_mode.errors import HpcaError, unknown
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.runs.folder import Job, RunFolder
from hpca_mode.runs.launchers.worker import work
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import write_atomically

#: submitit's own time limit is five minutes. A task that runs out of time requeues itself, and resumes.
_DEFAULTS = {"job_name": "hpca", "time": 240, "cpus_per_task": 4}
#: The commonest MaxArraySize is 1001.
_ARRAY = 1000
_POLL_SECONDS = 3
#: Unicode's control and format characters, and its separators of lines and of paragraphs.
_CONTROL_CATEGORIES = "Cc", "Cf", "Zl", "Zp"


class _Task:
    def __call__(self, launch: WorkerContext, job: Job) -> None:
        prepare_process()
        work(launch, [job])

    def checkpoint(self, launch: WorkerContext, job: Job) -> Any:
        """submitit calls this at preemption or time-out, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, launch, job)


def minutes(text: str) -> int:
    """Any of Slurm's forms of a time limit. submitit computes with it, and so needs a number."""
    if found := re.fullmatch(r"(\d+)-(\d+)(?::(\d+))?(?::(\d+))?", text):
        days, hours, whole, seconds = (int(part or 0) for part in found.groups())
    elif found := re.fullmatch(r"(?:(?:(\d+):(?=\d+:))?)(\d+)(?::(\d+))?", text):
        days, (hours, whole, seconds) = 0, (int(part or 0) for part in found.groups())
    if not found or not (total := 1440 * days + 60 * hours + whole + ceil(seconds / 60)):
        raise HpcaError(f"--slurm time={text}: write a limit above 0, as MINUTES, HH:MM:SS or DAYS-HH:MM:SS")
    return total


def _typed(key: str, text: str) -> Any:
    """As submitit declares that parameter."""
    from submitit.slurm.slurm import _make_sbatch_string

    if key == "time":
        return minutes(text)
    declared = get_type_hints(_make_sbatch_string)[key]
    if bool in get_args(declared) and text.lower() in ("true", "false"):  # `exclusive` takes words too.
        declared = bool
    try:
        return TypeAdapter(declared).validate_python(text)
    except ValidationError as error:
        raise HpcaError(f"--slurm {key}={text}: {error.errors()[0]['msg'].replace('Input', 'the value')}") from error


def parameters(assignments: list[str]) -> dict[str, Any]:
    """`--slurm KEY=VALUE` flags → submitit's parameters. Also checks that a scheduler can be used."""
    for assignment in assignments:
        # Each value is written into the job's script, where a new line would be a command of its own.
        if any(unicodedata.category(character) in _CONTROL_CATEGORIES for character in assignment):
            raise HpcaError(f"--slurm {assignment!r} holds a line break or another control character; remove it")
    try:
        from submitit.slurm.slurm import SlurmExecutor
    except ImportError as error:
        raise HpcaError('--launcher slurm needs submitit: pip install ".[slurm]" in the project') from error
    valid, values = (
        sorted(SlurmExecutor._valid_parameters() - {"additional_parameters", "setup", "srun_args"}),
        {},
    )
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        key = key.replace("-", "_")
        if not equals:
            raise HpcaError(f"--slurm {assignment}: write KEY=VALUE, as in partition=gpu")
        if key not in valid:
            raise HpcaError(unknown("--slurm key", key, valid))
        values[key] = _typed(key, value)
    if not shutil.which("sbatch"):
        raise HpcaError("--launcher slurm needs sbatch, which is not on this machine; --jobs N runs in parallel here")
    return _DEFAULTS | values


def with_memory(options: dict[str, Any], estimate: float) -> dict[str, Any]:
    """Unless the user asked for some: the estimate in bytes, with room for its error and for torch itself."""
    if {"mem", "mem_per_cpu", "mem_per_gpu"} & options.keys():
        return options
    return options | {"mem": f"{ceil(1.15 * estimate / 2**30) + 1}G"}


def queued(folder: RunFolder, jobs: list[Job]) -> set[Job]:
    """The jobs whose tasks the scheduler still holds. It asks squeue: without accounting, sacct knows nothing."""
    tasks = {job: path.read_text() for job in jobs if (path := folder.work / f"{job.key}.slurm").exists()}
    if not tasks or not shutil.which("squeue"):
        return set()
    listing = subprocess.run(
        ["squeue", "--me", "--array", "--noheader", "--format=%i"],
        capture_output=True,
        text=True,
        check=False,
    )
    # A controller that does not answer has not lost the tasks.
    return {job for job, task in tasks.items() if listing.returncode or task in listing.stdout.split()}


def run_on_slurm(launch: WorkerContext, jobs: list[Job], options: dict[str, Any], poll: Callable[[], None]) -> None:
    from submitit.core.utils import FailedJobError, FailedSubmissionError
    from submitit.slurm.slurm import SlurmExecutor

    folder = launch.folder
    with folder.lock("submit"):
        waiting = queued(folder, jobs)
        new = [job for job in jobs if job not in waiting and launch.unfinished(job)]
        executor = SlurmExecutor(folder.work / "slurm", max_num_timeout=20)
        executor.update_parameters(**options)
        for start in range(0, len(new), _ARRAY):
            part = new[start : start + _ARRAY]
            try:
                tasks = executor.map_array(_Task(), [launch] * len(part), part)
            except (FailedJobError, FailedSubmissionError) as error:
                raise HpcaError(f"sbatch refused the job: {' '.join(str(error).split())}") from error
            for job, task in zip(part, tasks, strict=True):
                write_atomically(folder.work / f"{job.key}.slurm", task.job_id)
    console.note(
        f"Sent {len(new)} tasks to Slurm; {len(waiting)} were there already. "
        f"Their logs are in {folder.work / 'slurm'}.\n"
        "Ctrl-C leaves them running, and the same command picks them up again."
    )
    while queued(folder, [job for job in jobs if launch.unfinished(job)]):
        time.sleep(_POLL_SECONDS)
        poll()
