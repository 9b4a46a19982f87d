"""The `perturbation` readout: a linear classifier that learns by weight perturbation, without a gradient."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.support.seeding import make_generator

#: The number of random directions that are tried on each batch.
_NUM_DIRECTIONS = 32


def fit(evaluator: Evaluator, spec: EvalSpec, settings: ReadoutSettings) -> Classifier:
    """Fit the readout for one measurement, with the epochs and the batch size of the condition's own readout."""
    return fit_by_perturbation(evaluator.probe_data(spec), settings.epochs, settings.batch_size)


def fit_by_perturbation(data: ProbeData, num_epochs: int, batch_size: int) -> Classifier:
    """Fit a linear map from the features to the one-hot labels, by trying random changes ±ξ of its weights.

    Each class's unit compares its own squared errors E₊ and E₋ under the two changes, and moves by
    −η (E₊ − E₋) ξ / 2, averaged over the directions. The learning rate η falls linearly from 1 over the epochs.
    """
    device = data.labels.device
    one_hot_labels = one_hot(data.labels, data.num_classes).float()
    bias = one_hot_labels.mean(0)
    targets = one_hot_labels - bias
    feature_scale = data.num_features**-0.5  # Rows of about unit length make η = 1 stable.
    weight = torch.zeros(data.num_features, data.num_classes, device=device)
    generator = make_generator(data.seed, "probes", device=device)
    for epoch in range(num_epochs):
        learning_rate = 1 - epoch / num_epochs
        order = torch.randperm(len(data.labels), generator=make_generator(data.seed, "order", "probes", epoch))
        for items in order.to(device).split(batch_size):
            features = data.train_features(items).mul_(feature_scale)
            directions = torch.randn(data.num_features, _NUM_DIRECTIONS, generator=generator, device=device)
            residuals = (features @ weight - targets[items]).unsqueeze(1)  # N × 1 × classes
            output_changes = (features @ directions).unsqueeze(2)  # N × directions × 1
            error_plus = (residuals + output_changes).square().mean(0) / 2
            error_minus = (residuals - output_changes).square().mean(0) / 2
            weight.addmm_(directions, error_plus - error_minus, alpha=-learning_rate / (2 * _NUM_DIRECTIONS))

    def scores(features: Tensor) -> Tensor:
        return data.standardise_(features) @ (weight * feature_scale) + bias

    return Classifier(scores)
