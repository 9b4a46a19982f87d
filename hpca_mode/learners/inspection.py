"""Experiments on throwaway copies of a user's learner, which find what a run needs to know about it."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from hpca_mode.errors import HpcaError, OwnCodeFault
from hpca_mode.layers.interface import Step
from hpca_mode.learners import synapses
from hpca_mode.learners.lineage import tensors_in
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.support.seeding import global_streams

if TYPE_CHECKING:
    from hpca_mode.learners.adapter import LearnerAdapter

Adapter = TypeVar("Adapter", bound="LearnerAdapter")
#: The sizes of the two batches that tell which buffers follow the batch.
FIRST_BATCH = 2
_SECOND_BATCH = 3


@dataclass(frozen=True)
class Traits:
    """What the experiments found. Tensors are named as in the learner's `state_dict`."""

    #: The default synapses, for a learner that does not list its own.
    synapses: tuple[str, ...] = ()
    #: The listed synapses that the `state_dict` lacks, and that must be saved beside it.
    unregistered: tuple[str, ...] = ()
    #: Buffers whose shape follows the batch, such as membrane potentials. They are no part of a saved model.
    batch_dependent: frozenset[str] = frozenset()
    #: Tensors that a forward pass changes even in eval mode.
    changed_by_reading: tuple[str, ...] = ()
    #: Whether some weights exist only after a first forward pass.
    lazy: bool = False
    #: Whether a forward pass uses autograd itself, as settling to an energy's minimum does.
    needs_gradients: bool = False


@contextmanager
def _uncompiled() -> Iterator[None]:
    """Keep `torch.compile` from compiling a copy. A learner that uses it has imported its compiler by now."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def optional() -> Iterator[None]:
    """Run an experiment that the user's code need not survive. If it fails, the rest of the block is skipped."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"), _uncompiled():
        yield


def _shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in synapses.saved_tensors(module).items()}


def _batch_dependent(copy: "LearnerAdapter", act: Callable[[int], object]) -> frozenset[str]:
    """Return the buffers that have other shapes after `act` has run on batches of two sizes."""
    act(FIRST_BATCH)
    first = _shapes(copy.module)
    act(_SECOND_BATCH)
    return frozenset(name for name, shape in _shapes(copy.module).items() if first.get(name, shape) != shape)


def _take_a_step(copy: "LearnerAdapter", images: int) -> None:
    views = torch.rand(copy.settings.views, images, *copy.setup.shape)
    labels = torch.arange(images) % max(1, copy.setup.classes) if copy.settings.supervised else None
    copy.take_batch(list(views), Step(labels=labels))


def _batch_dependent_in_learning(copy: "LearnerAdapter") -> frozenset[str]:
    with optional():
        return _batch_dependent(copy, partial(_take_a_step, copy))
    return frozenset()


def _check_independence(first: "LearnerAdapter", second: "LearnerAdapter") -> None:
    """Raise HpcaError if two copies share a tensor that learning changes, as they do if both wrap one global model."""
    ours = synapses.saved_tensors(first.module)
    theirs = synapses.saved_tensors(second.module)
    shared = {name: one for name, one in ours.items() if name in theirs and one.is_set_to(theirs[name])}
    if not shared:
        return
    before = {name: tensor.clone() for name, tensor in shared.items()}
    with optional():
        _take_a_step(second, _SECOND_BATCH)
    changed = [name for name in shared if not torch.equal(shared[name], before[name])]
    for name in changed:
        shared[name].copy_(before[name])
    if changed:
        raise HpcaError(
            f"every copy of the learner {first.name} shares the tensor {changed[0]}, so each seed and control would "
            "start from what the last one learned; make the model in `build`, or take a `copy.deepcopy` of it there"
        )


