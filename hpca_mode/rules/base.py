"""The base class of every learning rule."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from hpca_mode.rules.step import peak_magnitude
from hpca_mode.rules.view import State, View, WeightShape


class LossError(ValueError):
    """A rule's loss cannot be minimized. The message completes a sentence that starts with the rule's name."""


class Rule(BaseModel):
    """The base class of a local learning rule. Subclass it, and define either `update` or `loss`.

    A rule says how one layer's weights change, from that layer's inputs and responses alone. Below, N is the number of
    patches in a batch, D the number of inputs of a unit, and O the number of units.

    Annotated class attributes are the rule's options. A study sets them, pydantic checks their types, and an unknown
    option raises an error. A rule is immutable. Keep everything that it remembers between steps in its *state*, a
    dictionary of tensors that each layer holds for itself, because only the state is checkpointed and saved with the
    model. Create new tensors on `weight.device`.

    Attributes:
        views: The number of views of each image that the rule receives. The views after the first are shifted a
            little, unless the setting `hebbian.views` says otherwise.
        supervised: Whether the rule receives labels, in `View.labels`. Its results are then marked as supervised.
        batched: Whether the methods accept a leading dimension, so that one call serves all the positions of a `local`
            layer. Otherwise, each position gets its own call and its own state.
        batch_reduction: `"mean"` or `"sum"` if the rule has no state, and its update is that of one term for each
            patch. The copies of a layer in several processes then add up their updates. By default they exchange their
            inputs instead, which is right for any rule but slower. A subclass does not inherit this.
        trained: The names of the entries of the state that are trained on `loss` along with the weights.
        reference: The publication that the rule comes from.
        shared_options: The options that a setting of their own also controls, such as `hebbian.temperature`. The
            presets give those settings values.

    Args:
        **options: Values for the rule's options.

    Raises:
        pydantic.ValidationError: If an option is unknown, has the wrong type, or is not finite.

    Example:
        In competitive learning with a conscience, the unit that responds most to a patch moves towards it, but a unit
        that has been winning too often is handicapped. The rule has one option and one entry of state.

        >>> from hpca_mode import HebbianConv2d, Rule
        >>> class Conscience(Rule):
        ...     handicap: float = 10.0
        ...
        ...     def init(self, shape, generator):
        ...         return {"wins": torch.full((shape.units,), 1 / shape.units)}
        ...
        ...     def update(self, views, weight, state):
        ...         view = views[0]
        ...         winners = (view.response - self.handicap * state["wins"]).argmax(1)
        ...         won = torch.nn.functional.one_hot(winners, len(weight)).float()
        ...         update = won.T @ view.patches - won.sum(0)[:, None] * weight
        ...         return update, {"wins": 0.9 * state["wins"] + 0.1 * won.mean(0)}
        >>> layer = HebbianConv2d(3, 8, kernel_size=3, rule=Conscience(handicap=5))
        >>> output = layer(torch.rand(4, 3, 6, 6))
        >>> layer.state_wins.shape
        torch.Size([8])

        A rule can also be written as a loss.

        >>> class Quiet(Rule):
        ...     def loss(self, views, weight, state):
        ...         return (views[0].output - 0.1).square().mean() + 1e-3 * weight.square().sum()
        >>> output = HebbianConv2d(3, 8, kernel_size=3, rule=Quiet)(torch.rand(4, 3, 6, 6))
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    views: ClassVar[int] = 1
    supervised: ClassVar[bool] = False
    batched: ClassVar[bool] = False
    batch_reduction: ClassVar[Literal["mean", "sum"] | None] = None
    trained: ClassVar[tuple[str, ...]] = ()
    reference: ClassVar[str] = ""
    shared_options: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        """Make `views: int = 2` mean the same as `views = 2`, where pydantic would otherwise create an option."""
        for name in cls.__annotations__.keys() & Rule.__class_vars__:
            cls.__annotations__[name] = ClassVar
        super().__init_subclass__()

    def unused_options(self) -> set[str]:
        """Name the options that have no effect, given the values of the others.

        Returns:
            The names of the options to leave out of the stored settings. By default there are none.
        """
        return set()

    def init(self, shape: WeightShape, generator: torch.Generator) -> State:
        """Create the state of one layer before it learns.

        Args:
            shape: The shape (O, D) of the weights. It also has the attributes `units`, `inputs` and `classes`.
            generator: A seeded random generator on the CPU.

        Returns:
            A dictionary of tensors, whose keys are valid Python identifiers. Create them on the CPU, and the layer
            moves them to its device. By default the state is empty.
        """
        return {}

    def kernels(self, weight: Tensor, state: State) -> Tensor:
        """Compute the matrix that multiplies the patches. Override this to change a response that stays linear.

        Args:
            weight: The weights W, O×D.
            state: The layer's state.

        Returns:
            The kernels, O×D. By default they are the weights.
        """
        return weight

    def respond(self, patches: Tensor, weight: Tensor, state: State) -> Tensor:
        """Compute the response. Override this if it is not linear, as with lateral inhibition or thresholds.

        Args:
            patches: The inputs P, N×D.
            weight: The weights W, O×D.
            state: The layer's state.

        Returns:
            The response U, N×O. By default it is the product of the patches with `kernels`.
        """
        return patches @ self.kernels(weight, state).mT

    def loss(self, views: Sequence[View], weight: Tensor, state: State) -> Tensor:
        """Compute a loss for the layer to minimize. Define this instead of `update`.

        The gradient passes through each view's `response` and `output` to the weights, and to the entries of the state
        that `trained` names. It never leaves the layer. Call `detach` on a response that should act as a fixed target.

        Some layers call the rule once per group of units: a `local` layer for each position, unless the rule is
        `batched`, and a locally connected `population` layer for each place. The loss of a group then moves only that
        group's weights, even where lateral weights or a shared normalization let other groups affect its response.

        Args:
            views: The views of the batch. There are as many as the class attribute `views` asks for.
            weight: The weights W, O×D.
            state: The layer's state.

        Returns:
            A tensor that holds one number. The layer raises `HpcaError` if it does not depend on the weights.
        """
        raise NotImplementedError

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        """Compute the direction in which the weights should move, and the new state.

        By default, the direction is minus the gradient of `loss`. Each entry of the state that `trained` names also
        steps against its gradient, scaled so that its largest change equals the learning rate. If you override this
        method, the views' `response` and `output` carry no gradient.

        Args:
            views: The views of the batch. There are as many as the class attribute `views` asks for.
            weight: The weights W, O×D.
            state: The layer's state.

        Returns:
            The update G (O×D), which the layer's settings `step` and `rate` turn into a change of the weights, and the
            new state, which must have the keys and shapes that `init` gave it.
        """
        with torch.enable_grad():
            weight = weight.detach().requires_grad_()
            trained_state = {name: state[name].detach().requires_grad_() for name in self.trained}
            differentiable_views = [view.as_function_of(weight, state | trained_state) for view in views]
            loss = self.loss(differentiable_views, weight, state | trained_state)
            del differentiable_views  # This frees their cached tensors before the backward pass.
            weight_gradient, state_gradients = _compute_gradients(loss, weight, trained_state)
        views[0].loss = loss.detach()

        update = -weight_gradient
        new_state = dict(state)
        for name, gradient in state_gradients.items():
            new_state[name] = state[name] - views[0].rate * gradient / peak_magnitude(gradient)
        return update, new_state


