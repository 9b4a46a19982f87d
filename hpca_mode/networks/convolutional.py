"""The builtin convolutional network: a stack of blocks."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from hpca_mode.networks.block import Block
from hpca_mode.networks.geometry import Shape, layer_shapes
from hpca_mode.networks.interface import Forward, chain, feature_rows
from hpca_mode.networks.plasticity import Plasticity, Rule
from hpca_mode.settings import Settings, at_layer


class ConvolutionalNetwork(nn.Module):
    def __init__(
        self,
        settings: Settings,
        shape: Shape,
        seed: int,
        dtype: torch.dtype = torch.float32,
        own_rule: Rule | None = None,
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.taps, self.mirror = settings.network.taps, settings.network.mirror
        self.layers = nn.ModuleList(
            Block(settings.network, layer, inputs, Plasticity.of(settings, layer, own_rule), generator, dtype)
            for layer, inputs in enumerate(layer_shapes(settings, shape)[:-1])
        )
        self.eval()

    @property
    def blocks(self) -> list[Block]:
        return cast(list[Block], list(self.layers))

    def prefix(self, layers: int) -> Forward:
        return chain([block.frozen() for block in self.blocks[:layers]])

    def learn(self, inputs: Tensor, layers: range) -> None:
        for layer in layers:
            block = self.blocks[layer].train()
            inputs = cast(Tensor, block.learn(inputs, pass_on=layer != layers[-1]))
            block.eval()

    def extractor(self) -> Forward:
        features = self._one_view()
        return (lambda images: (features(images) + features(images.flip(3))).div_(2)) if self.mirror else features

    def _one_view(self) -> Forward:
        steps, taps = [block.frozen() for block in self.blocks], self.taps
        if taps is None:
            return chain([*steps, feature_rows])

        def forward(images: Tensor) -> Tensor:
            parts = []
            for layer, step in enumerate(steps):
                images = step(images)
                if side := at_layer(taps, layer):
                    parts.append(feature_rows(adaptive_avg_pool2d(images, side)))
            return torch.cat(parts, 1)

        return forward

    def weights(self) -> list[Tensor]:
        return [block.weight for block in self.blocks]

    def state(self) -> dict[str, Tensor]:
        return self.state_dict()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(state)
