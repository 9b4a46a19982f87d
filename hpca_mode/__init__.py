"""Hebbian PCA and other local learning rules, for convolutional and locally connected networks.

The names in `__all__` are the public API (docs/api.md). They load on first use, so that the
command line starts without importing torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpca_mode.api import rerun, run
    from hpca_mode.checks import check_rule
    from hpca_mode.errors import HpcaError
    from hpca_mode.learners.learner import Learner
    from hpca_mode.model import load_model
    from hpca_mode.nn.conv2d import HebbianConv2d
    from hpca_mode.nn.linear import HebbianLinear
    from hpca_mode.rules.base import Rule
    from hpca_mode.rules.hpca import hpca_update
    from hpca_mode.transformer import HebbianFeatures

__all__ = [
    "HebbianConv2d",
    "HebbianFeatures",
    "HebbianLinear",
    "HpcaError",
    "Learner",
    "Rule",
    "check_rule",
    "hpca_update",
    "load_model",
    "rerun",
    "run",
]

#: The module that defines each public name.
_MODULES = {
    "HebbianConv2d": "nn.conv2d",
    "HebbianFeatures": "transformer",
    "HebbianLinear": "nn.linear",
    "HpcaError": "errors",
    "Learner": "learners.learner",
    "Rule": "rules.base",
    "check_rule": "checks",
    "hpca_update": "rules.hpca",
    "load_model": "model",
    "rerun": "api",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
