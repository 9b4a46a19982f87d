"""Run a manifest's unfinished trials here, in parallel or on Slurm, and announce each as it ends."""

from collections.abc import Callable
from dataclasses import replace

from hpca_mode.runs.compared import compared_first
from hpca_mode.runs.folder import RunFolder, jobs_of
from hpca_mode.runs.launchers import slurm
from hpca_mode.runs.launchers.default_jobs import default_workers
from hpca_mode.runs.launchers.parallel import run_in_parallel
from hpca_mode.runs.launchers.worker import work
from hpca_mode.runs.records import RunSpec
from hpca_mode.runs.request import Request
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device
from hpca_mode.training import capacity
from hpca_mode.training.runtime import Runtime


def _watcher(folder: RunFolder, trials: list[tuple[str, int]], advance: Callable[[int], None]) -> Callable[[], None]:
    """Gives a function that announces each of these trials once it has a new record."""

    def stamp(trial: tuple[str, int]) -> int | None:
        path = folder.record_path(*trial)
        return path.stat().st_mtime_ns if path.exists() else None

    waiting = {trial: stamp(trial) for trial in trials}

    def poll() -> None:
        for trial in [trial for trial, before in waiting.items() if stamp(trial) != before]:
            if record := folder.record(*trial):
                del waiting[trial]
                took = f"the same as {record.same_as}" if record.same_as else f"{sum(record.seconds.values()):.0f} s"
                outcome = f"{record.accuracy:.2f}% ({took})" if record.status == "done" else f"FAILED: {record.error}"
                count = f"[{len(trials) - len(waiting)}/{len(trials)}]"
                console.note(f"{count} {record.condition}, seed {record.seed}: {outcome}")
                advance(1)

    return poll


def check_room(
    request: Request, launch: WorkerContext, manifest: RunSpec, names: set[str]
) -> dict[str, capacity.Needs]:
    """Refuses conditions that cannot fit. A cluster's nodes and an accelerator check their memory themselves."""
    conditions = {name: condition for name, condition in manifest.conditions.items() if name in names}
    machine = Runtime(precision=manifest.precision, library=launch.library)
    needs = {
        name: capacity.estimate(one.settings, launch.data(one.settings.data), machine, launch.points)
        for name, one in conditions.items()
    }
    models = {name: len(one.seeds) if launch.keep_models else 0 for name, one in conditions.items()}
    here = request.launcher == "local" and choose_device(request.device).type == "cpu"
    capacity.check_capacity(needs, models, launch.feature_bytes, launch.workers, launch.folder.path, here)
    return needs


def dispatch(request: Request, launch: WorkerContext, manifest: RunSpec, heading: str) -> int:
    """Returns how many of the manifest's trials are left without their result or one of their measurements."""
    folder, on_slurm = launch.folder, request.launcher == "slurm"
    jobs = compared_first(jobs_of(manifest), manifest)
    workers = request.jobs or default_workers(request, launch, manifest)
    launch = replace(launch, workers=max(1, min(workers, len(jobs))))
    folder.reopen(manifest)
    trials = [(name, job.seed) for job in jobs for name in launch.unfinished(job)]
    needs = check_room(request, launch, manifest, {name for name, _ in trials})
    folder.adopt(manifest)
    for condition in () if launch.tuning else manifest.conditions.values():
        folder.save_scored(launch.data(condition.settings.data))
    skipped = len(manifest.trials()) - len(trials)
    already = f", {skipped} finished already" if skipped else ""
    console.note(f"{heading}: {len(trials)} trials to run{already}, in {request.out or folder.path}")
    finished = [trial for trial in trials if folder.record(*trial)]
    if again := sum(launch.needs_readout(*trial) for trial in finished):
        console.note(f"{again} finished trials kept no model, so they run again, and their records are replaced.")
    elif again := sum(not folder.model_path(*trial).exists() for trial in finished):
        console.note(f"{again} finished trials kept no model, so their features are learned again to be evaluated.")
    with console.task("All trials", len(trials)) as advance:
        poll = _watcher(folder, trials, advance)
        if trials and on_slurm:
            most = max(
                need.memory + need.images + min(launch.feature_bytes, sum(need.stores)) for need in needs.values()
            )
            slurm.run_on_slurm(launch, jobs, slurm.with_memory(slurm.parameters(request.slurm), most), poll)
        elif trials and launch.workers > 1:
            run_in_parallel(launch, jobs, poll)
        else:
            work(launch, jobs, after_each=poll)
        poll()
    folder.write_tables()
    records = [folder.record(*trial) for trial in manifest.trials()]
    return sum(record is None or record.status != "done" or bool(record.lacks(launch.points)) for record in records)
