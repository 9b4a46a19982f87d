"""What is done, running, failed and waiting in a run folder, from its own records and locks."""

from typing import Any

from hpca_mode.runs.folder import RunFolder, jobs_of

STATES = "done", "running", "failed", "waiting"


def status(folder: RunFolder) -> dict[str, Any]:
    trials = []
    for job in jobs_of(folder.manifest()):
        running = folder.running(job)
        for name in job.conditions:
            record = folder.record(name, job.seed)
            trials.append(
                {
                    "condition": name,
                    "seed": job.seed,
                    "state": record.status if record else "running" if running else "waiting",
                    "accuracy": record and record.accuracy,
                    "error": record and record.error,
                }
            )
    return {state: sum(trial["state"] == state for trial in trials) for state in STATES} | {"trials": trials}
