"""A Hebbian convolution for the user's own networks."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.module_tracker import ModuleTracker

from hpca_mode import learners
from hpca_mode.errors import Diverged, HpcaError, unknown
from hpca_mode.layers.block import initial_weight
from hpca_mode.layers.interface import Step
from hpca_mode.layers.patches import PatchRows
from hpca_mode.layers.plasticity import Plasticity
from hpca_mode.plugins.registry import Registry
from hpca_mode.rules.base import Shape, State
from hpca_mode.rules.step import take_step
from hpca_mode.support.seeding import stream

_CHOICES = {"activity": ("linear", "competitive", "sparse"), "step": ("adaptive", "scaled", "plain", "unit")}
_tracker = cache(ModuleTracker)


def _plasticity(rule: Any, keywords: dict[str, Any]) -> tuple[Plasticity, str]:
    """With the rule's name. The layer's keywords serve the rules that share those options."""
    rules = Registry()
    written = rules.enter(rule)
    options = dict(written) if isinstance(written, Mapping) else {"name": written}
    name = str(options.pop("name", None))
    if name == learners.BOUND:
        raise HpcaError(f"{name} is not a local rule; use torch.nn.Conv2d")
    read = {key: value for key, value in keywords.items() if key in rules.rule_class(name).shared_options}
    name_shown = name.removeprefix("python:")
    return Plasticity(rules.make_rule(name, read | options), name_shown, "HebbianConv2d"), name_shown


def _buffer(name: str) -> str:
    return name if name == "threshold" else f"state_{name}"


class HebbianConv2d(nn.Conv2d):
    """A `Conv2d` without bias whose weights learn from its inputs, and never from gradients.

    Like BatchNorm's statistics, the weights move at each forward pass in training mode, and stay in
    `eval()` mode or while `learning` is False. The output is the response from before the update.
    Gradients pass through to the input.

    Args:
        in_channels, out_channels, kernel_size, stride, padding, dilation, padding_mode, device, dtype:
            As in `torch.nn.Conv2d`.
        rule: A name from `hpca rules`, `{"name": …}` with options, a `Rule`, or a function like `hpca_update`.
            Each entry of its state is a buffer, `state_NAME`; one called `threshold` keeps that name.
        rate: η. The attribute `rate` can be changed at any time.
        step: `adaptive` is SoftHebb's start and norm-dependent rate; `scaled` is W += η G/max|G|;
            `plain` is W += η G; `unit` keeps each kernel at unit length. The last three start uniform in ±1/√D.
        activity: Z for `hpca` and functions: `linear`, `competitive` (the signed softmax) or `sparse`.
        ordered: Sanger's form of `hpca`.
        temperature: The inverse temperature of the softmax.
        sparsity: The share of responses that `sparse` keeps.
        classes: The number of classes, for a supervised rule.
    """

    threshold: Tensor
    steps: Tensor
    _plasticity: Plasticity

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
        for name, value in (("activity", activity), ("step", step)):
            if value not in _CHOICES[name]:
                raise HpcaError(unknown(name, value, _CHOICES[name]))
        if not (0 <= rate < math.inf and 0 < temperature < math.inf and 0 < sparsity <= 1):
            raise HpcaError(
                f"need rate ≥ 0, temperature > 0 and 0 < sparsity ≤ 1, not {rate}, {temperature} and {sparsity}"
            )
        keywords = {"activity": activity, "ordered": ordered, "temperature": temperature, "sparsity": sparsity}
        plasticity, self._name = _plasticity(rule, keywords)
        if plasticity.rule.supervised and classes < 2:
            raise HpcaError(f"the rule {self._name} is supervised, so give HebbianConv2d its number of `classes`")
        # Not a child module: the layer keeps the state itself, in its own dtype.
        vars(self)["_plasticity"], self._step, self._classes = plasticity, step, classes
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation,
            bias=False, padding_mode=padding_mode, device=device, dtype=dtype,  # type: ignore[arg-type]
        )  # fmt: skip
        self.weight.requires_grad_(False)
        self.rate, self.learning = rate, True
        self._last: tuple[Tensor, State] | None = None

    @torch.no_grad()
    def reset_parameters(self) -> None:
        weight, plasticity = self.weight, self._plasticity
        weight.copy_(initial_weight(tuple(weight.shape), "normal" if self._step == "adaptive" else "uniform", None))
        plasticity.start(
            {None: Shape.of(weight.flatten(1).shape, self._classes)}, stream(torch.initial_seed(), *weight.shape)
        )
        for name, value in ({"threshold": torch.ones(len(weight))} | plasticity.of()).items():
            self.register_buffer(
                _buffer(name), value.to(weight.device, weight.dtype if value.is_floating_point() else None)
            )
        self.register_buffer("steps", torch.zeros((), dtype=torch.long, device=weight.device))

    @property
    def _exact(self) -> torch.dtype:
        return torch.promote_types(self.weight.dtype, torch.float32)

    def _lend(self, state: State) -> Plasticity:
        self._plasticity.replace({k: v.to(self._exact) if v.is_floating_point() else v for k, v in state.items()})
        return self._plasticity

    def _patches(self, images: Tensor) -> tuple[PatchRows, list[int]]:
        """With the rows and columns of the output."""
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        padded = F.pad(
            images.reshape(-1, *images.shape[-3:]).to(self._exact), self._reversed_padding_repeated_twice, mode
        )
        geometry = zip(padded.shape[2:], self.kernel_size, self.dilation, self.stride, strict=True)
        sides = [(side - dilation * (kernel - 1) - 1) // stride + 1 for side, kernel, dilation, stride in geometry]
        return PatchRows(F.unfold(padded, self.kernel_size, self.dilation, 0, self.stride).mT.flatten(0, 1)), sides

    def _respond(self, images: Tensor, weight: Tensor, state: State) -> Tensor:
        if self._plasticity.linear:
            if self._plasticity.own_kernels:
                weight = (
                    self._lend(state).kernels(weight.flatten(1).to(self._exact)).to(weight.dtype).reshape(weight.shape)
                )
            return self._conv_forward(images, weight, None)
        patches, sides = self._patches(images)
        rows = self._lend(state).respond(patches, weight.flatten(1).to(self._exact))
        return rows.reshape(*images.shape[:-3], *sides, len(weight)).movedim(-1, -3).to(images.dtype)

    def forward(self, input: Tensor, labels: Tensor | None = None, second: Tensor | None = None) -> Tensor:
        """In training, a supervised rule needs the images' `labels`, and a rule of two views the `second` one."""
        state = {name: self.get_buffer(_buffer(name)) for name in self._plasticity.names}
        if not (self.training and self.learning and self._name != "none" and self.rate > 0 and input.numel()):
            return self._respond(input, self.weight, state)
        if _tracker().is_bw and self._last:  # `torch.utils.checkpoint` is repeating the last pass.
            return self._respond(input, *self._last)
        # Copies, so that the update does not change what a backward pass will read.
        self._last = self.weight.clone(), {name: value.clone() for name, value in state.items()}
        rule, views = self._plasticity.rule, [input] if second is None else [input, second]
        if rule.views > 2:
            raise HpcaError(f"the rule {self._name} compares {rule.views} views, and this layer takes at most two")
        if len(views) < rule.views or (rule.supervised and labels is None):
            needed = "labels" if rule.supervised and labels is None else "second"
            raise HpcaError(f"in training, the rule {self._name} needs the argument `{needed}` of each call")
        outputs = [self._respond(view, *self._last) for view in views[: rule.views]]
        with torch.no_grad(), torch.autocast(input.device.type, enabled=False):
            self._learn(views, outputs, state, labels)
        return outputs[0]

    def _learn(self, views: list[Tensor], outputs: list[Tensor], state: State, labels: Tensor | None) -> None:
        plasticity, step, seen = self._lend(state), Step(int(self.steps), labels=labels), []
        weight = self.weight.flatten(1).to(self._exact, copy=True)
        for images, output in zip(views, outputs, strict=False):
            rows = output.detach().movedim(-3, -1).flatten(0, -2).to(self._exact)
            count = len(images) if images.ndim == 4 else 1
            patches = self._patches(images)[0]
            equations = plasticity.equations(patches, activate=lambda response: response)
            view = plasticity.view(patches, rows.clone, rows.clone, equations, step, self.rate, count, rows.device)
            view.height, view.width = output.shape[-2:]
            seen.append(view)
        take_step(self._step, self.rate, plasticity.direction(seen, weight), weight)
        if not weight.to(self.weight.dtype).isfinite().all():
            raise Diverged(f"the weights of {self} would not be finite after step {step.number + 1}; lower the rate")
        self.weight.copy_(weight.view(self.weight.shape))
        for name, value in plasticity.of().items():
            state[name].copy_(value)
        self.steps += 1

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rule={self._name}, rate={self.rate:g}"
