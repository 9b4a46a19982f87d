"""Checks for two mistakes in a user's `features` that would make a run misread a layer without any error."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hpca_mode.errors import HpcaError
from hpca_mode.learners.base import CPU
from hpca_mode.learners.inspection import PROBE_BATCH_SIZE, best_effort, force_eager
from hpca_mode.learners.weight_tracing import iterate_tensors
from hpca_mode.support.seeding import seed_global_generators

if TYPE_CHECKING:
    from hpca_mode.learners.adapter import LearnerAdapter


@torch.no_grad()
def check_layer_outputs(copy: "LearnerAdapter") -> None:
    """Raise HpcaError if a layer below the last has its channels last, or is overwritten by a later layer.

    The last layer is read whole, so its layout does not matter. `copy` is a throwaway copy on the CPU.
    """
    with seed_global_generators(0, "layers", device=CPU), force_eager():
        images = torch.rand(PROBE_BATCH_SIZE, *copy.context.shape)
        features = copy.frozen_features()
        outputs = [output.clone() for output in features(images)[:-1]]
        marked_outputs = features(_mark_corner(images))
        for number, (output, marked) in enumerate(zip(outputs, marked_outputs, strict=False), start=1):
            if _has_channels_last(output, images) or _is_cube_with_channels_last(output, marked):
                sizes = "×".join(map(str, output.shape[1:]))
                raise HpcaError(
                    f"layer {number} of the learner {copy.name} is N×{sizes}, which has its channels last. "
                    "Return it as N×C×H×W, with `.permute(0, 3, 1, 2)`, or flatten it if it is not a feature map"
                )
        overwritten = None
        with best_effort():
            overwritten = _find_overwritten_layer(features, images)
        if overwritten is not None:
            raise HpcaError(
                f"layer {overwritten} of the learner {copy.name} is overwritten by a later in-place operation, "
                "such as ReLU(inplace=True). Return a `.clone()` of it from `features`, taken before that operation"
            )


def _has_channels_last(output: Tensor, images: Tensor) -> bool:
    """Return whether the output's second and third sizes have the images' proportions, and its last two do not."""
    height, width = images.shape[2:]

    def has_image_proportions(rows: int, columns: int) -> bool:
        if height == width:
            return rows == columns
        return abs(rows * width - columns * height) < max(height, width)  # Pooling rounds the sides.

    _, first, second, third = output.shape
    return min(first, second) > 1 and has_image_proportions(first, second) and not has_image_proportions(second, third)


def _mark_corner(images: Tensor) -> Tensor:
    """Return the images with their top left pixel much brighter."""
    marked = images.clone()
    marked[:, :, 0, 0] += 4
    return marked


def _is_cube_with_channels_last(output: Tensor, marked_output: Tensor) -> bool:
    """Return whether an output whose three sizes are equal has its channels last.

    A change to one pixel reaches a square of positions, in most of the channels. If it reaches every position, as it
    does in a deep layer, nothing tells the axes apart.
    """
    if len(set(output.shape[1:])) > 1:
        return False
    changed = (output != marked_output).any(0).nonzero()
    first, second, third = (len(indices.unique()) for indices in changed.T)
    return first == second < third


def _find_overwritten_layer(features: Callable[[Tensor], list[Tensor]], images: Tensor) -> int | None:
    """Return the first layer, counted from 1, whose output differs when no operation works in place."""
    outputs = [output.clone() for output in features(images)]
    if not all(map(torch.equal, outputs, features(images))):
        return None  # The trial will report that the features are random.
    with _OutOfPlaceMode() as mode:
        protected_outputs = features(images)
    relies_on_in_place = mode.unread_results or not torch.equal(outputs[-1], protected_outputs[-1])
    if relies_on_in_place:
        return None  # The second pass computed something else, so a difference would prove nothing.
    for number, (output, protected) in enumerate(zip(outputs, protected_outputs, strict=True), start=1):
        if not torch.equal(output, protected):
            return number
    return None


class _OutOfPlaceMode(TorchFunctionMode):
    """While it is active, every in-place operation works on a copy of its tensor."""

    def __init__(self) -> None:
        super().__init__()
        #: The copies that no later operation has read, by their id. Code that drops one relies on the in-place change.
        self.unread_results: dict[int, Tensor] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for argument in iterate_tensors([args, list(kwargs.values())]):
            self.unread_results.pop(id(argument), None)
        name = getattr(func, "__name__", "")
        is_in_place = kwargs.get("inplace") or (name.endswith("_") and not name.endswith("__"))
        if not (is_in_place and args and isinstance(args[0], Tensor)):
            return func(*args, **kwargs)
        result = func(args[0].clone(), *args[1:], **kwargs)
        self.unread_results[id(result)] = result
        return result
