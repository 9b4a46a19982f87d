"""Keeps the readout's curves of trials that are still running, so that a long run leaves evidence if it is lost.

`python -m tools.unfinished RUN_FOLDER` copies them from that folder's checkpoints to results/unfinished/.
"""

import json
from pathlib import Path

import torch
import typer

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.evaluation.readouts.head_training import ReadoutHistory
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.environment import describe_hardware
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job, list_jobs
from hpca_mode.runs.run_data import RunData
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.files import write_atomically
from tools.records import Records


def _get_path(results: Path, folder: str, name: str, seed: int | str) -> Path:
    return results / "unfinished" / f"{folder}.{name}.seed{seed}.json"


def _read_curves(folder: RunFolder, job: Job, name: str) -> dict[str, list[float | None]] | None:
    """Return the curves in the checkpoint of a condition's readout, or None if there is no such checkpoint."""
    run_spec = folder.read_spec()
    data = RunData(run_spec.data.name, LoadOptions(), other_sources={})  # Naming a checkpoint loads no images.
    context = WorkerContext(folder, data, Registry(), device="cpu", feature_memory=None)
    saved = JobFiles(context, job).readout_checkpoint(run_spec.conditions[name].settings).load()
    if saved is None:
        return None
    _, metadata = saved
    return ReadoutHistory(**metadata["history"]).to_curves()


def save_curves(run_folder: Path, results: Path = Path("results")) -> None:
    """Save the curves of each unfinished trial, and delete those of the trials that now have a record.

    Saved curves are never replaced by shorter ones. The hardware that they name is this process's processor and
    number of threads, so call it as the run was started.
    """
    folder = RunFolder(run_folder)
    run_spec = folder.read_spec()
    for job in list_jobs(run_spec):
        for name in job.conditions:
            path = _get_path(results, run_folder.name, name, job.seed)
            record = folder.read_record(name, job.seed)
            if record and record.status == "done":
                path.unlink(missing_ok=True)
                continue
            curves = _read_curves(folder, job, name)
            saved_epochs = len(json.loads(path.read_bytes())["curves"]["loss"]) if path.exists() else 0
            if curves is None or len(curves["loss"]) <= saved_epochs:
                continue
            trial = {
                "condition": name,
                "seed": job.seed,
                "data": run_spec.data.name,
                "scale": run_spec.base_scale,
                "changes": run_spec.changes,
                "precision": run_spec.precision,
                "hardware": describe_hardware(torch.device("cpu")),
                "epochs": run_spec.conditions[name].settings.readout.epochs,
                "curves": curves,
            }
            write_atomically(path, json.dumps(trial) + "\n")


def unfinished_epochs(records: Records, folder: str, name: str, seed: str) -> str:
    """Return how many of its epochs an unfinished trial has done, for a slot in the docs."""
    trial = json.loads(_get_path(records.path, folder, name, seed).read_bytes())
    return f"{len(trial['curves']['loss'])} of {trial['epochs']}"


def unfinished_score(records: Records, folder: str, name: str, seed: str) -> str:
    """Return the last accuracy that an unfinished trial scored, with its epoch, for a slot in the docs."""
    trial = json.loads(_get_path(records.path, folder, name, seed).read_bytes())
    scores = trial["curves"]["accuracy"]
    last_epoch = max(epoch for epoch, score in enumerate(scores, start=1) if score is not None)
    return f"{scores[last_epoch - 1]:.2f} at epoch {last_epoch}"


if __name__ == "__main__":
    typer.run(save_curves)
