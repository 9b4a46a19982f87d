"""The two uses of ridge regression in a trial: the `ridge` readout, and the readout that a verdict is based on.

The solver itself is in the package `ridge`.
"""

from typing import NamedTuple

from torch import Tensor

from hpca_mode.config.evaluations import DEFAULT_GRID, EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.readouts.ridge.fitting import fit_ridge
from hpca_mode.support import console
from hpca_mode.support.precision import use_precision


class VerdictPredictions(NamedTuple):
    """The predictions that a verdict compares between a condition and its controls, and how they were made."""

    #: The predicted class of each test image.
    predictions: Tensor
    penalty: float
    #: The layer that was read, counted from 1, or None for the default features.
    layer: int | None
    #: The number of classes that were left out of the fit because they have no test image.
    unscored_classes: int


def fit(evaluator: Evaluator, spec: EvalSpec, settings: ReadoutSettings) -> Classifier:
    """Fit the `ridge` readout for one measurement, with the same weight for every image."""
    penalty = _preselect_penalty(evaluator, spec, balanced=False, classes=None)
    return fit_ridge(evaluator.probe_data(spec), balanced=False, penalty=penalty)


def fit_verdict_readout(evaluator: Evaluator, labels_per_class: int | None) -> VerdictPredictions:
    """Fit ridge with the same weight for every class, and predict the test images.

    It reads the last layer that has more features than there are classes. A class without test images is left out:
    it would weigh as much as any other, and predicting it could only be a mistake.
    """
    layer = evaluator.encoder.summary.verdict_layer(evaluator.num_classes, DEFAULT_GRID)
    spec = EvalSpec(evaluation="verdict", layer=layer, labels_per_class=labels_per_class)
    train_classes = evaluator.train_loader.labels.unique()
    test_classes = evaluator.test_loader.labels.unique()
    classes = test_classes if 1 < len(test_classes) < len(train_classes) else None
    with use_precision("float32", evaluator.encoder.device), console.task("Ridge", None):
        penalty = _preselect_penalty(evaluator, spec, balanced=True, classes=classes)
        data = evaluator.probe_data(spec)
        classifier = fit_ridge(data, balanced=True, penalty=penalty, classes=classes)
        predictions = data.predict_test_images(classifier)
    assert classifier.penalty is not None
    num_left_out = 0 if classes is None else len(train_classes) - len(classes)
    return VerdictPredictions(predictions, classifier.penalty, layer, unscored_classes=num_left_out)


def _preselect_penalty(evaluator: Evaluator, spec: EvalSpec, balanced: bool, classes: Tensor | None) -> float | None:
    """Return the penalty that the evaluator's selector chooses, or None if ridge is to choose its own."""
    if evaluator.select_penalty is None:
        return None
    return evaluator.select_penalty(evaluator, spec, balanced, classes)
