"""Hebbian PCA for convolutional and locally connected networks.

The names in `__all__` are the public API (docs/api.md). They load on first use, so that the
command line starts without importing torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpca_mode.errors import HpcaError
    from hpca_mode.networks.layer import HebbianConv2d
    from hpca_mode.rules.hpca import hpca_update
    from hpca_mode.transformer import HebbianFeatures

__all__ = ["HebbianConv2d", "HebbianFeatures", "HpcaError", "hpca_update"]

_HOMES = {
    "HebbianConv2d": "networks.layer",
    "HebbianFeatures": "transformer",
    "HpcaError": "errors",
    "hpca_update": "rules.hpca",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
