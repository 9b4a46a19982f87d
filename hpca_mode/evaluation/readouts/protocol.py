"""The `protocol` readout: the condition's own `ReadoutHead`, trained anew on another layer or with fewer labels."""

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.training.checkpoint import Checkpoint


def fit(evaluator: Evaluator, spec: EvalSpec, settings: ReadoutSettings) -> Classifier:
    """Fit the readout for one measurement."""
    pooled_layer = evaluator.pooled_layer(spec)
    settings = settings.model_copy(update={"labels_per_class": spec.labels_per_class})
    head, _ = evaluator.fit_head(settings, Checkpoint(), pooled_layer)
    scale = evaluator.make_feature_scaler(pooled_layer, spec.labels_per_class)
    return Classifier(lambda features: head(scale(LazyRows(features))))
