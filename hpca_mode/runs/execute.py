"""Carry out a plan: load its data, check all of it, tune what is to be tuned, and run what is unfinished."""

from dataclasses import replace

import numpy as np
import torch

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data import sources
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.views import Views
from hpca_mode.errors import HpcaError
from hpca_mode.runs import cost
from hpca_mode.runs.backends import device_for
from hpca_mode.runs.contact_sheet import contact_sheet
from hpca_mode.runs.describe import data_lines, remarks
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.launchers import slurm
from hpca_mode.runs.launchers.dispatch import check_room, dispatch
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.request import located
from hpca_mode.runs.run_spec import Manifests
from hpca_mode.runs.tuning import tune
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.devices import choose_precision
from hpca_mode.support.files import write_atomically
from hpca_mode.support.memory import GIB
from hpca_mode.support.precision import has_bfloat16
from hpca_mode.training.runtime import Runtime

#: Images of more pixels than this are larger than the networks were made for.
_LARGE = 128**2


def _check_machine(plan: Plan, device: torch.device) -> None:
    if plan.request.launcher == "slurm":
        slurm.parameters(plan.request.slurm)
    if plan.request.launcher == "local" or plan.precision != "tf32":  # Only a node can tell that it has TF32.
        choose_precision(plan.precision, device)
    if plan.precision == "bfloat16" and plan.request.launcher == "local" and not has_bfloat16(device):
        console.note("This device has no bfloat16: its rounding is emulated, which is slower than float32.")


def _with_evaluations(plan: Plan, launch: WorkerContext, side: int | None) -> WorkerContext:
    """Other data goes into the records under its name and digest, never its path."""
    points, others = [], {}
    for name, evaluation in plan.study.evaluate.items():
        named = {}
        if evaluation.data:
            others[name] = located(evaluation.data, plan.study.folder)
            other = sources.load(others[name], side)
            named = {"data": other.name, "digest": other.digest}
        points += [point.model_copy(update=named) for point in evaluation.points(name)]
    return replace(launch, points=tuple(points), others=others)


def _check_labels(what: str, wanted: int | None, data: Dataset) -> None:
    counts = np.bincount(data.train.labelled().labels)
    scarcest = int(np.where(counts > 0, counts, len(data.train)).argmin())
    if wanted and wanted > counts[scarcest]:
        raise HpcaError(
            f"{what} asks for {wanted} labels a class, and the class {data.classes[scarcest]!r} of {data.name} has "
            f"{counts[scarcest]} training images"
        )


def _check_point(launch: WorkerContext, point: EvalSpec, name: str, settings: Settings) -> None:
    what, data = f"the evaluation {point.evaluation}", launch.data(settings.data)
    if point.layer and point.layer > (depth := launch.outline(settings).depth):
        raise HpcaError(f"{what} asks for layer {point.layer}, and {name} has {depth}")
    _check_labels(
        what, point.labels_per_class, launch.other_data(point, settings.data, data.train.shape) if point.data else data
    )


def _introduce(plan: Plan, launch: WorkerContext, data: Dataset, device: torch.device) -> None:
    for line in (*data_lines(data), *remarks(plan)):
        console.note(line)
    selections = [(settings, launch.data(settings.data)) for settings in set(plan.conditions.values())]
    for line in dict.fromkeys(note for _, one in selections for note in one.notes if note not in data.notes):
        console.note(f"{data.name}: {line}.")
    if copies := max(selection.duplicates for _, selection in selections):
        console.note(f"warning: {copies} of the scored images are exact duplicates of training images")
    height, width = max(selection.train.shape[1:] for _, selection in selections)
    if height * width > _LARGE and not plan.request.image_size:
        machine = Runtime(device=str(device), library=plan.library)
        seconds = cost.START + len(plan.seeds) * sum(cost.seconds(*one, machine) for one in selections)
        console.note(
            f"The images are {height}×{width}, so this run will take about {cost.in_words(seconds)}. "
            f"--image-size 64 would be about {height * width / 64**2:.0f} times as fast."
        )


def _check_conditions(plan: Plan, launch: WorkerContext) -> None:
    for settings in dict.fromkeys([*plan.conditions.values(), *plan.variants]):
        launch.outline(settings)
        data = launch.data(settings.data)
        shape = data.train.shape
        Runtime(library=launch.library).check(settings, shape, len(data.classes))
        Views(settings, shape[1:], launch.library).transformed(torch.full((2, *shape), 0.5), seed=0)
        _check_labels("readout.labels_per_class", settings.readout.labels_per_class, data)
    for name, settings in plan.conditions.items():
        for point in launch.points:
            _check_point(launch, point, name, settings)


def _few_labels(plan: Plan) -> str:
    """Return the end of the heading, which says so if any readout gets only some of the labels."""
    counts = {settings.readout.labels_per_class for settings in plan.conditions.values()}
    if counts == {None}:
        return ""
    stated = [str(count) for count in sorted(filter(None, counts))] + (["all"] if None in counts else [])
    return f", {' or '.join(stated)} labels per class"


def execute(plan: Plan) -> tuple[RunFolder, int]:
    """Returns the folder, and how many of the plan's trials are incomplete."""
    request, folder = replace(plan.request, out=plan.path), RunFolder(plan.path.resolve())
    place, device = plan.source.place, device_for(request)
    _check_machine(plan, device)
    data, budget = sources.load(place, plan.source.side, request.reading), request.feature_memory * GIB
    launch = WorkerContext(folder, place, request.reading, plan.library, request.device, budget, request.keep_models)
    launch = _with_evaluations(plan, launch, data.train.shape[1])
    _introduce(plan, launch, data, device)
    _check_conditions(plan, launch)
    for settings in plan.conditions.values():
        folder.check_groups(launch.data(settings.data))
    manifests, tuning = Manifests(plan, launch, data, device), {}
    if plan.tuned:
        check_room(request, launch, manifests.of(plan.names), set(plan.names))
        tuning = tune(plan, launch, manifests)
    scale = plan.scale.replace("paper", "full")
    heading = f"{plan.study.name} on {data.name}, {scale} scale, {plan.backend} backend, {plan.precision}"
    heading += _few_labels(plan)
    missing = dispatch(request, launch, manifests.of(plan.names, tuning), heading)
    if not folder.sheet_path.exists():
        write_atomically(folder.sheet_path, contact_sheet(launch.data(plan.conditions[plan.names[0]].data)))
    return folder, missing
