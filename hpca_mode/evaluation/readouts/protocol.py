"""The condition's own readout, on other features or with fewer labels."""

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts.probe_data import Classifier
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.training.checkpoint import Checkpoint


def fit(features: Readouts, point: EvalSpec, readout: ReadoutSettings) -> Classifier:
    settings = readout.model_copy(update={"labels_per_class": point.labels_per_class})
    head, _ = features.fit(settings, Checkpoint(), features.tap(point))
    scaled = features.scaled(features.tap(point), point.labels_per_class)
    return Classifier(lambda rows: head(scaled(Rows(rows))))
