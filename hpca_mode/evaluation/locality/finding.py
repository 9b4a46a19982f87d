# SHIM
from hpca_mode.evaluation.locality.analysis import Locality  # noqa: F401
from hpca_mode.evaluation.locality.analysis import analyze_locality as locality  # noqa: F401
