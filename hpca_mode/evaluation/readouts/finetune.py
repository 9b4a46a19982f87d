"""The `finetune` readout: a copy of the network and a linear head, trained by backpropagation on the given labels.

Every network gets the same budget: one training run for each of `RATES` on four fifths of the labelled images, and a
last one on all of them, at the rate that did best on the other fifth.
"""

import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, one_hot

from hpca_mode.config.evaluations import FINETUNE_BATCH_SIZE, EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.split import Split
from hpca_mode.errors import DivergenceError, HpcaError
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.robustness.gradients import UnusableGradient, pixel_gradient
from hpca_mode.learners.summary import PooledLayer
from hpca_mode.support import console
from hpca_mode.support.seeding import make_generator
from hpca_mode.support.tensors import (
    add_prefix,
    compute_checksum,
    get_optimizer_state,
    load_optimizer_state,
    select_by_prefix,
)
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder, compute_feature_scaling

#: The learning rates to choose from. Each is relative to the root mean square of a tensor of weights, because rules
#: leave their weights on scales that differ a thousandfold.
RATES = (0.003, 0.01, 0.03, 0.1)
#: The rate that is used if no class has an image to hold out.
_DEFAULT_RATE = 0.01
#: A tensor with a smaller root mean square, such as a bias that starts at 0, is taken to have this one.
_MIN_WEIGHT_SCALE = 1e-3
#: The head's learning rate is this, divided by the square root of the number of features.
_HEAD_RATE = 0.1
_HELD_OUT_SHARE = 0.2


def fit(evaluator: Evaluator, spec: EvalSpec, settings: ReadoutSettings) -> Classifier:
    """Fine-tune a copy of the evaluator's network for one measurement.

    Raises:
        UnusableGradient: If backpropagation cannot reach all of the network's layers.
        DivergenceError: If the weights stop being finite at the chosen rate.
    """
    assert spec.epochs is not None
    folder = evaluator.scratch / "finetune" if evaluator.scratch else None
    tuner = FineTuner(
        evaluator.encoder, evaluator.pooled_layer(spec), evaluator.num_classes, spec.epochs, evaluator.seed, folder
    )
    loader = evaluator.train_loader.limit_per_class(spec.labels_per_class)
    labelled = loader.split[loader.rows.cpu().numpy()]
    if not evaluator.encoder.learner.parameter_count():
        classifier = tuner.train(labelled, rate=0.0)._replace(rate=None)
    else:
        tuner.check_gradient(loader)
        classifier = tuner.train(labelled, tuner.choose_rate(labelled))
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    return classifier


