"""Checks that are made before a run starts, so that a mistake costs no trial and leaves no folder behind."""

from importlib.util import find_spec

import numpy as np
import torch

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.views import ViewMaker
from hpca_mode.errors import HpcaError
from hpca_mode.runs.backends import choose_local_device
from hpca_mode.runs.launchers import slurm
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.run_spec import summarize_network
from hpca_mode.runs.trial_log import import_tensorboard
from hpca_mode.support import console
from hpca_mode.support.devices import check_gpu_computes, choose_precision, explain_unseen_gpu
from hpca_mode.support.precision import has_bfloat16
from hpca_mode.training.runtime import Runtime


def check_machine(plan: Plan) -> None:
    """Raise HpcaError if the device, the precision, the log, tuning or the Slurm options cannot be used."""
    if plan.request.log:
        import_tensorboard()
    if plan.tuned and not find_spec("optuna"):
        raise HpcaError(f"tuning {plan.tuned[0]} needs Optuna; install it with `pip install optuna`")
    device = choose_local_device(plan.request)
    is_local = plan.request.launcher == "local"
    if is_local:
        _check_gpu(plan.request.device, device)
    else:
        slurm.parse_options(plan.request.slurm)
    if is_local or plan.precision != "tf32":  # On a cluster, only the node can tell whether it has TF32.
        choose_precision(plan.precision, device)
    if is_local and plan.precision == "bfloat16" and not has_bfloat16(device):
        console.note("This device has no bfloat16: its rounding is emulated, which is slower than float32.")


def _check_gpu(requested: str, device: torch.device) -> None:
    """Raise HpcaError if the chosen GPU cannot compute, and warn if `auto` has had to pass over one."""
    if device.type == "cuda":
        check_gpu_computes(device)
    elif requested == "auto" and (problem := explain_unseen_gpu()):
        console.note(f"warning: this run uses the CPU, because {problem}")


def _check_enough_labels(asker: str, labels_per_class: int | None, data: Dataset) -> None:
    counts = np.bincount(data.train.labelled().labels)
    # A class without any training images is not one of the task's classes.
    rarest = int(np.where(counts > 0, counts, len(data.train)).argmin())
    if labels_per_class and labels_per_class > counts[rarest]:
        raise HpcaError(
            f"{asker} asks for {labels_per_class} labels per class, but the class {data.classes[rarest]!r} of "
            f"{data.name} has {counts[rarest]} training images"
        )


def _check_settings(plan: Plan, settings: Settings) -> None:
    summarize_network(plan, settings)  # It raises an error if the images do not fit the network.
    data = plan.data.select(settings.data)
    shape = data.train.shape
    Runtime(registry=plan.registry).check_network(settings, shape, len(data.classes))
    grey_images = torch.full((2, *shape), 0.5)
    view_maker = ViewMaker(
        settings.hebbian,
        num_views=settings.views,
        noise_sd=settings.noise_sd,
        image_size=shape[1:],
        find_transform=plan.registry.find,
    )
    view_maker.apply_transforms(grey_images, seed=0)  # This tries the user's views.
    _check_enough_labels("readout.labels_per_class", settings.readout.labels_per_class, data)


def _check_evaluation(plan: Plan, eval_spec: EvalSpec, name: str, settings: Settings) -> None:
    asker = f"the evaluation {eval_spec.evaluation}"
    if eval_spec.evaluation in plan.study.owner(name).skip:
        return
    if eval_spec.layer and not plan.study.is_baseline(name, settings):
        depth = summarize_network(plan, settings).depth
        if eval_spec.layer > depth:
            raise HpcaError(f"{asker} asks for layer {eval_spec.layer}, and {name} has {depth}")
    data = plan.data.select(settings.data)
    if eval_spec.rdm:
        try:
            plan.data.load_stimuli(eval_spec.evaluation, data.train.shape)
        except HpcaError as error:
            raise HpcaError(f"{asker} needs stimuli and their dissimilarities, and {error}") from error
    elif eval_spec.data:
        data = plan.data.select_other(eval_spec.evaluation, settings.data, data.train.shape)
    _check_enough_labels(asker, eval_spec.labels_per_class, data)


def check_conditions(plan: Plan, eval_specs: tuple[EvalSpec, ...]) -> None:
    """Raise HpcaError unless every condition and evaluation fits the data, and the data's groups fit the folder."""
    for settings in dict.fromkeys([*plan.conditions.values(), *plan.variants]):
        _check_settings(plan, settings)
    for name, settings in plan.conditions.items():
        for eval_spec in eval_specs:
            _check_evaluation(plan, eval_spec, name, settings)
    for settings in plan.conditions.values():
        plan.folder.check_groups(plan.data.select(settings.data))
