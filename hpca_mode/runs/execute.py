"""Carry out a plan: check it, open its folder, and launch what is unfinished."""

from collections.abc import Callable
from pathlib import Path

import torch

from hpca_mode import console
from hpca_mode.backends.choice import choose_backend, upstream_changes
from hpca_mode.data import sources
from hpca_mode.networks.precision import has_bfloat16
from hpca_mode.runs import capacity, slurm
from hpca_mode.runs.environment import choose_device, choose_precision, describe_environment
from hpca_mode.runs.folder import Job, RunFolder, jobs_of
from hpca_mode.runs.parallel import run_in_parallel
from hpca_mode.runs.plan import Plan, Request
from hpca_mode.runs.records import Condition, DataFacts, Manifest
from hpca_mode.runs.worker import Launch, work
from hpca_mode.study.own_rules import load_rule


def choose_arithmetic(request: Request) -> tuple[torch.device, str]:
    """The device and the precision."""
    # A login node may lack the GPU that its tasks will have.
    device = choose_device(
        "cpu" if request.launcher == "slurm" and request.device.startswith("cuda") else request.device
    )
    # `auto` means the fastest that the backend has, and upstream has float32 alone.
    wanted = "float32" if (request.precision, request.backend) == ("auto", "vendor") else request.precision
    return device, choose_precision(wanted, device)


def _prepare(plan: Plan) -> tuple[Path, Manifest, dict[str, capacity.Needs]]:
    request = plan.request
    device, precision = choose_arithmetic(request)
    backend = choose_backend(request.backend, list(plan.conditions.values()), precision)
    if precision == "bfloat16" and request.launcher == "local" and not has_bfloat16(device):
        console.note("This device has no bfloat16: its rounding is emulated, which is slower than float32.")
    data, conditions, needs = sources.load(plan.source, plan.side), {}, {}
    path = plan.folder(data.name, backend, precision)
    plan = plan.as_begun(path)
    for line in data.notes:
        console.note(f"{data.name}: {line}.")
    selections = {part: data.select(part) for part in dict.fromkeys(one.data for one in plan.conditions.values())}
    for name, settings in plan.conditions.items():
        code = upstream_changes(settings.benchmark) if backend == "vendor" else ""
        if settings.own_rule:
            code = load_rule(settings.rule, plan.rule_folder)[1]
        selection, reference = selections[settings.data], plan.study.reference(name)
        conditions[name] = Condition(
            settings=settings, reference=reference, seeds=plan.seeds, dataset=selection.name, code=code
        )
        needs[name] = capacity.estimate(settings, selection, precision)
    manifest = Manifest(
        study=plan.study.name,
        edition=plan.study.edition,
        scale=plan.scale,
        base_scale=request.scale,
        changes=plan.changes,
        data=DataFacts(
            name=data.name,
            digest=data.digest,
            protocol=data.protocol,
            shape=data.train.shape,
            classes=list(data.classes),
        ),
        backend=backend,
        precision=precision,
        conditions=conditions,
        compare=plan.study.compare,
        environment=describe_environment(device),
    )
    return path, manifest, needs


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
                outcome = f"{record.accuracy:.2f}%" if record.status == "done" else f"FAILED: {record.error}"
                took = f"the same as {record.same_as}" if record.same_as else f"{sum(record.seconds.values()):.0f} s"
                count = f"[{len(trials) - len(waiting)}/{len(trials)}]"
                console.note(
                    f"{count} {record.condition}, seed {record.seed}: {outcome}" + f" ({took})" * bool(record.seconds)
                )
                advance(1)

    return poll


def _retry_failed(folder: RunFolder, jobs: list[Job]) -> None:
    for job in jobs:
        for name in job.conditions:
            if (record := folder.record(name, job.seed)) and record.status == "failed":
                folder.record_path(name, job.seed).unlink(missing_ok=True)


def execute(plan: Plan) -> tuple[RunFolder, int]:
    """Returns the folder, and how many of the plan's trials have no result."""
    request, on_slurm = plan.request, plan.request.launcher == "slurm"
    options = slurm.parameters(request.slurm) if on_slurm else {}
    path, manifest, needs = _prepare(plan)
    folder = RunFolder(path.resolve())
    jobs, budget = jobs_of(manifest), request.feature_memory * capacity.GIB
    workers = 1 if on_slurm else min(request.jobs, len(jobs))
    launch = Launch(
        folder, plan.source, plan.side, plan.rule_folder, request.device, budget, request.keep_models, workers
    )
    folder.check(manifest)
    _retry_failed(folder, jobs)
    trials = [(name, job.seed) for job in jobs for name in launch.unfinished(job)]
    needs = {name: needs[name] for name, _ in trials}
    models = {name: len(plan.seeds) * request.keep_models for name in needs}
    capacity.check_capacity(needs, models, budget, workers, folder.path, local=not on_slurm)
    folder.adopt(manifest)
    skipped = len(manifest.trials()) - len(trials)
    console.note(
        f"{manifest.study} on {manifest.data.name}, {manifest.scale} scale, {manifest.backend} backend, "
        f"{manifest.precision}: {len(trials)} trials to run{f', {skipped} finished already' * bool(skipped)}, in {path}"
    )
    if again := sum(folder.record(*trial) is not None for trial in trials):
        console.note(f"{again} finished trials kept no model, so they run again, and their records are replaced.")
    with console.task("All trials", len(trials)) as advance:
        poll = _watcher(folder, trials, advance)
        if trials and on_slurm:
            images = sources.load(plan.source, plan.side).train.images.nbytes
            most = max(need.memory + min(budget, sum(need.stores)) for need in needs.values())
            options = slurm.with_memory(options, most + 2 * images)
            slurm.run_on_slurm(launch, jobs, options, poll)
        elif trials and workers > 1:
            run_in_parallel(launch, jobs, poll)
        else:
            work(launch, jobs, after_each=poll)
        poll()
    folder.write_table()
    records = [folder.record(*trial) for trial in manifest.trials()]
    return folder, sum(record is None or record.status != "done" for record in records)
