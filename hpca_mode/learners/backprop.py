"""`rule: backprop`: the same layers, trained end to end by AdamW under a linear classifier that is then dropped."""

from collections.abc import Sequence
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hpca_mode.config import layers as config
from hpca_mode.config.settings import Settings
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import Reported, Step
from hpca_mode.layers.population import Population
from hpca_mode.learners.base import Setup
from hpca_mode.learners.layer_list import one_after_another
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.support.seeding import stream
from hpca_mode.support.tensors import moments_of, restore_moments


class Backprop(Layerwise):
    @classmethod
    def unused_fields_of(cls, layer: config.BlockSettings | config.PopulationSettings) -> set[str]:
        return super().unused_fields_of(layer) | {"step"}

    @classmethod
    def fault_in(cls, settings: Settings) -> str | None:
        for number, layer in enumerate(settings.layers, 1):
            if layer.learns and layer.rule.name != "backprop":
                return f"layer {number}: {layer.rule.name} cannot share a network with backprop"
            if layer.rule.name == "backprop" and layer.kind != "population" and (layer.coupling or layer.keep < 1):
                return f"layer {number}: backprop takes neither coupling nor keep"
        if settings.hebbian.schedule != "together":
            return "backprop is a rule for the whole condition, and needs hebbian.schedule=together"
        return super().fault_in(settings)

    @classmethod
    def effort_of(cls, setup: Setup, outline: ModelSummary, images: int) -> CostEstimate:
        """The backward pass needs every layer's values."""
        return super().effort_of(setup, outline, images)._replace(values=sum(cls.values_by_layer(setup, images)))

    @cached_property
    def _outline(self) -> ModelSummary:
        return self.outline_of(self.setup)

    @cached_property
    def _head(self) -> Tensor:
        """Its last column is the bias."""
        return torch.zeros(self.setup.classes, self._outline.width() + 1, device=self.setup.device)

    @property
    def _trained(self) -> list[Block | Population]:
        return [part for part in self.parts if part.settings.learns]

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """A group for each layer that learns, and one for the head, which takes the last layer's settings."""
        layers = [part.settings for part in self._trained]
        weights = [*(part.learned_tensors() for part in self._trained), [self._head]]
        return torch.optim.AdamW(
            {"params": tensors, "weight_decay": layer.rule.options["weight_decay"], "rate_at": layer.rate_at}
            for tensors, layer in zip(weights, [*layers, layers[-1]], strict=True)
        )

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        if not step.plastic:
            return super().take_batch(views, step)
        assert step.labels is not None
        groups, dropout = self._optimizer.param_groups, self._trained[-1].settings.rule.options["dropout"]
        weights = [weight.requires_grad_() for group in groups for weight in group["params"]]
        with torch.enable_grad():
            outputs = one_after_another([partial(part, training=True) for part in self.parts], views[0])
            (features,) = self._outline.read(outputs, [None])
            generator = stream(step.seed, "end to end", step.number, device=features.device)
            kept = torch.rand(features.shape, generator=generator, device=features.device).ge_(dropout)
            features = features * kept / (1 - dropout)
            loss = cross_entropy(features @ self._head[:, :-1].T + self._head[:, -1], step.labels)
            gradients = torch.autograd.grad(loss, weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(False).grad = gradient
        for group in groups:
            group["lr"] = group["rate_at"](step.share)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {"loss": loss.detach()}

    def training_state(self) -> dict[str, Tensor]:
        return super().training_state() | {"head": self._head} | moments_of(self._optimizer)

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        super().load_training_state(state)
        self._head.copy_(state["head"])
        restore_moments(self._optimizer, state)
