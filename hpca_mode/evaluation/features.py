# SHIM
from hpca_mode.evaluation.feature_stores import DiskStore as OnDisk  # noqa: F401
from hpca_mode.evaluation.feature_stores import MemoryStore as InMemory  # noqa: F401
