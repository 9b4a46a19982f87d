"""A fitted classifier's accuracy on the scored images: as they are, corrupted, or under attack."""

from typing import Any

import torch
from torch import Tensor

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.errors import OwnCodeFault
from hpca_mode.evaluation.attack import NoGradient, check_gradient, pgd
from hpca_mode.evaluation.corruption import CORRUPTIONS
from hpca_mode.evaluation.readouts.probe_data import Classifier
from hpca_mode.evaluation.scored import ScoredImages
from hpca_mode.layers.interface import Forward
from hpca_mode.learners.summary import Tap
from hpca_mode.support.seeding import stream
from hpca_mode.training.encoder import Encoder

#: An attack is refused if it has no gradient for more than this share of the images that it is to attack.
_MOST_UNREACHED = 0.01
#: The images on which the gradient is checked against the change in the scores.
_CHECKED_IMAGES = 32


def _percent(hits: Tensor) -> float:
    return 100 * int(hits.sum()) / len(hits)


def recalls(hits: Tensor, labels: Tensor, classes: int) -> list[float | None]:
    """In percent; None for a class without images."""
    pairs = zip(
        labels[hits].bincount(minlength=classes).tolist(), labels.bincount(minlength=classes).tolist(), strict=True
    )
    return [round(100 * right / count, 2) if count else None for right, count in pairs]


class Scoring:
    """Random draws follow from the seed alone, so a condition and its controls meet the very same images."""

    def __init__(
        self, encoder: Encoder, tap: Tap | None, classifier: Classifier, images: ScoredImages, seed: int
    ) -> None:
        self.encoder, self.tap, self.classifier, self.images, self.seed = encoder, tap, classifier, images, seed

    @torch.no_grad()
    def corrupted(self, name: str, strength: float) -> Tensor:
        extract, generator = self.encoder.extractor(self.tap), stream(self.seed, "corruption", name)
        predicted = torch.empty_like(self.images.labels)
        for places, pixels in self.images.blocks():
            features = extract(self.encoder.prepare(CORRUPTIONS[name](pixels, strength, generator)))
            predicted[places] = self.classifier.scores(features).argmax(1).cpu()
        return predicted == self.images.labels

    def _check_gradient(self, scores: Forward, radius: float) -> None:
        """Raise NoGradient if the gradient disagrees with how the scores change, on a sample of the images."""
        generator = stream(self.seed, "gradient check")
        chosen = torch.zeros_like(self.images.labels, dtype=torch.bool)
        chosen[torch.randperm(len(chosen), generator=generator)[:_CHECKED_IMAGES]] = True
        images = torch.cat([pixels[chosen[places]] for places, pixels in self.images.blocks()])
        signs = 2.0 * torch.randint(2, images.shape, generator=generator) - 1
        device = self.encoder.device
        check_gradient(scores, images.to(device), signs.to(device), radius, self.encoder.chunk)

    def attacked(self, radius: float, clean_hits: Tensor) -> Tensor:
        """Return which images withstand the attack. One that is wrong already, or that no gradient reached, does not.

        Raises:
            NoGradient: If the model has no gradient, or a wrong one, so that the attack would overstate its robustness.
        """
        features = self.encoder.differentiable(self.tap)

        def scores(pixels: Tensor) -> Tensor:
            return self.classifier.scores(features(pixels).clone())

        try:
            hits = self._withstood(scores, radius, clean_hits)
            self._check_gradient(scores, radius)
        except (RuntimeError, OwnCodeFault) as error:  # It has taken these images before, without a gradient.
            if "memory" in str(error).lower():
                raise
            raise NoGradient(f"its gradient cannot be taken ({str(error).splitlines()[0]})") from error
        return hits

    def _withstood(self, scores: Forward, radius: float, clean_hits: Tensor) -> Tensor:
        device = self.encoder.device
        generator = stream(self.seed, "attack")
        hits = torch.zeros_like(clean_hits)
        unreached = 0
        for places, pixels in self.images.blocks():
            starts = 2 * torch.rand(pixels.shape, generator=generator) - 1
            for part in clean_hits[places].nonzero().squeeze(1).split(self.encoder.chunk):
                images, labels, start = (one[part].to(device) for one in (pixels, self.images.labels[places], starts))
                withstood, reached = pgd(scores, images, labels, radius, start)
                hits[places[part]] = (withstood & reached).cpu()
                unreached += int((withstood & ~reached).sum())
        if unreached > _MOST_UNREACHED * int(clean_hits.sum()):
            raise NoGradient(f"its gradient is 0 for {unreached} of the {int(clean_hits.sum())} images to attack")
        return hits

    def measure(self, point: EvalSpec, clean_hits: Tensor) -> dict[str, Any]:
        """As the fields of a measurement."""
        found: dict[str, Any] = {"penalty": self.classifier.penalty}
        if point.strength is None:
            return found | {"accuracy": _percent(clean_hits)}
        found["clean"] = _percent(clean_hits)
        if point.corruption:
            return found | {"accuracy": _percent(self.corrupted(point.corruption, point.strength))}
        try:
            return found | {"accuracy": _percent(self.attacked(point.strength, clean_hits))}
        except NoGradient as error:
            return found | {"refused": str(error)}
