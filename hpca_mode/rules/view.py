"""What a layer passes to its rule: the shape of the weights, and a view of each batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

#: The tensors that a rule remembers from one step to the next, by name.
State = dict[str, Tensor]


class WeightShape(tuple[int, ...]):
    """The shape of a layer's weights, which `Rule.init` receives so that it can size the state.

    It is the tuple (O, D), for O units with D inputs each. For a `batched` rule in a `local` layer, it has a leading
    dimension of positions.

    Args:
        sizes: The sizes of the dimensions.
        classes: The number of classes.
        places: The layout of a leading dimension of positions.

    Attributes:
        classes: The number of classes, for a supervised rule.
        places: The numbers of rows and columns that a leading dimension of positions runs over, or None without one.

    Example:
        >>> shape = WeightShape((16, 75), classes=10)
        >>> shape.units, shape.inputs, shape.classes
        (16, 75, 10)
        >>> torch.zeros(shape).shape
        torch.Size([16, 75])
    """

    classes: int
    places: tuple[int, int] | None

    def __new__(cls, sizes: Sequence[int], classes: int = 0, places: tuple[int, int] | None = None) -> Self:
        shape = super().__new__(cls, sizes)
        shape.classes = classes
        shape.places = places
        return shape

    @property
    def units(self) -> int:
        """The number of units, O."""
        return self[-2]

    @property
    def inputs(self) -> int:
        """The number of inputs of each unit, D."""
        return self[-1]


class PatchSource(Protocol):
    """The patches behind a `View`. layers/patches.py implements this, and `View` documents the methods."""

    @property
    def matrix(self) -> Tensor: ...

    def correlate(self, activity: Tensor) -> Tensor: ...

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor: ...

    def sum_patches(self, rows: Tensor, starts: Tensor, factors: Tensor) -> Tensor: ...


class LayerEquations(NamedTuple):
    """Differentiable functions that repeat a layer's computation on one view, for a rule that defines a `loss`."""

    #: The function that computes the response from the weights and the rule's state.
    respond: Callable[[Tensor, State], Tensor]
    #: The function that computes the output from the response.
    activate: Callable[[Tensor], Tensor]


@dataclass
class View:
    """One version of a batch, as a rule sees it. `Rule.update` and `Rule.loss` receive a list of these.

    The layer creates the views. Each tensor has a row per patch, and is computed only when it is first read. Below, N
    is the number of patches in the batch, D the number of inputs of a unit, and O the number of units. For a `batched`
    rule in a `local` layer, the tensors have a leading dimension of positions.

    Attributes:
        step: The number of updates that this layer has had so far.
        rate: The layer's learning rate at this step.
        images: The number of images that the rows come from. All the rows of one image are consecutive.
        labels: The class of each row (N) for a supervised rule, and otherwise None.
        height: The height of the map that each image's rows form, in row-major order. It is 1 outside a `conv` layer,
            and for sampled patches.
        width: The width of that map.

    Example:
        >>> from hpca_mode import HebbianConv2d, Rule
        >>> class Inspect(Rule):
        ...     def update(self, views, weight, state):
        ...         view = views[0]
        ...         print(view.images, view.height, view.width, tuple(view.patches.shape), tuple(view.response.shape))
        ...         return view.correlate(view.response), state
        >>> output = HebbianConv2d(3, 8, kernel_size=3, rule=Inspect)(torch.rand(2, 3, 6, 7))
        2 4 5 (40, 27) (40, 8)
    """

    _source: PatchSource
    _compute_response: Callable[[], Tensor]
    _compute_output: Callable[[], Tensor]
    _equations: LayerEquations
    _make_generator: Callable[[], torch.Generator]
    step: int
    rate: float
    images: int
    labels: Tensor | None = None
    height: int = 1
    width: int = 1
    # `Rule.update` stores the value of the rule's loss in the first view, so that the layer can report it.
    loss: Tensor | None = None

    @cached_property
    def patches(self) -> Tensor:
        """The inputs P, N×D, in at least float32.

        In a `conv`, `local` or `dense` layer, the values of a patch run over row, column and then channel. In a
        `population` layer and in `HebbianConv2d`, they run over channel, row and then column.
        """
        patches = self.uncast_patches
        return patches.to(torch.promote_types(patches.dtype, torch.float32))

    @property
    def uncast_patches(self) -> Tensor:
        """The inputs P in the dtype that the layer uses for its large products, which may be bfloat16."""
        return self._source.matrix

    @cached_property
    def response(self) -> Tensor:
        """The response U, N×O, which the layer computes from the patches before it applies its activation."""
        return self._compute_response()

    @cached_property
    def output(self) -> Tensor:
        """The response after the layer's activation and before its pooling, N×O."""
        return self._compute_output()

    @property
    def generator(self) -> torch.Generator:
        """A random generator on the weights' device, seeded by the trial's seed, the layer and the step.

        Each access returns a new generator with the same seed, so keep it in a variable to draw more than once.
        """
        return self._make_generator()

    def correlate(self, activity: Tensor) -> Tensor:
        """Compute `activity.mT @ patches`. A convolution can often do this faster, without building the patch matrix.

        Args:
            activity: The activity Z, N×O.

        Returns:
            The correlation ZᵀP, O×D.
        """
        return self._source.correlate(activity)

    def decayed(self, activity: Tensor, decay: Tensor, weight: Tensor) -> Tensor:
        """Compute `correlate(activity) - decay[..., None] * weight`. A convolution can often do this in one pass.

        Args:
            activity: The activity Z, N×O.
            decay: A factor for each of the O units.
            weight: The weights W, O×D.

        Returns:
            The correlation ZᵀP minus each unit's decay times its weights, O×D.
        """
        return self._source.decayed(activity, decay, weight)

    def sum_patches(self, rows: Tensor, starts: Tensor, factors: Tensor) -> Tensor:
        """Compute a weighted sum of some patches for each unit. For a sparse activity it is faster than `correlate`.

        Args:
            rows: The indices of the first unit's patches, followed by those of the second unit's, and so on.
            starts: For each of the O units, the place in `rows` at which its patches start.
            factors: The weight of each entry of `rows`.

        Returns:
            The sums, O×D.
        """
        return self._source.sum_patches(rows, starts, factors)

    def as_function_of(self, weight: Tensor, state: State) -> Self:
        """Return a copy of this view whose `response` and `output` are differentiable in `weight` and `state`."""
        respond = cache(lambda: self._equations.respond(weight, state))

        # The view caches each tensor when it is first read, and a loss may do that under `no_grad`. So gradients are
        # enabled here. The clones allow a loss to work in place.
        @torch.enable_grad()
        def compute_response() -> Tensor:
            return respond().clone()

        @torch.enable_grad()
        def compute_output() -> Tensor:
            return self._equations.activate(respond()).clone()

        return replace(self, _compute_response=compute_response, _compute_output=compute_output)
