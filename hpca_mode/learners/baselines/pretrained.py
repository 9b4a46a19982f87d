"""The baseline `pretrained`: any model of the library timm, with its own preprocessing."""

import hashlib
from collections.abc import Callable
from math import prod
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from hpca_mode.config.base import SettingsModel, setting
from hpca_mode.config.settings import Settings
from hpca_mode.data.augmentation import COPIES_PER_EPOCH
from hpca_mode.errors import HpcaError, import_extra
from hpca_mode.layers.interface import chain
from hpca_mode.learners.base import CPU, BuildContext
from hpca_mode.learners.baselines.base import Baseline
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.support.seeding import seed_global_generators


class PretrainedOptions(SettingsModel):
    """The options of the baseline `pretrained`."""

    model: str = setting("resnet18.a1_in1k", "The model's name, as `timm.create_model` takes it.")
    weights: bool = setting(True, "Whether it has its published weights, or random ones.")


class Pretrained(Baseline):
    """A timm model in eval mode. Its layers are the stages that timm names, and then the input of its classifier.

    Args:
        context: The settings, whose learner has the `PretrainedOptions`.
        load_weights: Whether to fetch the published weights, if the options ask for them.
    """

    options_class = PretrainedOptions
    reference = "Wightman (2019), PyTorch Image Models, doi 10.5281/zenodo.4414861"

    mean: Tensor
    std: Tensor

    def __init__(self, context: BuildContext, load_weights: bool) -> None:
        super().__init__(context)
        assert context.settings.learner is not None
        options = PretrainedOptions(**context.settings.learner.options)
        timm = import_extra("timm", extra="timm", purpose="the learner pretrained")
        with seed_global_generators(context.seed, "start", device=CPU):
            self.model = _create_model(timm, options.model, pretrained=load_weights and options.weights).eval()

        config = timm.data.resolve_model_data_config(self.model)
        # The last step is torchvision's `Normalize`, which cannot be exported. It is written out below.
        *self._resize_and_crop, normalize = timm.data.create_transform(**config, is_training=False).transforms
        self.register_buffer("mean", normalize.mean.view(-1, 1, 1), persistent=False)
        self.register_buffer("std", normalize.std.view(-1, 1, 1), persistent=False)
        self._channels = config["input_size"][0]
        if context.shape[0] not in (1, self._channels):
            raise HpcaError(f"{options.model} takes {self._channels} channels, but the images have {context.shape[0]}")

    @classmethod
    def validate(cls, settings: Settings) -> None:
        if settings.preprocessing != "none" or settings.augmentation in COPIES_PER_EPOCH:
            raise HpcaError(
                "a pretrained model has its own preprocessing; set preprocessing=none, "
                "and an augmentation other than threefold and fourfold"
            )

    @classmethod
    def from_context(cls, context: BuildContext) -> Self:
        # The `none` control has random weights. So has a saved model at first, which thus opens without a download.
        return cls(context, load_weights=context.settings.has_rule).to(context.device)

    @classmethod
    def fingerprint_given_weights(cls, context: BuildContext) -> str:
        assert context.settings.learner is not None
        if not (context.settings.has_rule and context.settings.learner.options["weights"]):
            return ""
        digest = hashlib.sha256()
        for tensor in cls(context, load_weights=True).model_state().values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()[:16]

    @classmethod
    def summarize(cls, context: BuildContext) -> ModelSummary:
        key = (context.settings.without_learning().learner, context.shape)
        cache = context.registry.inspections
        if key not in cache:
            cache[key] = cls(context, load_weights=False)._measure_sizes()
        return cache[key]

    @torch.no_grad()
    def _measure_sizes(self) -> ModelSummary:
        with FlopCounterMode(display=False) as counter:
            outputs = self._compute_outputs(torch.zeros(1, *self.context.shape))
        shapes = [(output.shape[1], output.shape[2], output.shape[3]) for output in outputs]
        sizes = [prod(shape) for shape in shapes]
        return ModelSummary(
            output_shapes=shapes,
            readout_grids=[0] * len(shapes),
            multiplications=[counter.get_total_flops() // (2 * len(shapes))] * len(shapes),
            response_counts=sizes,
            matrix_sizes=[parameter.numel() for parameter in self.parameters()],
            values_per_image=8 * sum(sizes),  # A stage is often several times as wide inside as at its end.
            weight_copies=2,
            size_setting="the size of the pretrained model",
        )

    def frozen_features(self) -> Callable[[Tensor], list[Tensor]]:
        return self._compute_outputs

    def _compute_outputs(self, images: Tensor) -> list[Tensor]:
        resized = chain(self._resize_and_crop)(images.expand(-1, self._channels, -1, -1))
        inputs = (resized - self.mean) / self.std
        if hasattr(self.model, "forward_intermediates"):
            final, stages = self.model.forward_intermediates(inputs)
        else:
            final, stages = self.model.forward_features(inputs), []
        pooled = self.model.forward_head(final, pre_logits=True)
        return [*stages, pooled.flatten(1)[:, :, None, None]]


def _create_model(timm: Any, name: str, pretrained: bool) -> Any:
    try:
        model: nn.Module = timm.create_model(name, pretrained=pretrained)
    except Exception as error:  # timm and the hub's client raise errors of many types.
        reason = str(error).strip().partition("\n")[0]
        raise HpcaError(f"timm cannot load the model {name}: {reason}") from error
    return model