def _after_a_first_pass(build: Callable[[Traits], Adapter]) -> tuple[Adapter, dict[str, torch.Size]]:
    """Return a copy that has made a forward pass, with autograd only if it needs that, and its shapes before."""

    def attempt(needs_gradients: bool) -> tuple[Adapter, dict[str, torch.Size]]:
        copy = build(Traits(needs_gradients=needs_gradients))
        shapes = _shapes(copy.module)
        with _uncompiled():
            copy.first_pass(FIRST_BATCH)
        return copy, shapes

    try:
        return attempt(needs_gradients=False)
    except OwnCodeFault:
        return attempt(needs_gradients=True)


def _unregistered(copy: "LearnerAdapter") -> tuple[str, ...]:
    storages = {tensor.untyped_storage().data_ptr() for tensor in synapses.saved_tensors(copy.module).values()}
    return tuple(name for name, one in copy.synapses().items() if one.untyped_storage().data_ptr() not in storages)


def _rescale_synapses(copy: "LearnerAdapter") -> None:
    """Change every synapse, as a control does, and raise HpcaError if the learner does not see the change."""
    wanted = {name: (tensor / 2).where(tensor != 0, 2**-10) for name, tensor in copy.synapses().items()}
    copy.overwrite_synapses(wanted)
    for name, tensor in copy.synapses().items():
        if not torch.equal(tensor.nan_to_num(), wanted[name].nan_to_num()) and copy.defines("synapses"):
            raise HpcaError(
                f"the synapse {name} of the learner {copy.name} is a copy, so the controls could not overwrite it; "
                "return from `synapses` the tensor that is stored, or a view of it such as `.T`"
            )


def _changed_by_reading(copy: "LearnerAdapter") -> tuple[str, ...]:
    """The synapses are rescaled first, since a pass that normalises them does nothing to normalised ones."""
    original = {name: tensor.clone() for name, tensor in copy.synapses().items()}
    _rescale_synapses(copy)
    before = {name: tensor.clone() for name, tensor in copy.model_state().items()}
    with optional():
        copy.first_pass(FIRST_BATCH)
    after = copy.model_state()
    changed = tuple(name for name in before if name in after and not torch.equal(before[name], after[name]))
    copy.overwrite_synapses(original)
    return changed


@torch.no_grad()
def inspected(build: Callable[[Traits], Adapter]) -> Adapter:
    """Return a throwaway copy of a learner, with its `traits` filled in. `build` makes a copy with the given ones."""
    with global_streams(0, "inspection", device=torch.device("cpu")):
        copy, built_shapes = _after_a_first_pass(build)
        _check_independence(copy, build(copy.traits))
        with _uncompiled():
            batch_dependent = _batch_dependent(copy, copy.first_pass)
        names = synapses.default_names(copy.module, batch_dependent)
        if dict(copy.module.named_buffers()).keys() & names:
            batch_dependent |= _batch_dependent_in_learning(build(copy.traits))
            names = synapses.default_names(copy.module, batch_dependent)
        shapes = _shapes(copy.module)
        lazy = any(built_shapes.get(name) != shapes[name] for name in shapes.keys() - batch_dependent)
        copy.traits = replace(copy.traits, synapses=names, batch_dependent=batch_dependent, lazy=lazy)
        if not copy.synapses():
            raise HpcaError(
                f"the learner {copy.name} has no parameter or buffer with two or more dimensions; "
                "define `synapses` to return the tensors that it learns"
            )
        copy.traits = replace(copy.traits, unregistered=_unregistered(copy))
        copy.traits = replace(copy.traits, changed_by_reading=_changed_by_reading(copy))
    return copy


