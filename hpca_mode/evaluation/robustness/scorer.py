"""Scores a fitted classifier on corrupted or attacked test images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.errors import UserCodeError
from hpca_mode.evaluation.accuracy import percent_correct
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.robustness.attack import pgd_attack
from hpca_mode.evaluation.robustness.corruptions import CORRUPTIONS
from hpca_mode.evaluation.robustness.gradients import UnusableGradient, check_gradient
from hpca_mode.evaluation.scored_images import ScoredImages
from hpca_mode.learners.summary import PooledLayer
from hpca_mode.support.seeding import make_generator
from hpca_mode.training.encoder import Encoder

#: An attack gives no accuracy if the gradient is zero for more than this share of the images that it attacks.
_MAX_SHARE_WITHOUT_GRADIENT = 0.01
#: The number of images on which the gradient is checked against the change in the scores.
_NUM_CHECKED_IMAGES = 32


@dataclass
class RobustnessScorer:
    """An encoder, a classifier that reads its features at `pooled_layer`, and the images to corrupt or attack.

    The random draws depend only on the seed, so a condition and its controls get the same noise and the same starts.
    """

    encoder: Encoder
    pooled_layer: PooledLayer | None
    classifier: Classifier
    images: ScoredImages
    seed: int

    def measure(self, spec: EvalSpec, correct_when_clean: Tensor) -> dict[str, Any]:
        """Apply the corruption or the attack of `spec`, and return the result as a field of a `Measurement`.

        The field is `accuracy`, in percent. If the model cannot be attacked it is `refused`, which gives the reason.

        Args:
            spec: A measurement that has a strength.
            correct_when_clean: Whether each image is classified correctly as it is.
        """
        assert spec.strength is not None
        if spec.corruption:
            return {"accuracy": percent_correct(self._correct_when_corrupted(spec.corruption, spec.strength))}
        try:
            return {"accuracy": percent_correct(self._correct_when_attacked(spec.strength, correct_when_clean))}
        except UnusableGradient as error:
            return {"refused": str(error)}

    @torch.no_grad()
    def _correct_when_corrupted(self, name: str, strength: float) -> Tensor:
        corrupt = CORRUPTIONS[name]
        extract = self.encoder.make_extractor(self.pooled_layer)
        generator = make_generator(self.seed, "corruption", name)
        predictions = torch.empty_like(self.images.labels)
        for positions, pixels in self.images.batches():
            features = extract(self.encoder.preprocess(corrupt(pixels, strength, generator)))
            predictions[positions] = self.classifier.scores(features).argmax(1).cpu()
        return predictions == self.images.labels

    def _correct_when_attacked(self, radius: float, correct_when_clean: Tensor) -> Tensor:
        """Return whether each image withstands the attack.

        An image counts as wrong if it was misclassified already, or if its gradient was always zero.

        Raises:
            UnusableGradient: If the model has no gradient, or a wrong one.
        """
        extract = self.encoder.make_differentiable_extractor(self.pooled_layer)

        def model(pixels: Tensor) -> Tensor:
            # The classifier may overwrite its input, which the backward pass still needs.
            return self.classifier.scores(extract(pixels).clone())

        try:
            is_correct = self._attack(model, radius, correct_when_clean)
            self._check_gradient(model, radius)
        except (RuntimeError, UserCodeError) as error:
            # The model has already processed these images without a gradient, so the gradient is the cause.
            if "memory" in str(error).lower():
                raise
            raise UnusableGradient(f"its gradient cannot be taken ({str(error).splitlines()[0]})") from error
        return is_correct

    def _attack(self, model: Callable[[Tensor], Tensor], radius: float, correct_when_clean: Tensor) -> Tensor:
        device = self.encoder.device
        generator = make_generator(self.seed, "attack")
        is_correct = torch.zeros_like(correct_when_clean)
        num_without_gradient = 0
        for positions, pixels in self.images.batches():
            labels = self.images.labels[positions]
            # Every image gets a start, attacked or not, so that the draws do not depend on the model.
            starts = 2 * torch.rand(pixels.shape, generator=generator) - 1
            to_attack = correct_when_clean[positions].nonzero().squeeze(1)
            for part in to_attack.split(self.encoder.chunk_size):
                withstood, had_gradient = pgd_attack(
                    model, pixels[part].to(device), labels[part].to(device), radius, starts[part].to(device)
                )
                is_correct[positions[part]] = (withstood & had_gradient).cpu()
                num_without_gradient += int((withstood & ~had_gradient).sum())
        num_attacked = int(correct_when_clean.sum())
        if num_without_gradient > _MAX_SHARE_WITHOUT_GRADIENT * num_attacked:
            raise UnusableGradient(
                f"its gradient is 0 for {num_without_gradient} of the {num_attacked} images to attack"
            )
        return is_correct

    def _check_gradient(self, model: Callable[[Tensor], Tensor], radius: float) -> None:
        """Run `check_gradient` on a random sample of the images."""
        generator = make_generator(self.seed, "gradient check")
        is_sampled = torch.zeros_like(self.images.labels, dtype=torch.bool)
        is_sampled[torch.randperm(len(is_sampled), generator=generator)[:_NUM_CHECKED_IMAGES]] = True
        images = torch.cat([pixels[is_sampled[positions]] for positions, pixels in self.images.batches()])
        signs = 2.0 * torch.randint(2, images.shape, generator=generator) - 1
        device = self.encoder.device
        check_gradient(model, images.to(device), signs.to(device), radius, batch_size=self.encoder.chunk_size)
