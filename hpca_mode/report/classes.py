"""Ridge's predictions class by class: each class's recall, and what its images are taken for."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hpca_mode.report.analysis import Result, Section


class Confusion(NamedTuple):
    names: list[str]
    #: True class × predicted class: the number of images, as a mean over the seeds.
    counts: sparse.csr_array

    @property
    def images(self) -> np.ndarray:
        return np.rint(self.counts.sum(1)).astype(int)

    @property
    def recalls(self) -> dict[int, float]:
        """In percent, of each class that has scored images."""
        hits, images = self.counts.diagonal(), self.images
        return {int(label): float(100 * hits[label] / images[label]) for label in np.flatnonzero(images)}


def confusion(section: Section, result: Result | None) -> Confusion | None:
    """None for records that kept no predictions."""
    ridges = list(result.ridges.values()) if result else []
    if not ridges:
        return None
    scored = section.scored[ridges[0].scored]
    predictions = np.array([ridge.predictions for ridge in ridges if ridge.scored == ridges[0].scored])
    places, size = (np.tile(scored.labels, len(predictions)), predictions.ravel()), len(scored.classes)
    counts = sparse.csr_array((np.ones(predictions.size), places), (size, size))
    return Confusion(scored.classes, counts / len(predictions))


def recall_numbers(section: Section) -> list[dict[str, Any]]:
    rows = []
    for result in section.results.values():
        if found := confusion(section, result):
            images = found.images.tolist()
            for label, recall in found.recalls.items():
                rows.append(
                    {"condition": result.name, "class": found.names[label], "images": images[label], "recall": recall}
                )
    return rows


def recall_text(section: Section) -> list[dict[str, str]]:
    """Each rule beside its control."""
    rows = []
    for result in section.rules:
        if found := confusion(section, result):
            control, images = confusion(section, section.control(result)), found.images
            others = control.recalls if control else {}
            for label, recall in found.recalls.items():
                row = {"Condition": result.name, "Class": found.names[label], "Images": str(images[label])}
                theirs = f"{others[label]:.1f}" if label in others else ""
                rows.append(row | {"Recall (%)": f"{recall:.1f}", "Its control's (%)": theirs})
    return rows


def confusion_numbers(section: Section) -> list[dict[str, Any]]:
    """A row for each pair of classes that occurs."""
    rows = []
    for result in section.results.values():
        if found := confusion(section, result):
            cells = found.counts.tocoo()
            for label, predicted, images in zip(cells.row, cells.col, cells.data, strict=True):
                row = {"condition": result.name, "class": found.names[label], "predicted": found.names[predicted]}
                rows.append(row | {"images": float(images)})
    return rows
