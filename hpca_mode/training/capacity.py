# SHIM
import shutil  # noqa: F401

from hpca_mode.support.memory import GIB  # noqa: F401
from hpca_mode.training import resources

Needs = resources.ResourceEstimate
estimate = resources.estimate_resources
ridge_bytes = resources.estimate_ridge_bytes
free_on = resources.measure_free_memory
room_in = resources.choose_memory_budget
feature_budget = resources.choose_feature_budget
check_memory = resources.check_memory
check_capacity = resources.check_resources
