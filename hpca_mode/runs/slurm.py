"""`--launcher slurm`: one array task a job, through submitit. Our own records say what is done."""

import shutil
import subprocess
import time
from collections.abc import Callable
from math import ceil
from typing import Any

from hpca_mode import console
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.files import write_atomically
from hpca_mode.runs.folder import Job, RunFolder
from hpca_mode.runs.worker import Launch, work

#: submitit's own time limit is five minutes. A task that runs out of time requeues itself, and resumes.
_DEFAULTS = {"job_name": "hpca", "time": 240, "cpus_per_task": 4}
#: The commonest MaxArraySize is 1001.
_ARRAY = 1000
_POLL_SECONDS = 3


class _Task:
    def __call__(self, launch: Launch, job: Job) -> None:
        work(launch, [job])

    def checkpoint(self, launch: Launch, job: Job) -> Any:
        """submitit calls this at preemption or time-out, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, launch, job)


def parameters(assignments: list[str]) -> dict[str, Any]:
    """`--slurm KEY=VALUE` flags → submitit's parameters. Also checks that a scheduler can be used."""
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
        values[key] = int(value) if value.isdigit() else value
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


def run_on_slurm(launch: Launch, jobs: list[Job], options: dict[str, Any], poll: Callable[[], None]) -> None:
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
