"""A condition's own readout: a small neural classifier on frozen features. head_training.py trains it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.readouts.dropout import dropout, dropout_in_place, uses_bit_mask
from hpca_mode.fastpaths.products import DifferentiableMatmul, matmul
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.layers.population import CPU_CHUNK_SIZE
from hpca_mode.support.seeding import make_generator

#: The modular CNN draws its classifier's initial weights uniformly between 0 and this.
_MODULAR_MAX_WEIGHT = 0.110485
#: A batch with this many feature values is far larger than a processor's cache.
_MIN_MEMORY_BOUND_VALUES = 2**26


def is_memory_bound(settings: ReadoutSettings, num_features: int, device: torch.device) -> bool:
    """Return whether a training step's time would go to memory traffic and dropout, rather than to arithmetic.

    That is so for a linear readout with a very large batch, on a CPU. Such a batch is processed in parts that fit in
    the processor's cache, and its dropout is applied in place.
    """
    is_large = settings.batch_size > CPU_CHUNK_SIZE and settings.batch_size * num_features >= _MIN_MEMORY_BOUND_VALUES
    return is_large and not settings.hidden and device.type == "cpu"


def _make_linear(in_features: int, out_features: int, generator: torch.Generator) -> nn.Linear:
    """Return a layer with torch's default initialisation, drawn from the generator and not from the global one."""
    layer: nn.Linear = nn.utils.skip_init(nn.Linear, in_features, out_features)
    bound = in_features**-0.5
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -bound, bound, generator)
    return layer


def _apply_linear(layer: nn.Linear, rows: LazyRows, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return `layer(rows)` from a product in `dtype`. In float32, a fast path may read the rows in place."""
    inputs = rows.prepare_for_matmul(layer.out_features) if dtype == torch.float32 else rows.materialize(dtype)
    multiply = DifferentiableMatmul.apply if torch.is_grad_enabled() else matmul
    return multiply(inputs, layer.weight.to(dtype).T) + layer.bias


class ReadoutHead(nn.Module):
    """Dropout and a linear layer, after a hidden layer of GELU units if `settings.hidden` is not 0.

    `forward` never applies dropout, whether or not the module is in training mode. Training calls
    `output_layer_input` with a generator instead. The hidden layer's two products then round their operands to
    `training_dtype`. The weights, the sums and the scoring stay in float32.
    """

    def __init__(
        self,
        settings: ReadoutSettings,
        num_features: int,
        num_classes: int,
        seed: int,
        training_dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.training_dtype = training_dtype
        generator = make_generator(seed, "readout")
        self.hidden = _make_linear(num_features, settings.hidden, generator) if settings.hidden else None
        self.output = _make_linear(settings.hidden or num_features, num_classes, generator)
        if settings.start == "modular":
            nn.init.uniform_(self.output.weight, 0, _MODULAR_MAX_WEIGHT, generator)
        elif settings.start == "glorot":
            for layer in (self.hidden, self.output):
                if layer is not None:
                    nn.init.xavier_uniform_(layer.weight, generator=generator)
                    nn.init.zeros_(layer.bias)
        elif settings.start == "zero":
            # With more features than images, training never corrects most of a random start, which stays as noise.
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

    def output_layer_input(self, features: LazyRows, generator: torch.Generator | None = None) -> LazyRows:
        """Apply the hidden layer, if there is one, and then dropout, if a generator is given.

        Dropout may overwrite the features.
        """
        rows = features
        if self.hidden is not None:
            dtype = torch.float32 if generator is None else self.training_dtype
            rows = LazyRows(gelu(_apply_linear(self.hidden, features, dtype)))
        probability = self.settings.dropout
        if generator is None or not probability:
            return rows
        if is_memory_bound(self.settings, rows.shape[1], rows.table.device):
            return LazyRows(dropout_in_place(rows.materialize(), probability, generator))
        if uses_bit_mask(probability, rows.table):
            return rows.with_half_dropout(generator)
        return LazyRows(dropout(rows.materialize(), probability, generator))

    def apply_output_layer(self, rows: LazyRows) -> Tensor:
        """Return the N×classes logits for the result of `output_layer_input`."""
        return _apply_linear(self.output, rows)

    def forward(self, features: Tensor | LazyRows) -> Tensor:
        """Return the N×classes logits for N×D features."""
        rows = features if isinstance(features, LazyRows) else LazyRows(features)
        return self.apply_output_layer(self.output_layer_input(rows))
