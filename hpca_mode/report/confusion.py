"""The confusion matrix of a condition's ridge readout, and the recall of each class."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.section import ReportSection


class ConfusionMatrix(NamedTuple):
    """How the images of each class were classified, averaged over the seeds."""

    class_names: list[str]
    #: The number of images, with shape (true classes, predicted classes).
    counts: sparse.csr_array

    @property
    def images_per_class(self) -> list[int]:
        return np.rint(self.counts.sum(1)).astype(int).tolist()

    @property
    def recalls(self) -> dict[int, float]:
        """The recall in percent, by label, of each class that has scored images."""
        correct = self.counts.diagonal()
        sizes = self.images_per_class
        return {label: float(100 * correct[label] / size) for label, size in enumerate(sizes) if size}


def compute_confusion_matrix(section: ReportSection, result: ConditionResult) -> ConfusionMatrix | None:
    """Return the confusion matrix, or None if the condition's trials stored no predictions."""
    ridges = list(result.ridges.values())
    if not ridges:
        return None
    digest = ridges[0].scored
    scored = section.scored_images[digest]
    predictions = np.array([ridge.predictions for ridge in ridges if ridge.scored == digest])  # (seeds, images)
    n_seeds = len(predictions)
    n_classes = len(scored.classes)
    coordinates = np.tile(scored.labels, n_seeds), predictions.ravel()
    counts = sparse.csr_array((np.ones(predictions.size), coordinates), shape=(n_classes, n_classes))
    return ConfusionMatrix(scored.classes, counts / n_seeds)


def compute_control_recalls(section: ReportSection, result: ConditionResult) -> dict[int, float]:
    """Return the recalls of a rule's control, by label. The result is empty if the control has no predictions."""
    control = section.find_control(result)
    matrix = compute_confusion_matrix(section, control) if control else None
    return matrix.recalls if matrix else {}
