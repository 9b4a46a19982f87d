"""A convolution that learns by a Hebbian rule, for use in your own PyTorch networks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.layers.interface import to_channels_last
from hpca_mode.layers.patches import ImagePatches, PatchMatrix
from hpca_mode.nn.arguments import build_rule
from hpca_mode.nn.base import HebbianLayer
from hpca_mode.rules.function import FunctionRule
from hpca_mode.rules.online import OnlineHpca


class HebbianConv2d(HebbianLayer, nn.Conv2d):
    """A `torch.nn.Conv2d` whose weights learn from its inputs by a local rule, and never from gradients.

    Like the running statistics of a batch normalization, the weights change at each forward pass in training mode. They
    stay fixed in `eval()` mode, and while the attribute `learning` is False. The output is the response from before the
    update. Gradients pass through the layer to its input, but its weights never get one.

    Once `torch.distributed` is initialized, as under `DistributedDataParallel`, the layer's copies in all processes
    start from the first one's weights, and take the step that one process would take on all their batches. As with
    `SyncBatchNorm`, every process must then make every call in training mode.

    Under `torch.utils.checkpoint` it takes one step per batch, provided that each forward pass gets its backward pass
    before the next forward pass.

    The `state_dict` holds the rule's state. Each entry is a buffer called `state_NAME`, except that an entry called
    `threshold` keeps that name.

    Args:
        in_channels: The number of channels in the input.
        out_channels: The number of channels in the output, which is the number of units.
        kernel_size: The size of a kernel, as in `torch.nn.Conv2d`.
        stride: The stride, as in `torch.nn.Conv2d`.
        padding: The padding, as in `torch.nn.Conv2d`.
        dilation: The dilation, as in `torch.nn.Conv2d`.
        groups: The number of groups, as in `torch.nn.Conv2d`. Each learns as a separate layer would.
        bias: Whether each unit has a bias. It starts at 0, and learns as the weight of an input that is always 1.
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
        synchronized: Set it to False if each process should train a layer of its own.
        process_group: The processes that hold a copy of the layer. By default it is None, which means all of them.
        steps: The number of updates so far, as a tensor.

    Raises:
        HpcaError: If an argument is invalid, if the rule is not local, or if a supervised rule gets no `classes`.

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

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] | str = 0,
        dilation: int | tuple[int, int] = 1,
        groups: int = 1,
        bias: bool = False,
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
        rule, rule_name = build_rule(rule, activity, ordered, temperature, sparsity)
        self._set_rule(rule, rule_name, rate=rate, step=step, classes=classes, groups=groups)
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            padding_mode=padding_mode,  # type: ignore[arg-type]
            device=device,
            dtype=dtype,
        )

    def _apply_weights(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self._conv_forward(input, weight, bias)

    def _as_batch(self, input: Tensor) -> Tensor:
        return input.unsqueeze(0) if input.ndim == 3 else input

    @property
    def _has_channels_last(self) -> bool:
        """Whether the rule gets each patch by row, column and then channel, which is what the fast paths need.

        A user's rule is promised the order of the weights, and the state of `hpca-online` is stored in that order.
        """
        runner = self._rule_runner
        ignores_order = runner.is_builtin and not isinstance(runner.rule, FunctionRule | OnlineHpca)
        return ignores_order and self._group_count == 1 and self.dilation == (1, 1) and len(set(self.stride)) == 1

    def _order_inputs(self, weight: Tensor) -> Tensor:
        return to_channels_last(weight) if self._has_channels_last else weight

    def _extract_patches(self, batch: Tensor) -> tuple[PatchMatrix, tuple[int, int]]:
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        images = F.pad(batch, self._reversed_padding_repeated_twice, mode)
        if self._has_channels_last:
            kernel_height, kernel_width = self.kernel_size
            patches = ImagePatches(to_channels_last(images).contiguous(), (kernel_height, kernel_width), self.stride[0])
            return patches, (patches.windows.shape[1], patches.windows.shape[2])

        windows = images  # These become B×C×rows×columns×k×k.
        for dim, size, dilation, stride in zip((2, 3), self.kernel_size, self.dilation, self.stride, strict=True):
            windows = windows.unfold(dim, dilation * (size - 1) + 1, stride)[..., ::dilation]
        windows_by_position = windows.movedim(1, 3).clone(memory_format=torch.contiguous_format)
        matrix = windows_by_position.flatten(3).flatten(0, 2)
        return PatchMatrix(matrix), (windows.shape[2], windows.shape[3])

    def _output_to_rows(self, output: Tensor) -> Tensor:
        return output.movedim(-3, -1).flatten(0, -2)

    def _rows_to_output(self, rows: Tensor, input: Tensor, map_size: tuple[int, int]) -> Tensor:
        maps = rows.reshape(*input.shape[:-3], *map_size, self.out_channels).movedim(-1, -3)
        # As in torch's layer, the output has its channels last in memory only if the input or the weights do.
        if _is_channels_last_only(input) or _is_channels_last_only(self.weight):
            return maps
        return maps.contiguous()


def _is_channels_last_only(tensor: Tensor) -> bool:
    return tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous()
