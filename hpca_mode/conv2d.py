"""A convolution that learns by a Hebbian rule, for use in your own PyTorch networks."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.module_tracker import ModuleTracker

from hpca_mode.config import builtin_names
from hpca_mode.errors import DivergenceError, HpcaError, describe_unknown_name
from hpca_mode.layers.initialization import draw_initial_weight
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.layers.rule_runner import RuleRunner
from hpca_mode.plugins.registry import Registry
from hpca_mode.rules.base import Rule
from hpca_mode.rules.step import take_step
from hpca_mode.rules.view import State, View, WeightShape
from hpca_mode.support.seeding import make_generator

_ACTIVITIES = ("linear", "competitive", "sparse")
_STEP_METHODS = ("adaptive", "scaled", "plain", "unit")


class HebbianConv2d(nn.Conv2d):
    """A `torch.nn.Conv2d` whose weights learn from its inputs by a local rule, and never from gradients.

    Like the running statistics of a batch normalization, the weights change at each forward pass in training mode. They
    stay fixed in `eval()` mode, and while the attribute `learning` is False. The output is the response from before the
    update. Gradients pass through the layer to its input, but its weights never get one.

    The layer has no bias and no groups. Its copies in different processes are not synchronized. Under
    `torch.utils.checkpoint` it takes one step per batch, provided that each forward pass gets its backward pass before
    the next forward pass.

    The `state_dict` holds the rule's state. Each entry is a buffer called `state_NAME`, except that an entry called
    `threshold` keeps that name.

    Args:
        in_channels: The number of channels in the input.
        out_channels: The number of channels in the output, which is the number of units.
        kernel_size: The size of a kernel, as in `torch.nn.Conv2d`.
        stride: The stride, as in `torch.nn.Conv2d`.
        padding: The padding, as in `torch.nn.Conv2d`.
        dilation: The dilation, as in `torch.nn.Conv2d`.
        padding_mode: The padding mode, as in `torch.nn.Conv2d`.
        rule: The learning rule. It is a name that `hpca rules` lists, a mapping with a `name` and options, a `Rule`
            class or instance, or a function like `hpca_update`. A recipe such as `hpca-sparse` is not accepted.
        rate: The learning rate η.
        step: How the rule's update G changes the weights. `scaled` adds η G/max(abs(G)), `plain` adds η G, and `unit`
            keeps each kernel at unit length. These three start with uniform weights in ±1/√D, for D inputs per unit.
            `adaptive` uses SoftHebb's initial weights, and its learning rate that depends on each kernel's length.
        activity: The form of the activity Z for `hpca` and for functions: `linear` (the response itself), `competitive`
            (its softmax, negated except at the winner) or `sparse` (its largest values).
        ordered: Whether `hpca` uses Sanger's form, which orders the units.
        temperature: The inverse temperature of the softmax.
        sparsity: The fraction of the responses that a `sparse` activity keeps.
        classes: The number of classes, which a supervised rule needs.
        device: The device of the weights.
        dtype: The dtype of the weights. Learning is computed in at least float32.

    Attributes:
        rate: The learning rate. You can change it at any time.
        learning: Whether the layer learns in training mode. `train()` and `eval()` do not change it.
        steps: The number of updates so far, as a tensor.

    Raises:
        HpcaError: If an argument is invalid, if the rule is `backprop`, or if a supervised rule gets no `classes`.

    Example:
        >>> from hpca_mode import HebbianConv2d
        >>> layer = HebbianConv2d(3, 16, 5, stride=2, padding=2, rule="hpca", rate=0.01)
        >>> network = nn.Sequential(nn.BatchNorm2d(3, affine=False), layer, nn.ReLU())
        >>> for images in torch.rand(10, 8, 3, 32, 32):
        ...     output = network(images)  # In training mode, each call takes one Hebbian step.
        >>> layer.learning = False  # The weights now stay fixed, even in training mode.
        >>> network(images).shape
        torch.Size([8, 16, 16, 16])
        >>> int(layer.steps)
        10
    """

    threshold: Tensor
    steps: Tensor
    _rule_runner: RuleRunner

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] | str = 0,
        dilation: int | tuple[int, int] = 1,
        *,
        padding_mode: str = "zeros",
        rule: Any = "hpca",
        rate: float = 0.01,
        step: str = "scaled",
        activity: str = "linear",
        ordered: bool = False,
        temperature: float = 1.0,
        sparsity: float = 0.02,
        classes: int = 0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _check_arguments(activity=activity, step=step, rate=rate, temperature=temperature, sparsity=sparsity)
        shared_options = {"activity": activity, "ordered": ordered, "temperature": temperature, "sparsity": sparsity}
        rule, rule_name = _build_rule(rule, shared_options)
        if rule.supervised and classes < 2:
            raise HpcaError(f"the rule {rule_name} is supervised, so pass the number of `classes` to HebbianConv2d")

        # `Conv2d.__init__` calls `reset_parameters`, which needs these attributes.
        self._rule_name = rule_name
        self._step_method = step
        self._classes = classes
        # Setting this through `vars` keeps the runner from becoming a submodule. The layer holds the state in buffers
        # of its own, which follow its dtype, and loads them into the runner for each call.
        vars(self)["_rule_runner"] = RuleRunner(rule, rule_name, layer="HebbianConv2d")
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            bias=False,
            padding_mode=padding_mode,  # type: ignore[arg-type]
            device=device,
            dtype=dtype,
        )
        self.weight.requires_grad_(False)
        self.rate = rate
        self.learning = True
        #: The weights and the rule's state from before the last update.
        self._before_update: tuple[Tensor, State] | None = None

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new initial weights from torch's global generator, and reset the rule's state and `steps`."""
        weight = self.weight
        distribution = "normal" if self._step_method == "adaptive" else "uniform"
        weight.copy_(draw_initial_weight(tuple(weight.shape), distribution, generator=None))

        shape = WeightShape(weight.flatten(1).shape, self._classes)
        self._rule_runner.init_state({None: shape}, make_generator(torch.initial_seed(), *weight.shape))
        # The `state_dict` always has a threshold, whether or not the rule uses one.
        state = {"threshold": torch.ones(len(weight))} | self._rule_runner.get_state()
        for name, value in state.items():
            dtype = weight.dtype if value.is_floating_point() else value.dtype
            self.register_buffer(_buffer_name(name), value.to(weight.device, dtype))
        self.register_buffer("steps", torch.zeros((), dtype=torch.long, device=weight.device))

    def forward(self, input: Tensor, labels: Tensor | None = None, second: Tensor | None = None) -> Tensor:
        """Compute the response, and in training mode take one learning step.

        Args:
            input: A batch of images, B×C×H×W, or a single image, C×H×W.
            labels: The class of each image. In training mode, a supervised rule needs them.
            second: A second view of the same images. In training mode, a rule that compares two views needs it.

        Returns:
            The response to `input`, with the weights from before the update.

        Raises:
            HpcaError: If the rule needs `labels` or `second` and does not get it, or if the update would make a weight
                infinite or NaN. The weights then stay as they were.
        """
        state = {name: self.get_buffer(_buffer_name(name)) for name in self._rule_runner.state_names}
        learns = self.training and self.learning and self._rule_name != "none" and self.rate > 0
        if not (learns and input.numel()):
            return self._respond(input, self.weight, state)
        if _get_module_tracker().is_bw and self._before_update:
            # `torch.utils.checkpoint` is repeating the last forward pass during the backward pass.
            return self._respond(input, *self._before_update)

        # The response uses copies, so that the update does not change tensors that the backward pass will read.
        self._before_update = (self.weight.clone(), {name: value.clone() for name, value in state.items()})
        views = self._select_views(input, labels, second)
        responses = [self._respond(images, *self._before_update) for images in views]
        with torch.no_grad(), torch.autocast(input.device.type, enabled=False):
            self._learn(views, responses, state, labels)
        return responses[0]

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rule={self._rule_name}, rate={self.rate:g}"

    @property
    def _learning_dtype(self) -> torch.dtype:
        return torch.promote_types(self.weight.dtype, torch.float32)

    def _select_views(self, first: Tensor, labels: Tensor | None, second: Tensor | None) -> list[Tensor]:
        """Return the views that the rule takes. Raise HpcaError if the call lacks an argument that the rule needs."""
        rule = self._rule_runner.rule
        if rule.views > 2:
            raise HpcaError(f"the rule {self._rule_name} compares {rule.views} views, and this layer takes at most two")
        if rule.supervised and labels is None:
            raise HpcaError(f"in training mode, the rule {self._rule_name} needs the argument `labels` in each call")
        if rule.views == 1:
            return [first]
        if second is None:
            raise HpcaError(f"in training mode, the rule {self._rule_name} needs the argument `second` in each call")
        return [first, second]

    def _load_runner_state(self, state: State) -> None:
        dtype = self._learning_dtype
        cast_state = {name: value.to(dtype) if value.is_floating_point() else value for name, value in state.items()}
        self._rule_runner.set_state(cast_state)

    def _extract_patches(self, images: Tensor) -> tuple[PatchMatrix, list[int]]:
        """Return the patches (N×D), and the height and width of the output."""
        images = images.reshape(-1, *images.shape[-3:]).to(self._learning_dtype)
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        images = F.pad(images, self._reversed_padding_repeated_twice, mode)
        geometry = zip(images.shape[2:], self.kernel_size, self.dilation, self.stride, strict=True)
        output_size = [(side - dilation * (size - 1) - 1) // stride + 1 for side, size, dilation, stride in geometry]
        columns = F.unfold(images, self.kernel_size, dilation=self.dilation, stride=self.stride)
        return PatchMatrix(columns.mT.flatten(0, 1)), output_size

    def _respond(self, images: Tensor, weight: Tensor, state: State) -> Tensor:
        runner = self._rule_runner
        if runner.is_linear and not runner.has_own_kernels:
            return self._conv_forward(images, weight, None)

        self._load_runner_state(state)
        weight_matrix = weight.flatten(1).to(self._learning_dtype)
        if runner.is_linear:
            kernels = runner.compute_kernels(weight_matrix).to(weight.dtype).reshape(weight.shape)
            return self._conv_forward(images, kernels, None)
        patches, output_size = self._extract_patches(images)
        response = runner.respond(patches, weight_matrix)
        return response.reshape(*images.shape[:-3], *output_size, len(weight)).movedim(-1, -3).to(images.dtype)

    def _make_view(self, images: Tensor, response: Tensor, step: StepInfo) -> View:
        """Build the rule's view of the images. This layer has no activation, so the output is the response."""
        rows = response.detach().movedim(-3, -1).flatten(0, -2).to(self._learning_dtype)
        patches, _ = self._extract_patches(images)
        view = self._rule_runner.make_view(
            patches,
            response=rows.clone,
            output=rows.clone,
            equations=self._rule_runner.make_equations(patches, activate=lambda values: values),
            step=step,
            rate=self.rate,
            images=len(images) if images.ndim == 4 else 1,
            device=rows.device,
        )
        view.height, view.width = response.shape[-2:]
        return view

    def _learn(self, views: list[Tensor], responses: list[Tensor], state: State, labels: Tensor | None) -> None:
        """Take one step on a copy of the weights. Store it, with the rule's new state, only if it is finite."""
        self._load_runner_state(state)
        step = StepInfo(number=int(self.steps), labels=labels)
        weight = self.weight.flatten(1).to(self._learning_dtype, copy=True)
        rule_views = []
        for images, response in zip(views, responses, strict=True):
            rule_views.append(self._make_view(images, response, step))
        take_step(self._step_method, self.rate, self._rule_runner.compute_update(rule_views, weight), weight)
        if not weight.to(self.weight.dtype).isfinite().all():
            raise DivergenceError(
                f"the weights of {self} would not be finite after step {step.number + 1}; lower the learning rate"
            )
        self.weight.copy_(weight.view(self.weight.shape))
        for name, value in self._rule_runner.get_state().items():
            state[name].copy_(value)
        self.steps += 1


@cache
def _get_module_tracker() -> ModuleTracker:
    """Return the object whose `is_bw` says whether a backward pass is running."""
    return ModuleTracker()


def _buffer_name(state_name: str) -> str:
    return state_name if state_name == "threshold" else f"state_{state_name}"


def _check_arguments(activity: str, step: str, rate: float, temperature: float, sparsity: float) -> None:
    if activity not in _ACTIVITIES:
        raise HpcaError(describe_unknown_name("activity", activity, _ACTIVITIES))
    if step not in _STEP_METHODS:
        raise HpcaError(describe_unknown_name("step", step, _STEP_METHODS))
    if not 0 <= rate < math.inf:
        raise HpcaError(f"rate must be finite and at least 0, not {rate}")
    if not 0 < temperature < math.inf:
        raise HpcaError(f"temperature must be finite and greater than 0, not {temperature}")
    if not 0 < sparsity <= 1:
        raise HpcaError(f"sparsity must be greater than 0 and at most 1, not {sparsity}")


def _build_rule(rule: Any, shared_options: dict[str, Any]) -> tuple[Rule, str]:
    """Return the `Rule` that the layer's argument `rule` stands for, and the name to show for it.

    The rule takes those of the layer's keywords that its `shared_options` list, unless it has its own values for them.
    """
    registry = Registry()
    entry = registry.register(rule)
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = str(options.pop("name", None))
    if name == builtin_names.UPPER_BOUND:
        raise HpcaError(f"{name} is not a local rule; use torch.nn.Conv2d")
    accepted = registry.rule_class(name).shared_options
    defaults = {key: value for key, value in shared_options.items() if key in accepted}
    return registry.make_rule(name, defaults | options), name.removeprefix("python:")
