"""A Hebbian convolution for the user's own networks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.errors import Diverged, HpcaError, unknown
from hpca_mode.networks.block import initial_weight
from hpca_mode.networks.patches import PatchRows
from hpca_mode.networks.plasticity import Plasticity, Rule

_CHOICES = {
    "rule": ("hpca", "softhebb", "bcm", "none"),
    "activity": ("linear", "competitive", "sparse"),
    "step": ("adaptive", "scaled", "plain"),
}


class HebbianConv2d(nn.Conv2d):
    """A `Conv2d` without bias whose weights learn from its inputs, and never from gradients.

    Like BatchNorm's statistics, the weights move at each forward pass in training mode, and stay in
    `eval()` mode or while `learning` is False. The output is the response from before the update.
    Gradients pass through to the input.

    Args:
        in_channels, out_channels, kernel_size, stride, padding, dilation, padding_mode, device, dtype:
            As in `torch.nn.Conv2d`.
        rule: `hpca`, `softhebb`, `bcm`, `none`, or a function like `hpca_update`.
        rate: η.
        step: `adaptive` is SoftHebb's start and norm-dependent rate; `scaled` is W += η G/max|G|;
            `plain` is W += η G. The last two start uniform in ±1/√D.
        activity: Z for `hpca` and functions: `linear`, `competitive` (the signed softmax) or `sparse`.
        ordered: Sanger's form of `hpca`.
        temperature: The inverse temperature of the softmax.
        sparsity: The share of responses that `sparse` keeps.
    """

    threshold: Tensor
    steps: Tensor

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
        rule: str | Rule = "hpca",
        rate: float = 0.01,
        step: str = "scaled",
        activity: str = "linear",
        ordered: bool = False,
        temperature: float = 1.0,
        sparsity: float = 0.02,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        for name, value in (("rule", rule), ("activity", activity), ("step", step)):
            if value not in _CHOICES[name] and not (name == "rule" and callable(value)):
                raise HpcaError(unknown(name, value, _CHOICES[name]))
        if not (0 <= rate < math.inf and 0 < temperature < math.inf and 0 < sparsity <= 1):
            raise HpcaError(
                f"need rate ≥ 0, temperature > 0 and 0 < sparsity ≤ 1, not {rate}, {temperature} and {sparsity}"
            )
        self._plasticity = Plasticity(
            rule, rate, step, activity, ordered=ordered, temperature=temperature, sparsity=sparsity
        )
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation,
            bias=False, padding_mode=padding_mode, device=device, dtype=dtype,  # type: ignore[arg-type]
        )  # fmt: skip
        self.weight.requires_grad_(False)
        self.register_buffer("threshold", torch.ones(out_channels, device=device, dtype=dtype))
        self.register_buffer("steps", torch.zeros((), dtype=torch.long, device=device))
        self.learning = True

    @torch.no_grad()
    def reset_parameters(self) -> None:
        start = "normal" if self._plasticity.step == "adaptive" else "uniform"
        self.weight.copy_(initial_weight(tuple(self.weight.shape), start, None))

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.learning and self._plasticity.learns and input.numel()):
            return super().forward(input)
        # A copy, so that the update does not change what a backward pass will read.
        output = self._conv_forward(input, self.weight.clone(), None)
        with torch.no_grad(), torch.autocast(input.device.type, enabled=False):
            self._learn(input.reshape(-1, *input.shape[-3:]), output.reshape(-1, *output.shape[-3:]))
        return output

    def _learn(self, images: Tensor, output: Tensor) -> None:
        dtype = torch.promote_types(self.weight.dtype, torch.float32)
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        padded = F.pad(images.to(dtype), self._reversed_padding_repeated_twice, mode)
        patches = F.unfold(padded, self.kernel_size, self.dilation, 0, self.stride).mT.flatten(0, 1)
        weight, threshold = self.weight.flatten(1).to(dtype, copy=True), self.threshold.to(dtype, copy=True)
        self._plasticity.apply(PatchRows(patches), output.flatten(2).mT.flatten(0, 1).to(dtype), weight, threshold)
        if not weight.to(self.weight.dtype).isfinite().all():
            raise Diverged(
                f"the weights of {self} would not be finite after step {int(self.steps) + 1}; lower the rate"
            )
        self.weight.copy_(weight.view(self.weight.shape))
        self.threshold.copy_(threshold)
        self.steps += 1

    def extra_repr(self) -> str:
        rule = self._plasticity.rule
        return f"{super().extra_repr()}, rule={getattr(rule, '__name__', rule)}, rate={self._plasticity.rate:g}"