def overrides(rule: Rule, *methods: str) -> bool:
    """Return whether the rule's class overrides any of the named methods of `Rule`."""
    return any(getattr(type(rule), method) is not getattr(Rule, method) for method in methods)


def _compute_gradients(loss: object, weight: Tensor, trained_state: State) -> tuple[Tensor, State]:
    """Return the gradients of the weights and of the trained state. Raise LossError if any of them is missing."""
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        actual = f"one of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise LossError(f"must return from `loss` a tensor that holds one number, not {actual}")
    if torch.is_inference_mode_enabled():
        raise LossError("needs the gradient of its `loss`, so it cannot learn under `torch.inference_mode`")

    gradients: Sequence[Tensor | None] = [None]
    if loss.requires_grad:
        gradients = torch.autograd.grad(loss, [weight, *trained_state.values()], allow_unused=True)
    weight_gradient = gradients[0]
    if weight_gradient is None:
        raise LossError(
            "has a `loss` that does not depend on the weights: compute it from `view.response`, `view.output` or "
            "`weight`, with differentiable operations (`detach`, `argmax` and comparisons have no gradient)"
        )

    state_gradients = {}
    for name, gradient in zip(trained_state, gradients[1:], strict=True):
        if gradient is None:
            raise LossError(f"lists {name!r} in `trained`, but its `loss` does not depend on that entry of the state")
        state_gradients[name] = gradient
    return weight_gradient, state_gradients
