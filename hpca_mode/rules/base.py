"""The interface between a layer and its learning rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar, NamedTuple, Protocol, Self

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from hpca_mode.rules.step import peak

State = dict[str, Tensor]


class Shape(tuple[int, ...]):
    """The shape of the weights, (units, inputs), with what else a rule may need in order to size its state."""

    classes: int
    #: The rows and columns of a `local` layer, whose positions are a batched rule's leading dimension.
    places: tuple[int, int] | None

    @classmethod
    def of(cls, sizes: Sequence[int], classes: int = 0, places: tuple[int, int] | None = None) -> Self:
        shape = cls(sizes)
        shape.classes, shape.places = classes, places
        return shape

    @property
    def units(self) -> int:
        return self[-2]

    @property
    def inputs(self) -> int:
        return self[-1]


class PatchSource(Protocol):
    @property
    def matrix(self) -> Tensor: ...

    def correlate(self, activity: Tensor) -> Tensor: ...

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor: ...


class Equations(NamedTuple):
    """How a layer computes the response and the output of one view, in a form that gradients pass through."""

    #: (weight, state) → response
    respond: Callable[[Tensor, State], Tensor]
    #: response → output
    activate: Callable[[Tensor], Tensor]


class LossError(ValueError):
    """A loss that cannot be descended. The message completes a sentence that begins with the rule's name."""


@dataclass
class View:
    """One view of a batch, as a rule sees it. Each tensor is computed when it is first read."""

    _source: PatchSource
    _response: Callable[[], Tensor]
    _output: Callable[[], Tensor]
    _equations: Equations
    _generator: Callable[[], torch.Generator]
    #: The number of updates that this layer has had, and the layer's rate at this one.
    step: int
    rate: float
    #: The rows are those of this many images, one image after another.
    images: int
    #: The class of each row, for a supervised rule.
    labels: Tensor | None = None
    #: Each image's rows are the positions of a map of this size, row by row.
    height: int = 1
    width: int = 1
    #: `Rule.update` leaves the value of the rule's `loss` here, in the first view.
    loss: Tensor | None = None

    @cached_property
    def patches(self) -> Tensor:
        """P, N×D."""
        return self.rounded.to(torch.promote_types(self.rounded.dtype, torch.float32))

    @property
    def rounded(self) -> Tensor:
        """P in the precision of the large products."""
        return self._source.matrix

    @cached_property
    def response(self) -> Tensor:
        """U, N×O: what the layer computes from the patches, before its activation."""
        return self._response()

    @cached_property
    def output(self) -> Tensor:
        """The response after the layer's activation, before pooling."""
        return self._output()

    @property
    def generator(self) -> torch.Generator:
        """Random numbers on the weights' device, fixed by the seed, the layer and the step."""
        return self._generator()

    def correlate(self, activity: Tensor) -> Tensor:
        """ZᵀP, which a convolution can form without writing P out."""
        return self._source.correlate(activity)

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor:
        """ZᵀP, less each unit's `decay` times its weights, which a convolution can take off in the same pass."""
        return self._source.decayed(activity, decay, weight)

    def as_function_of(self, weight: Tensor, state: State) -> Self:
        """The same view, with a `response` and an `output` whose gradients reach these tensors."""
        respond = cache(lambda: self._equations.respond(weight, state))

        # Each is kept from its first reading, which may be under `no_grad`. Copies let a loss work in place.
        @torch.enable_grad()
        def response() -> Tensor:
            return respond().clone()

        @torch.enable_grad()
        def output() -> Tensor:
            return self._equations.activate(respond()).clone()

        return replace(self, _response=response, _output=output)


class Rule(BaseModel):
    """A local learning rule. Subclass it, and write `update` or `loss`.

    Annotated class attributes are the rule's options: a study sets them, and pydantic checks their types.
    A rule cannot be changed once it is made. Whatever must last from step to step goes in the state, a
    dictionary of tensors that each layer keeps for itself, and that is checkpointed and saved with the model.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    #: The number of views of each image that the rule compares.
    views: ClassVar[int] = 1
    #: True for a rule that reads `View.labels`. Its results are marked as supervised.
    supervised: ClassVar[bool] = False
    #: True if the methods accept leading dimensions, so that all positions of a `local` layer take one call.
    batched: ClassVar[bool] = False
    #: The entries of the state that descend `loss` along with the weights.
    trained: ClassVar[tuple[str, ...]] = ()
    reference: ClassVar[str] = ""
    #: The options that also follow keys of their own, such as `hebbian.temperature`, which presets give values.
    shared_options: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        """`views: int = 2` sets the attribute above, as `views = 2` does, and makes no option of it."""
        for name in cls.__annotations__.keys() & Rule.__class_vars__:
            cls.__annotations__[name] = ClassVar
        super().__init_subclass__()

    def unused_options(self) -> set[str]:
        """Those that have no effect, given the others. They are left out of the settings."""
        return set()

    def init(self, shape: Shape, generator: torch.Generator) -> State:
        """The state of one layer before it learns. Make it on the CPU; the layer moves it."""
        return {}

    def kernels(self, weight: Tensor, state: State) -> Tensor:
        """The O×D matrix that multiplies the patches. Override this where the response is linear in them."""
        return weight

    def respond(self, patches: Tensor, weight: Tensor, state: State) -> Tensor:
        """U, N×O. Override this for a response that is not linear, such as one with thresholds."""
        return patches @ self.kernels(weight, state).mT

    def loss(self, views: Sequence[View], weight: Tensor, state: State) -> Tensor:
        """A number that the layer should make small.

        Its gradient passes through each view's `response` and `output`, and never leaves the layer.
        """
        raise NotImplementedError

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        """G, the direction in which the weights move, and the new state. By default, both descend `loss`."""
        with torch.enable_grad():
            weight = weight.detach().requires_grad_()
            trained = {name: state[name].detach().requires_grad_() for name in self.trained}
            loss = self.loss([view.as_function_of(weight, state | trained) for view in views], weight, state | trained)
            gradient, *others = _gradients(loss, weight, trained)
        views[0].loss = loss.detach()
        steps = (views[0].rate * other / peak(other) for other in others)
        return -gradient, state | {name: state[name] - step for name, step in zip(trained, steps, strict=True)}


def _gradients(loss: object, weight: Tensor, trained: State) -> list[Tensor]:
    """With respect to the weight, and then to each trained entry of the state."""
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        found = f"one of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise LossError(f"must return from `loss` a tensor that holds one number, not {found}")
    if torch.is_inference_mode_enabled():
        raise LossError("needs the gradient of its `loss`, so it cannot learn under `torch.inference_mode`")
    inputs = [weight, *trained.values()]
    gradients: Sequence[Tensor | None] = [None] * len(inputs)
    if loss.requires_grad:
        gradients = torch.autograd.grad(loss, inputs, allow_unused=True)
    if gradients[0] is None:
        raise LossError(
            "has a `loss` that does not depend on the weights: compute it from `view.response`, `view.output` or "
            "`weight`, by steps that have a gradient (`detach`, `argmax` and comparisons have none)"
        )
    for name, gradient in zip(trained, gradients[1:], strict=True):
        if gradient is None:
            raise LossError(f"lists {name!r} in `trained`, but its `loss` does not depend on that entry of the state")
    return [gradient for gradient in gradients if gradient is not None]


def overrides(rule: Rule, *methods: str) -> bool:
    return any(getattr(type(rule), method) is not getattr(Rule, method) for method in methods)
