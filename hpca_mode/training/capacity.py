# SHIM
from hpca_mode.training import resources

estimate = resources.estimate_resources
ridge_bytes = resources.estimate_ridge_bytes
