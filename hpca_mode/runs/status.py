"""Which trials of a run folder are done, running, failed and waiting, judged from its records and locks."""

from typing import Any

from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.jobs import list_jobs

STATES = ("done", "running", "failed", "waiting")


def read_status(folder: RunFolder) -> dict[str, Any]:
    """Return what `hpca status --json` prints: the number of trials in each state, and a list of the `trials`."""
    trials: list[dict[str, Any]] = []
    for job in list_jobs(folder.read_spec()):
        state = "running" if folder.is_running(job) else "waiting"
        for name in job.conditions:
            trial = {"condition": name, "seed": job.seed, "state": state, "accuracy": None, "error": None}
            record = folder.read_record(name, job.seed)
            if record:
                trial.update(state=record.status, accuracy=record.accuracy, error=record.error)
            trials.append(trial)
    counts = {state: sum(trial["state"] == state for trial in trials) for state in STATES}
    return {**counts, "trials": trials}
