"""Carrying out a plan: check it, tune the conditions that need it, and run the unfinished trials."""

from dataclasses import replace
from functools import partial

from hpca_mode.data.dataset import Dataset
from hpca_mode.runs import cost, preflight
from hpca_mode.runs.backends import choose_local_device
from hpca_mode.runs.contact_sheet import draw_contact_sheet
from hpca_mode.runs.describe import describe_dataset, plan_notes, run_heading
from hpca_mode.runs.environment import describe_hardware
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.launchers.dispatch import check_trials_fit, dispatch
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.provenance import save_provenance
from hpca_mode.runs.run_spec import build_eval_specs, build_run_spec
from hpca_mode.runs.saved_models import update_saved_models
from hpca_mode.runs.trial_log import log_finished_trials
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import write_atomically
from hpca_mode.training.runtime import Runtime

#: Images of more pixels than this are larger than the networks were designed for.
_MAX_USUAL_PIXELS = 128**2


def _warn_of_large_images(plan: Plan, height: int, width: int) -> None:
    runtime = Runtime(device=str(choose_local_device(plan.request)), registry=plan.registry)
    seconds_per_seed = 0.0
    for settings in set(plan.conditions.values()):
        sizes = cost.DataSizes.from_dataset(plan.data.select(settings.data))
        seconds_per_seed += cost.estimate_trial_seconds(settings, sizes, runtime)
    seconds = cost.STARTUP_SECONDS + len(plan.seeds) * seconds_per_seed
    console.note(
        f"The images are {height}×{width}, so this run will take about {cost.format_duration(seconds)}. "
        f"--image-size 64 would be about {height * width / 64**2:.0f} times as fast."
    )


def _print_introduction(plan: Plan, data: Dataset) -> None:
    """Say what data was read, and print the warnings about it and about the plan."""
    for line in describe_dataset(data) + plan_notes(plan):
        console.note(line)
    data_settings = dict.fromkeys(settings.data for settings in plan.conditions.values())
    selections = [plan.data.select(settings) for settings in data_settings]
    selection_notes = [note for selection in selections for note in selection.notes if note not in data.notes]
    for note in dict.fromkeys(selection_notes):
        console.note(f"{data.name}: {note}.")
    duplicates = max(selection.num_duplicates for selection in selections)
    if duplicates:
        console.note(f"warning: {duplicates} of the scored images are exact duplicates of training images")
    height, width = max(selection.train.shape[1:] for selection in selections)
    if height * width > _MAX_USUAL_PIXELS and not plan.request.image_size:
        _warn_of_large_images(plan, height, width)


def _describe_device(plan: Plan) -> str:
    if plan.request.launcher == "slurm":
        return f"device {plan.request.device} on Slurm"
    device = choose_local_device(plan.request)
    return "CPU" if device.type == "cpu" else describe_hardware(device)


def _save_contact_sheet(plan: Plan) -> None:
    path = plan.folder.contact_sheet_path
    if not path.exists():
        first_settings = plan.conditions[plan.names[0]]
        write_atomically(path, draw_contact_sheet(plan.data.select(first_settings.data)))


def execute(plan: Plan) -> tuple[RunFolder, int]:
    """Run the plan, and return its folder with the number of its trials that failed or did not finish."""
    preflight.check_machine(plan)
    data = plan.data.load(plan.image_size)
    eval_specs = build_eval_specs(plan)
    _print_introduction(plan, data)
    preflight.check_conditions(plan, eval_specs)

    request = replace(plan.request, out=plan.path)
    context = WorkerContext(
        folder=plan.folder,
        data=plan.data,
        registry=plan.registry,
        device=request.device,
        feature_memory=request.feature_memory,
        keep_models=request.keep_models,
        log=request.log is not None,
        eval_specs=eval_specs,
    )
    tuning = {}
    if plan.tuned:
        from hpca_mode.runs.tuning import tune  # It imports Optuna, which other runs can do without.

        # If the final trials cannot fit in memory or on disk, say so before the time is spent on tuning.
        check_trials_fit(request, context, build_run_spec(plan, plan.names, eval_specs), set(plan.names))
        tuning = tune(plan, context)

    run_spec = build_run_spec(plan, plan.names, eval_specs, tuning)
    if request.same_code:
        plan.folder.check_compatible(run_spec)  # A run that is refused must leave the models as they are.
        update_saved_models(plan)
    heading = run_heading(plan, data.name, _describe_device(plan))
    incomplete_trials = dispatch(request, context, run_spec, heading, on_start=partial(save_provenance, plan, run_spec))
    if context.log:
        log_finished_trials(plan.folder)
    _save_contact_sheet(plan)
    return plan.folder, incomplete_trials
