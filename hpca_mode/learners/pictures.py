# SHIM
import sys

from hpca_mode.learners import visualization

sys.modules[__name__] = visualization