def outline(copy: "LearnerAdapter") -> ModelSummary:
    """Return the learner's sizes. Its work is shared out evenly among its layers, and guessed if counting fails."""
    with _uncompiled():
        outputs = [(layer.shape[1], layer.shape[2], layer.shape[3]) for layer in copy.first_pass(FIRST_BATCH)]
    matrices = [matrix.numel() for matrix in copy.live_weights()]
    products = sum(matrices)
    activations: list[int] = []

    def count(part: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            activations.append(output.numel())

    features = copy.frozen_features()
    with optional(), torch.no_grad(), global_streams(0, "outline", device=torch.device("cpu")), ExitStack() as hooks:
        for part in copy.module.modules():
            hooks.enter_context(part.register_forward_hook(count))
        with FlopCounterMode(display=False) as counter:
            features(torch.rand(FIRST_BATCH, *copy.setup.shape))
        products = counter.get_total_flops() // (2 * FIRST_BATCH)
    depth = len(outputs)
    responses = max(sum(activations) // FIRST_BATCH, *map(prod, outputs))
    return ModelSummary(
        outputs=outputs,
        grids=[0] * depth,
        products=[products // depth] * depth,
        responses=[(responses + depth - 1) // depth] * depth,
        matrices=matrices,
        passing=2 * responses,
        copies=8,
        size_key="the learner's size",
    )


class _OutOfPlace(TorchFunctionMode):
    """Gives every in-place operation a copy to work on."""

    def __init__(self) -> None:
        super().__init__()
        #: The results that nothing has read yet. Code that drops one relies on the change being made in place.
        self.unread: dict[int, Tensor] = {}

    def read(self, values: Any) -> None:
        for tensor in tensors_in(values):
            self.unread.pop(id(tensor), None)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.read([args, list(kwargs.values())])
        name = getattr(func, "__name__", "")
        in_place = kwargs.get("inplace") or (name.endswith("_") and not name.endswith("__"))
        if not (in_place and args and isinstance(args[0], Tensor)):
            return func(*args, **kwargs)
        result = func(args[0].clone(), *args[1:], **kwargs)
        self.unread[id(result)] = result
        return result


def _overwritten_layer(copy: "LearnerAdapter", images: Tensor) -> int | None:
    """Return a layer, counted from 1, whose output an in-place operation of a later layer changes."""
    features = copy.frozen_features()
    with optional():
        usual = [layer.clone() for layer in features(images)]
        if not all(map(torch.equal, usual, features(images))):
            return None  # The trial will say that the features are random.
        with _OutOfPlace() as mode:
            protected = features(images)
        if not mode.unread and torch.equal(usual[-1], protected[-1]):
            changed = (not torch.equal(*pair) for pair in zip(usual, protected, strict=True))
            return next((number for number, is_changed in enumerate(changed, 1) if is_changed), None)
    return None


def _has_channels_last(layer: Tensor, images: Tensor) -> bool:
    """Return whether the second and third sizes have the images' proportions, and the last two do not."""
    height, width = images.shape[2:]

    def is_a_map(rows: int, columns: int) -> bool:
        return rows == columns if height == width else abs(rows * width - columns * height) < max(height, width)

    return min(layer.shape[1:3]) > 1 and is_a_map(*layer.shape[1:3]) and not is_a_map(*layer.shape[2:])


@torch.no_grad()
def check_layers(copy: "LearnerAdapter") -> None:
    """Raise HpcaError if a layer below the last is not what it seems. The last is read whole, in any layout."""
    with global_streams(0, "layers", device=torch.device("cpu")), _uncompiled():
        images = torch.rand(FIRST_BATCH, *copy.setup.shape)
        for number, layer in enumerate(copy.frozen_features()(images)[:-1], 1):
            if _has_channels_last(layer, images):
                raise HpcaError(
                    f"layer {number} of the learner {copy.name} is N×{'×'.join(map(str, layer.shape[1:]))}, which has "
                    "its channels last. Return it as N×C×H×W, with `.permute(0, 3, 1, 2)`, or flattened if it is no map"
                )
        if number_overwritten := _overwritten_layer(copy, images):
            raise HpcaError(
                f"layer {number_overwritten} of the learner {copy.name} is overwritten by a later in-place operation, "
                "such as ReLU(inplace=True). Return a `.clone()` of it from `features`, taken before that operation"
            )
