"""A fully connected layer that learns by a Hebbian rule, for use in your own PyTorch networks."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.nn.arguments import build_rule
from hpca_mode.nn.base import HebbianLayer


class HebbianLinear(HebbianLayer, nn.Linear):  # type: ignore[misc]
    """A `torch.nn.Linear` whose weights learn from its inputs by a local rule, and never from gradients.

    It learns as :class:`HebbianConv2d` does, and has the same keywords and attributes. The input's last dimension holds
    the features, and its first holds the samples. The rule treats any dimensions between them, such as the tokens of a
    sequence, as it treats the positions in an image.

    Args:
        in_features: The number of inputs.
        out_features: The number of units.
        bias: Whether each unit has a bias. It starts at 0, and learns as the weight of an input that is always 1.
        rule: The learning rule, as a name, a mapping with a `name` and options, a `Rule`, or a function.
        rate: The learning rate η.
        step: How the rule's update changes the weights: `scaled`, `plain`, `unit` or `adaptive`.
        activity: The form of the activity for `hpca` and for functions: `linear`, `competitive` or `sparse`.
        ordered: Whether `hpca` uses Sanger's form, which orders the units.
        temperature: The inverse temperature of the softmax.
        sparsity: The fraction of the responses that a `sparse` activity keeps.
        classes: The number of classes, which a supervised rule needs.
        device: The device of the weights.
        dtype: The dtype of the weights. Learning is computed in at least float32.

    Raises:
        HpcaError: If an argument is invalid, if the rule is not local, or if a supervised rule gets no `classes`.

    Example:
        Learn the first two principal axes of data whose variance falls from each coordinate to the next.

        >>> from hpca_mode import HebbianLinear
        >>> _ = torch.manual_seed(0)
        >>> samples = torch.randn(1000, 3) * torch.tensor([2, 1, 0.1])
        >>> layer = HebbianLinear(3, 2, rule="hpca", ordered=True, rate=0.05, step="plain")
        >>> for _ in range(300):
        ...     output = layer(samples)  # In training mode, each call takes one Hebbian step.
        >>> layer.weight.abs().round().tolist()
        [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = False,
        *,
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
        self._set_rule(rule, rule_name, rate=rate, step=step, classes=classes, groups=1)
        super().__init__(in_features, out_features, bias, device=device, dtype=dtype)

    def _apply_weights(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return F.linear(input, weight, bias)

    def _as_batch(self, input: Tensor) -> Tensor:
        return input.unsqueeze(0) if input.ndim == 1 else input

    def _extract_patches(self, batch: Tensor) -> tuple[PatchMatrix, tuple[int, int]]:
        rows = batch.flatten(0, -2)
        if not self._rule_runner.is_builtin:  # A user's rule may change its patches in place.
            rows = rows.clone()
        return PatchMatrix(rows), (1, prod(batch.shape[1:-1]))

    def _output_to_rows(self, output: Tensor) -> Tensor:
        return output.reshape(-1, self.out_features)

    def _rows_to_output(self, rows: Tensor, input: Tensor, map_size: tuple[int, int]) -> Tensor:
        return rows.reshape(*input.shape[:-1], self.out_features)
