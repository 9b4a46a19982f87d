"""Ridge regression on a trial's features: the evaluation `readout: ridge`, and the readout that a verdict rests on."""

from typing import NamedTuple

from torch import Tensor

from hpca_mode.config.evaluations import GRID, EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts import ridge
from hpca_mode.evaluation.readouts.probe_data import Classifier
from hpca_mode.support import console
from hpca_mode.support.precision import arithmetic


class VerdictFit(NamedTuple):
    predictions: Tensor
    penalty: float
    #: The layer that was read, counted from 1, or None for the usual features.
    layer: int | None
    unscored_classes: int


def fit(features: Readouts, point: EvalSpec, readout: ReadoutSettings) -> Classifier:
    penalty = features.fair_penalty(features, point, False, None)
    return ridge.classifier(features.problem(point), balanced=False, penalty=penalty)


def for_verdict(features: Readouts, labels_per_class: int | None) -> VerdictFit:
    """Fit the last layer that is wider than the classes, with every class weighing the same.

    A class without scored images is left out. It would weigh as much as any other, and could only ever be a mistake.
    """
    layer = features.encoder.outline.verdict_layer(features.classes, GRID)
    point = EvalSpec(evaluation="verdict", layer=layer, labels_per_class=labels_per_class)
    labelled = features.train.labels.unique()
    scored = features.held_out.labels.unique()
    classes = scored if 1 < len(scored) < len(labelled) else None
    with arithmetic("float32", features.encoder.device), console.task("Ridge", None):
        penalty = features.fair_penalty(features, point, True, classes)
        problem = features.problem(point)
        classifier = ridge.classifier(problem, balanced=True, penalty=penalty, classes=classes)
        predictions = problem.predict(classifier)
    assert classifier.penalty is not None
    return VerdictFit(predictions, classifier.penalty, layer, 0 if classes is None else len(labelled) - len(classes))