@dataclass(frozen=True)
class FineTuner:
    """Trains copies of one encoder, up to the layer that the head reads. The encoder itself is never changed."""

    encoder: Encoder
    pooled_layer: PooledLayer | None
    num_classes: int
    epochs: int
    seed: int
    #: The folder that gets a checkpoint for each training, or None for no checkpoints.
    folder: Path | None = None

    @torch.enable_grad()
    def check_gradient(self, loader: ImageLoader) -> None:
        """Raise UnusableGradient if training would silently leave out the lower layers, or all of them."""
        encoder = self.encoder.trainable_copy()
        extract = encoder.make_trainable_extractor(self.pooled_layer)
        images = loader.unaugmented().load(loader.sample_for_statistics()[:2]).requires_grad_()
        try:
            pixel_gradient(extract(images), images)
        except UnusableGradient as error:
            raise UnusableGradient("no gradient passes from its features down to its input") from error
        extract(images).sum().backward()
        if all(parameter.grad is None for parameter in encoder.learner.parameters()):
            raise UnusableGradient("none of its weights is a parameter or a buffer that gets a gradient")

    def choose_rate(self, labelled: Split) -> float:
        """Return the rate with the least Brier score on a held-out part of the labelled images.

        That score is the squared error of the class probabilities. On a few images it is less noisy than the accuracy.
        """
        try:
            train, held_out = labelled.hold_out(_HELD_OUT_SHARE)
        except HpcaError:
            return _DEFAULT_RATE
        loader = self.encoder.make_loader(held_out, "labelled", self.seed, augment=False)
        targets = one_hot(loader.labels, self.num_classes)

        def score(rate: float) -> float:
            try:
                classifier = self.train(train, rate)
            except DivergenceError:
                return math.inf
            probabilities = classifier.score_images(loader, self.pooled_layer).softmax(1).cpu()
            return float((probabilities - targets).square().sum(1).mean().nan_to_num(math.inf))

        return min(RATES, key=score)

    def train(self, labelled: Split, rate: float) -> Classifier:
        """Train a new copy and a head with Adam, whose learning rates fall linearly to 0."""
        encoder = replace(self.encoder.trainable_copy(), scaling={})
        loader = encoder.make_loader(labelled, "labelled", self.seed, augment=True)
        scaling = self._fit_scaling(encoder, loader)
        num_features = len(scaling["mean"])
        weight = torch.zeros(self.num_classes, num_features, device=encoder.device, requires_grad=True)
        bias = torch.zeros(self.num_classes, device=encoder.device, requires_grad=True)

        def scores(features: Tensor) -> Tensor:
            return linear((features - scaling["mean"]) / scaling["scale"], weight, bias)

        parameters = [parameter for parameter in encoder.learner.parameters() if parameter.requires_grad]
        groups = [{"params": [weight, bias], "lr": _HEAD_RATE / math.sqrt(num_features)}]
        groups += [{"params": [parameter], "lr": rate * _weight_scale(parameter)} for parameter in parameters]
        optimizer = torch.optim.Adam(groups)
        # Batches of nearly equal sizes, since a last one of a few images would spoil BatchNorm's statistics.
        batches_per_epoch = math.ceil(loader.epoch_size / FINETUNE_BATCH_SIZE)
        total_steps = self.epochs * batches_per_epoch
        initial_rates = [group["lr"] for group in optimizer.param_groups]
        generator = make_generator(self.seed, "finetune", device=encoder.device)

        trained = add_prefix("network.", encoder.learner.model_state()) | {"weight": weight, "bias": bias}
        checkpoint = self._find_checkpoint(trained, labelled, rate)
        steps_done = _resume(checkpoint, trained, optimizer, generator)

        def get_state() -> dict[str, Tensor]:
            optimizer_state = add_prefix("optimizer.", get_optimizer_state(optimizer))
            return trained | optimizer_state | {"generator": generator.get_state()}

        extract = encoder.make_trainable_extractor(self.pooled_layer)
        encoder.learner.uses_batch_statistics = True
        with console.task("Fine-tuning", total_steps - steps_done) as advance, torch.enable_grad():
            for epoch in range(steps_done // batches_per_epoch, self.epochs):
                batches = loader.epoch_order("finetune", epoch).tensor_split(batches_per_epoch)
                for items in batches[steps_done % batches_per_epoch :]:
                    for group, initial_rate in zip(optimizer.param_groups, initial_rates, strict=True):
                        group["lr"] = initial_rate * (1 - steps_done / total_steps)
                    loss = cross_entropy(scores(extract(loader.load(items, generator))), loader.get_labels(items))
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    steps_done += 1
                    advance(1)
                    if steps_done < total_steps:  # The last step is followed by the check below.
                        checkpoint.save_if_due(get_state, {"steps": steps_done})
                if not all(tensor.isfinite().all() for tensor in (weight, *parameters)):
                    raise DivergenceError(f"fine-tuning is not finite after epoch {epoch + 1} at the rate {rate:g}")
        encoder.learner.uses_batch_statistics = False
        optimizer.zero_grad()
        return Classifier(scores, encoder=encoder, rate=rate)

    def _find_checkpoint(self, initial_state: dict[str, Tensor], labelled: Split, rate: float) -> Checkpoint:
        """Return the checkpoint of one training. Its name is a hash of all that the training depends on."""
        if self.folder is None:
            return Checkpoint()
        inputs = {
            "images": labelled.digest,
            "settings": self.encoder.settings.model_dump(mode="json"),
            "run": repr((self.pooled_layer, self.num_classes, self.epochs, self.seed, rate, self.encoder.device.type)),
        }
        return Checkpoint(self.folder / f"{compute_checksum(initial_state, inputs)[:16]}.safetensors")

    def _fit_scaling(self, encoder: Encoder, loader: ImageLoader) -> dict[str, Tensor]:
        """Return the mean and the scale that standardise the features at the start. They then stay fixed."""
        extract = encoder.make_extractor(self.pooled_layer)
        unaugmented = loader.unaugmented()
        batches = loader.sample_for_statistics().split(encoder.chunk_size)
        return compute_feature_scaling((extract(unaugmented.load(items)) for items in batches), encoder.device)


def _resume(
    checkpoint: Checkpoint, trained: dict[str, Tensor], optimizer: torch.optim.Optimizer, generator: torch.Generator
) -> int:
    """Load the checkpoint, if there is one, into the other arguments, and return the number of steps that are done."""
    saved = checkpoint.load()
    if saved is None:
        return 0
    tensors, metadata = saved
    for name, tensor in trained.items():
        tensor.detach().copy_(tensors[name])
    load_optimizer_state(optimizer, select_by_prefix("optimizer.", tensors))
    generator.set_state(tensors["generator"])
    return int(metadata["steps"])


def _weight_scale(parameter: Tensor) -> float:
    return max(_MIN_WEIGHT_SCALE, float(parameter.detach().square().mean().sqrt()))
