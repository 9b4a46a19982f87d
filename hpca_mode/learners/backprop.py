"""`Backprop`, the network of `rule: backprop`, which the report takes as the upper bound for local rules."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hpca_mode.config.layers import LayerSettings
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import StepInfo, StepMetrics
from hpca_mode.layers.population import Population
from hpca_mode.learners.base import BuildContext
from hpca_mode.learners.layer_list import iterate_outputs
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.support.seeding import make_generator
from hpca_mode.support.tensors import get_optimizer_state, load_optimizer_state


class Backprop(Layerwise):
    """Our own layers, trained end to end by AdamW under a linear classifier. The classifier is then dropped."""

    @classmethod
    def unused_layer_fields(cls, layer: LayerSettings) -> set[str]:
        return super().unused_layer_fields(layer) | {"step"}

    @classmethod
    def validate(cls, settings: Settings) -> None:
        for number, layer in enumerate(settings.layers, start=1):
            if layer.learns and layer.rule.name != "backprop":
                raise HpcaError(f"layer {number}: {layer.rule.name} cannot share a network with backprop")
            if layer.rule.name == "backprop" and layer.kind != "population" and (layer.coupling or layer.keep < 1):
                raise HpcaError(f"layer {number}: backprop takes neither coupling nor keep")
        if settings.hebbian.schedule != "together":
            raise HpcaError("backprop is a rule for the whole condition, and needs hebbian.schedule=together")
        super().validate(settings)

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        # The backward pass needs the values of all layers at once.
        step_values = sum(cls.estimate_step_values(context, images))
        return super().estimate_cost(context, summary, images)._replace(step_values=step_values)

    @cached_property
    def _summary(self) -> ModelSummary:
        return self.summarize(self.context)

    @cached_property
    def _head(self) -> Tensor:
        """The classifier's weights, classes×(features + 1). The last column is the bias."""
        return torch.zeros(self.context.classes, self._summary.feature_count() + 1, device=self.context.device)

    @property
    def _trained_layers(self) -> list[Block | Population]:
        return [layer for layer in self.layers if layer.settings.learns]

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """AdamW, with a group for each layer that learns, and one for the head, with the last layer's settings."""
        groups = [_parameter_group(layer.learned_tensors(), layer.settings) for layer in self._trained_layers]
        groups.append(_parameter_group([self._head], self._trained_layers[-1].settings))
        return torch.optim.AdamW(groups)

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        if not step.plastic:
            return super().train_step(views, step)
        groups = self._optimizer.param_groups
        # The layers keep their weights in buffers, which take gradients only for the length of this step.
        weights = [weight.requires_grad_() for group in groups for weight in group["params"]]
        with torch.enable_grad():
            loss = self._loss(views[0], step)
            gradients = torch.autograd.grad(loss, weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(False)
            weight.grad = gradient
        for group in groups:
            group["lr"] = group["rate_at"](step.progress)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {"loss": loss.detach()}

    def _loss(self, images: Tensor, step: StepInfo) -> Tensor:
        """Return the cross-entropy of the head on the default features, after dropout."""
        assert step.labels is not None
        outputs = iterate_outputs([partial(layer, training=True) for layer in self.layers], images)
        (features,) = self._summary.read_features(outputs, [None])
        dropout = self._trained_layers[-1].settings.rule.options["dropout"]
        generator = make_generator(step.seed, "end to end", step.number, device=features.device)
        mask = torch.rand(features.shape, generator=generator, device=features.device).ge_(dropout)
        features = features * mask / (1 - dropout)
        scores = features @ self._head[:, :-1].T + self._head[:, -1]
        return cross_entropy(scores, step.labels)

    def training_state(self) -> dict[str, Tensor]:
        return super().training_state() | {"head": self._head} | get_optimizer_state(self._optimizer)

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        super().load_training_state(state)
        self._head.copy_(state["head"])
        load_optimizer_state(self._optimizer, state)


def _parameter_group(tensors: list[Tensor], layer: LayerSettings) -> dict[str, Any]:
    """Return a group for the optimizer. Its extra entry `rate_at` is the layer's learning rate schedule."""
    return {"params": tensors, "weight_decay": layer.rule.options["weight_decay"], "rate_at": layer.rate_at}
