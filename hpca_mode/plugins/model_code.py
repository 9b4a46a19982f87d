"""The user's code that a saved model needs."""

from pathlib import Path

from hpca_mode.config.settings import Settings
from hpca_mode.plugins import needed_code
from hpca_mode.plugins.registry import Registry


def describe_model_code(settings: Settings, registry: Registry) -> dict[str, dict[str, str]]:
    """Return what a model file stores about the user's code that it needs."""
    return needed_code.described(settings, registry)


def find_model_code(
    model: Path, settings: Settings, stored: dict[str, dict[str, str]], folder: Path | None, same_code: bool = False
) -> Registry:
    """Return a registry of the code that a saved model needs."""
    return needed_code.found_again(model, settings, stored, folder)
