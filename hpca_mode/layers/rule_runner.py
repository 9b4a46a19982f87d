"""The module through which a layer calls its rule. It holds the rule's state, and checks what the rule returns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from hpca_mode.errors import HpcaError, UserCodeError
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.rules.base import LossError, Rule, overrides
from hpca_mode.rules.view import LayerEquations, State, View, WeightShape
from hpca_mode.support.seeding import make_generator

#: The name of the buffer in which a matched control keeps a factor for each kernel. It is not a valid identifier, so
#: it cannot clash with an entry of a rule's state.
_GAIN_BUFFER = "matched-gain"


class RuleRunner(nn.Module):
    """One layer's rule together with its state, whose tensors are this module's buffers.

    A layer may consist of several *groups* of units that learn separately, such as the positions of a `local` layer
    under a rule that is not batched. Each group then has a number and a state of its own, whose buffers are called
    `NAME@GROUP`. The group None stands for the whole layer.

    Args:
        rule: The rule.
        name: The rule's name, for error messages.
        layer: The layer's number or name. It appears in error messages, and it seeds the rule's random numbers.

    Attributes:
        is_builtin: Whether the rule's class is one of ours. A user's rule gets copies of its inputs, so that it cannot
            change the forward pass or the weights by working in place.
        is_linear: Whether the response is linear in the patches, because the rule does not override `respond`.
        has_own_kernels: Whether the rule overrides `kernels`.
        state_names: The names of the entries of the rule's state.
    """

    def __init__(self, rule: Rule, name: str, layer: int | str) -> None:
        super().__init__()
        self.rule = rule
        self.is_builtin = type(rule).__module__.startswith("hpca_mode.rules")
        self.is_linear = not overrides(rule, "respond")
        self.has_own_kernels = overrides(rule, "kernels")
        self.state_names: list[str] = []
        self._layer = layer
        self._error_prefix = f"layer {layer}: the rule {name}"
        self._last_loss_by_group: dict[int | None, Tensor] = {}

    @property
    def has_own_linear_kernels(self) -> bool:
        """Whether the patches are multiplied by the result of the rule's `kernels`, instead of by the weights."""
        return self.has_own_kernels and self.is_linear

    @property
    def last_loss(self) -> Tensor | None:
        """The rule's loss at the last update, averaged over the groups, or None if the rule has no loss."""
        if not self._last_loss_by_group:
            return None
        return torch.stack(list(self._last_loss_by_group.values())).mean()

    def init_state(self, group_shapes: dict[int | None, WeightShape], generator: torch.Generator) -> None:
        """Create the state of each group with the rule's `init`."""
        buffers: State = {}
        for group, shape in group_shapes.items():
            state = self._call_rule(self.rule.init, shape, generator)
            if not _is_valid_state(state):
                raise HpcaError(
                    f"{self._error_prefix} must return from `init` a dictionary of tensors, "
                    "whose keys are valid Python identifiers"
                )
            for name, value in state.items():
                buffers[_buffer_name(name, group)] = value
        self.set_state(buffers)

    def set_state(self, buffers: State) -> None:
        """Replace all the buffers with copies of these tensors, which are named as in the module's `state_dict`."""
        self._buffers.clear()
        self._buffers.update({key: value.detach().clone() for key, value in buffers.items()})
        names = [key.partition("@")[0] for key in buffers if not key.startswith(_GAIN_BUFFER)]
        self.state_names = list(dict.fromkeys(names))

    def get_state(self, group: int | None = None) -> State:
        """Return the state of one group, as the rule receives it."""
        return cast(State, {name: self._buffers[_buffer_name(name, group)] for name in self.state_names})

    def set_gain(self, gain: Tensor, group: int | None = None) -> None:
        """Set a factor (O×1) for each of the rule's own kernels, which need not scale in proportion to the weights."""
        self._buffers[_buffer_name(_GAIN_BUFFER, group)] = gain

    def compute_kernels(self, weight: Tensor, group: int | None = None, state: State | None = None) -> Tensor:
        """Return the O×D matrix that multiplies the patches. If `state` is passed, it replaces the group's own."""
        if not self.has_own_kernels:
            return weight
        kernels = self._call_rule(self.rule.kernels, weight, state or self.get_state(group))
        self._check_shape(kernels, weight.shape, "the weight's shape")
        gain = self._buffers.get(_buffer_name(_GAIN_BUFFER, group))
        return kernels if gain is None else kernels * gain

    def respond(
        self, patches: PatchMatrix, weight: Tensor, group: int | None = None, state: State | None = None
    ) -> Tensor:
        """Return the rule's response to the patches, N×O. If `state` is passed, it replaces the group's own."""
        if self.is_linear:
            return patches.project(self.compute_kernels(weight, group, state)).to(weight.dtype)
        matrix = patches.matrix.to(weight.dtype, copy=not self.is_builtin)
        response = self._call_rule(self.rule.respond, matrix, self._protect(weight), state or self.get_state(group))
        self._check_shape(response, (*matrix.shape[:-1], weight.shape[-2]), "one response per patch and unit,")
        return response

    def make_equations(
        self, patches: PatchMatrix, activate: Callable[[Tensor], Tensor], group: int | None = None
    ) -> LayerEquations:
        """Return the equations of a layer whose response is exactly the rule's response."""
        return LayerEquations(lambda weight, state: self.respond(patches, weight, group, state), activate)

    def make_view(
        self,
        patches: PatchMatrix,
        *,
        response: Callable[[], Tensor],
        output: Callable[[], Tensor],
        equations: LayerEquations,
        step: StepInfo,
        rate: float,
        images: int,
        device: torch.device,
        group: int | None = None,
    ) -> View:
        """Build the `View` that the rule receives for one view of a batch.

        Args:
            patches: The patches, N×D.
            response: A function that returns the response, N×O. It is called only if the rule reads the response.
            output: A function that returns the response after the activation, N×O, and is called in the same way.
            equations: The differentiable form of the response and the output, for a rule with a loss.
            step: The number, seed and labels of the training step.
            rate: The layer's learning rate at this step.
            images: The number of images that the patches come from.
            device: The device of the view's random generator.
            group: The group of units that the view is for.
        """
        labels = None
        if self.rule.supervised and step.labels is not None:
            labels = step.labels.repeat_interleave(patches.matrix.shape[-2] // images)
        return View(
            _source=patches,
            _compute_response=lambda: self._protect(response()),
            _compute_output=output,
            _equations=equations,
            _make_generator=partial(
                make_generator, step.seed, "rule", self._layer, str(group), step.number, device=device
            ),
            step=step.number,
            rate=rate,
            images=images,
            labels=labels,
        )

    def compute_update(self, views: list[View], weight: Tensor, group: int | None = None) -> Tensor:
        """Call the rule's `update`, store the new state of the group, and return the update G, O×D."""
        views = views[: self.rule.views]
        result = self._call_rule(self.rule.update, views, self._protect(weight), self.get_state(group))
        if views[0].loss is not None:
            self._last_loss_by_group[group] = views[0].loss.reshape(())
        if not isinstance(result, tuple) or len(result) != 2:
            raise HpcaError(f"{self._error_prefix} must return two things from `update`: the change and the state")
        update, state = result
        self._check_shape(update, weight.shape, "the weight's shape")
        self._store_state(state, group)
        return update.detach().to(weight.dtype)

    def _store_state(self, state: Any, group: int | None) -> None:
        if not isinstance(state, dict) or set(state) != set(self.state_names):
            actual = list(state) if isinstance(state, dict) else type(state).__name__
            raise HpcaError(
                f"{self._error_prefix} must return the state that its `init` made, {self.state_names}, not {actual}"
            )
        for name, previous in self.get_state(group).items():
            self._check_shape(state[name], previous.shape, f"the shape of its state {name!r},")
            self._buffers[_buffer_name(name, group)] = state[name].detach().to(previous.device, previous.dtype)

    def _protect(self, tensor: Tensor) -> Tensor:
        """Return a copy of the tensor for a user's rule, and the tensor itself for a built-in one."""
        return tensor if self.is_builtin else tensor.clone()

    def _call_rule(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the rule, and add the names of the layer and the rule to any error that it raises."""
        try:
            return method(*arguments)
        except (torch.OutOfMemoryError, HpcaError):
            raise
        except LossError as error:
            raise HpcaError(f"{self._error_prefix} {error}") from error
        except Exception as error:
            raise UserCodeError(f"{self._error_prefix} raised {type(error).__name__}: {error}") from error

    def _check_shape(self, value: Any, shape: Sequence[int], description: str) -> None:
        if not isinstance(value, Tensor) or value.shape != tuple(shape):
            actual = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
            raise HpcaError(f"{self._error_prefix} must return a tensor of {description} {tuple(shape)}, not {actual}")


def _buffer_name(name: str, group: int | None) -> str:
    return name if group is None else f"{name}@{group}"


def _is_valid_state(state: object) -> bool:
    if not isinstance(state, dict):
        return False
    return all(str(name).isidentifier() and isinstance(value, Tensor) for name, value in state.items())
