"""`EndToEnd`, the base of the networks that train all their layers by the gradient of one loss."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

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
from hpca_mode.support.tensors import get_optimizer_state, load_optimizer_state


class EndToEnd(Layerwise):
    """Our own layers, trained by AdamW under a head that is then dropped. A subclass defines the head and the loss."""

    def make_head(self, num_features: int) -> dict[str, Tensor]:
        """Return the head's initial weights on the CPU, under the names that a checkpoint gives them."""
        raise NotImplementedError

    def compute_loss(self, views: Sequence[Tensor], step: StepInfo) -> Tensor:
        """Return the loss of one batch, from `compute_features` and `head`."""
        raise NotImplementedError

    @classmethod
    def unused_layer_fields(cls, layer: LayerSettings) -> set[str]:
        return super().unused_layer_fields(layer) | {"step"}

    @classmethod
    def validate(cls, settings: Settings) -> None:
        name = settings.learner_name
        for number, layer in enumerate(settings.layers, start=1):
            if layer.learns and layer.rule.name != name:
                raise HpcaError(f"layer {number}: {layer.rule.name} cannot share a network with {name}")
            if layer.rule.name == name and layer.kind != "population" and (layer.coupling or layer.keep < 1):
                raise HpcaError(f"layer {number}: {name} takes neither coupling nor keep")
        if settings.hebbian.schedule != "together":
            raise HpcaError(f"{name} is a rule for the whole condition, and needs hebbian.schedule=together")
        super().validate(settings)

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        # The backward pass needs the values of all layers at once.
        step_values = context.settings.views * sum(cls.estimate_step_values(context, images))
        return super().estimate_cost(context, summary, images)._replace(step_values=step_values)

    @cached_property
    def _summary(self) -> ModelSummary:
        return self.summarize(self.context)

    @cached_property
    def head(self) -> dict[str, Tensor]:
        """The result of `make_head`, on the network's device."""
        weights = self.make_head(self._summary.feature_count())
        return {name: weight.to(self.context.device) for name, weight in weights.items()}

    @property
    def options(self) -> dict[str, Any]:
        """The rule's options in the last layer that learns."""
        return self._trained_layers[-1].settings.rule.options

    @property
    def _trained_layers(self) -> list[Block | Population]:
        return [layer for layer in self.layers if layer.settings.learns]

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """AdamW, with a group for each layer that learns, and one for the head, with the last layer's settings."""
        groups = [_parameter_group(layer.learned_tensors(), layer.settings) for layer in self._trained_layers]
        groups.append(_parameter_group(list(self.head.values()), self._trained_layers[-1].settings))
        return torch.optim.AdamW(groups)

    def compute_features(self, images: Tensor) -> Tensor:
        """Return the default features, with BatchNorm in training mode."""
        outputs = iterate_outputs([partial(layer, training=True) for layer in self.layers], images)
        (features,) = self._summary.read_features(outputs, [None])
        return features

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        if not step.plastic:
            return super().train_step(views, step)
        groups = self._optimizer.param_groups
        # The layers keep their weights in buffers, which take gradients only for the length of this step.
        weights = [weight.requires_grad_() for group in groups for weight in group["params"]]
        with torch.enable_grad():
            loss = self.compute_loss(views, step)
            gradients = torch.autograd.grad(loss, weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(False)
            weight.grad = gradient
        for group in groups:
            group["lr"] = group["rate_at"](step.progress)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {"loss": loss.detach()}

    def training_state(self) -> dict[str, Tensor]:
        return super().training_state() | self.head | get_optimizer_state(self._optimizer)

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        super().load_training_state(state)
        for name, weight in self.head.items():
            weight.copy_(state[name])
        load_optimizer_state(self._optimizer, state)


def _parameter_group(tensors: list[Tensor], layer: LayerSettings) -> dict[str, Any]:
    """Return a group for the optimizer. Its extra entry `rate_at` is the layer's learning rate schedule."""
    return {"params": tensors, "weight_decay": layer.rule.options["weight_decay"], "rate_at": layer.rate_at}
