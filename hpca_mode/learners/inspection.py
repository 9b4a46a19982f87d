"""Experiments on throwaway copies of a user's `Learner`, which find out what a run needs to know about it."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from hpca_mode.errors import HpcaError, UserCodeError
from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.base import CPU
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.learners.synapses import default_synapse_names, state_tensors
from hpca_mode.support.seeding import seed_global_generators

if TYPE_CHECKING:
    from hpca_mode.learners.adapter import LearnerAdapter

Adapter = TypeVar("Adapter", bound="LearnerAdapter")
#: The number of random images in an experiment.
PROBE_BATCH_SIZE = 2
#: A second size, which reveals the buffers whose shape follows the batch.
_OTHER_BATCH_SIZE = 3


@dataclass(frozen=True)
class LearnerProperties:
    """What the experiments found out about a learner. Tensors are named as in its `state_dict` or its `synapses`."""

    #: The synapses to use if the learner has no `synapses` method.
    default_synapses: tuple[str, ...] = ()
    #: The synapses that the `state_dict` lacks, which must be saved beside it.
    unregistered_synapses: tuple[str, ...] = ()
    #: The buffers whose shape follows the batch, such as membrane potentials. A saved model leaves them out.
    batch_dependent: frozenset[str] = frozenset()
    #: The tensors that a forward pass changes even in eval mode.
    changed_by_forward: tuple[str, ...] = ()
    #: Whether some weights exist only after a first forward pass.
    is_lazy: bool = False
    #: Whether a forward pass itself uses autograd, as settling to the minimum of an energy does.
    needs_gradients: bool = False


def force_eager() -> AbstractContextManager[object]:
    """Return a context in which `torch.compile` does nothing, so that no time goes into compiling a throwaway copy."""
    # Importing the compiler is slow, and a learner that uses it has imported it by now.
    if "torch._dynamo" in sys.modules:
        return torch.compiler.set_stance("force_eager")
    return nullcontext()


@contextmanager
def best_effort() -> Iterator[None]:
    """Run an experiment that the user's code need not survive. If it fails, the rest of the block is skipped."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"), force_eager():
        yield


@torch.no_grad()
def inspect_learner(build_copy: Callable[[LearnerProperties], Adapter]) -> Adapter:
    """Return a throwaway copy of a learner, with its `properties` filled in.

    Args:
        build_copy: A function that builds a new copy on the CPU, given the properties that are known so far.

    Raises:
        HpcaError: If the learner has no synapses, if the controls could not overwrite them, or if its copies share
            their weights.
    """
    with seed_global_generators(0, "inspection", device=CPU):
        try:
            copy, shapes_after_build = _build_and_forward(build_copy, needs_gradients=False)
        except UserCodeError:
            copy, shapes_after_build = _build_and_forward(build_copy, needs_gradients=True)
        _check_copies_are_independent(copy, build_copy(copy.properties))

        batch_dependent = _find_batch_dependent(copy, build_copy)
        shapes = _tensor_shapes(copy.module)
        copy.properties = replace(
            copy.properties,
            default_synapses=default_synapse_names(copy.module, batch_dependent),
            batch_dependent=batch_dependent,
            is_lazy=any(shapes_after_build.get(name) != shapes[name] for name in shapes.keys() - batch_dependent),
        )
        if not copy.synapses():
            raise HpcaError(
                f"the learner {copy.name} has no parameter or buffer with two or more dimensions; "
                "define `synapses` to return the tensors that it learns"
            )
        # Each of these experiments relies on the properties that were found before it.
        copy.properties = replace(copy.properties, unregistered_synapses=_find_unregistered_synapses(copy))
        copy.properties = replace(copy.properties, changed_by_forward=_find_changed_by_forward(copy))
    return copy


def _tensor_shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state_tensors(module).items()}


def _build_and_forward(
    build_copy: Callable[[LearnerProperties], Adapter], needs_gradients: bool
) -> tuple[Adapter, dict[str, torch.Size]]:
    """Return a new copy that has made one forward pass, and the shapes that its tensors had before that pass."""
    copy = build_copy(LearnerProperties(needs_gradients=needs_gradients))
    shapes_after_build = _tensor_shapes(copy.module)
    with force_eager():
        copy.forward_random_images(PROBE_BATCH_SIZE)
    return copy, shapes_after_build


def learn_from_random_images(copy: "LearnerAdapter", count: int) -> None:
    """Take one training step on this many random images, with made-up labels if the learner is supervised."""
    device = copy.context.device
    views = torch.rand(copy.settings.views, count, *copy.context.shape, device=device)
    labels = None
    if copy.settings.supervised:
        labels = torch.arange(count, device=device) % max(1, copy.context.classes)
    copy.train_step(list(views), StepInfo(labels=labels))


def _check_copies_are_independent(first: "LearnerAdapter", second: "LearnerAdapter") -> None:
    """Raise HpcaError if two copies share a tensor that learning changes, as they do if both wrap one global model."""
    second_tensors = state_tensors(second.module)
    shared = {}
    for name, tensor in state_tensors(first.module).items():
        if name in second_tensors and tensor.is_set_to(second_tensors[name]):
            shared[name] = tensor
    if not shared:
        return
    originals = {name: tensor.clone() for name, tensor in shared.items()}
    with best_effort():
        learn_from_random_images(second, _OTHER_BATCH_SIZE)
    changed = [name for name in shared if not torch.equal(shared[name], originals[name])]
    for name in changed:  # Leave the user's model as it was.
        shared[name].copy_(originals[name])
    if changed:
        raise HpcaError(
            f"every copy of the learner {first.name} shares the tensor {changed[0]}, so each seed and control would "
            "start from what the last one learned; make the model in `build`, or take a `copy.deepcopy` of it there"
        )


