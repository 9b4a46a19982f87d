# SHIM
from typing import Any

from hpca_mode.config.resolve import ResolvedSettings, resolve_settings
from hpca_mode.plugins.registry import Registry

Resolved = ResolvedSettings


def resolve(amendments: Any, protocol: str = "cifar10", quick: bool = False, library: Any = None) -> ResolvedSettings:
    return resolve_settings(amendments, library or Registry(), protocol, quick)
