# SHIM
from hpca_mode.evaluation.metrics.arguments import MeasureArguments as MeasuredLayer  # noqa: F401
from hpca_mode.evaluation.metrics.layer_features import LayerFeatureCache as MeasuredLayers  # noqa: F401
from hpca_mode.evaluation.metrics.runner import run_measure as measure_layer  # noqa: F401