def _find_batch_dependent(copy: Adapter, build_copy: Callable[[LearnerProperties], Adapter]) -> frozenset[str]:
    """Return the names of the buffers whose shape follows the batch, in a forward pass or in a learning step."""
    with force_eager():
        names = _resized_by_batch(copy.module, copy.forward_random_images)
    buffers = dict(copy.module.named_buffers())
    # Learning steps are tried only if a buffer would otherwise count as a synapse. They need a copy of their own.
    if any(name in buffers for name in default_synapse_names(copy.module, names)):
        trained_copy = build_copy(copy.properties)
        with best_effort():
            names |= _resized_by_batch(trained_copy.module, partial(learn_from_random_images, trained_copy))
    return names


def _resized_by_batch(module: nn.Module, run_batch: Callable[[int], object]) -> frozenset[str]:
    """Call `run_batch` with two batch sizes, and return the names of the tensors whose shapes differ between them."""
    run_batch(PROBE_BATCH_SIZE)
    first_shapes = _tensor_shapes(module)
    run_batch(_OTHER_BATCH_SIZE)
    second_shapes = _tensor_shapes(module)
    common_names = first_shapes.keys() & second_shapes.keys()
    return frozenset(name for name in common_names if first_shapes[name] != second_shapes[name])


def _find_unregistered_synapses(copy: "LearnerAdapter") -> tuple[str, ...]:
    """Return the names of the synapses that share no memory with a tensor of the `state_dict`."""
    storages = {tensor.untyped_storage().data_ptr() for tensor in state_tensors(copy.module).values()}
    synapses = copy.synapses()
    return tuple(name for name, tensor in synapses.items() if tensor.untyped_storage().data_ptr() not in storages)


def _find_changed_by_forward(copy: "LearnerAdapter") -> tuple[str, ...]:
    """Return the names of the tensors that a forward pass changes in eval mode."""
    original_synapses = {name: tensor.clone() for name, tensor in copy.synapses().items()}
    # A pass that normalises the synapses would do nothing to ones that are normalised already.
    _perturb_synapses(copy)
    before = {name: tensor.clone() for name, tensor in copy.model_state().items()}
    with best_effort():
        copy.forward_random_images(PROBE_BATCH_SIZE)
    after = copy.model_state()
    changed = tuple(name for name in before if name in after and not torch.equal(before[name], after[name]))
    copy.overwrite_synapses(original_synapses)
    return changed


def _perturb_synapses(copy: "LearnerAdapter") -> None:
    """Overwrite every synapse, as a control does, and raise HpcaError if the change does not reach the learner."""
    perturbed = {name: (tensor / 2).where(tensor != 0, 2**-10) for name, tensor in copy.synapses().items()}
    copy.overwrite_synapses(perturbed)
    if not copy.defines("synapses"):
        return
    for name, tensor in copy.synapses().items():
        if not torch.equal(tensor.nan_to_num(), perturbed[name].nan_to_num()):
            raise HpcaError(
                f"the synapse {name} of the learner {copy.name} is a copy, so the controls could not overwrite it; "
                "return from `synapses` the tensor that is stored, or a view of it such as `.T`"
            )


def summarize_learner(copy: "LearnerAdapter") -> ModelSummary:
    """Return the sizes of an inspected learner. Its work is divided evenly among its layers."""
    with force_eager():
        outputs = copy.forward_random_images(PROBE_BATCH_SIZE)
    output_shapes = [(output.shape[1], output.shape[2], output.shape[3]) for output in outputs]
    matrix_sizes = [matrix.numel() for matrix in copy.live_weights()]
    multiplications, activations = _count_forward_pass(copy)
    if multiplications is None:
        multiplications = sum(matrix_sizes)  # This guess is exact for dense layers.
    responses = max(activations, *map(prod, output_shapes))
    depth = len(output_shapes)
    return ModelSummary(
        output_shapes=output_shapes,
        readout_grids=[0] * depth,
        multiplications=[multiplications // depth] * depth,
        response_counts=[ceil(responses / depth)] * depth,
        matrix_sizes=matrix_sizes,
        values_per_image=2 * responses,
        weight_copies=8,
        size_setting="the learner's size",
    )


@torch.no_grad()
def _count_forward_pass(copy: "LearnerAdapter") -> tuple[int | None, int]:
    """Return the multiplications per image, or None if counting fails, and the submodules' output values per image."""
    multiplications = None
    output_sizes: list[int] = []

    def record_output_size(submodule: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            output_sizes.append(output.numel())

    with best_effort(), seed_global_generators(0, "outline", device=CPU), ExitStack() as hooks:
        for submodule in copy.module.modules():
            hooks.enter_context(submodule.register_forward_hook(record_output_size))
        with FlopCounterMode(display=False) as counter:
            copy.frozen_features()(torch.rand(PROBE_BATCH_SIZE, *copy.context.shape))
        multiplications = counter.get_total_flops() // (2 * PROBE_BATCH_SIZE)
    return multiplications, sum(output_sizes) // PROBE_BATCH_SIZE
