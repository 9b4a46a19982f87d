"""Every key that a study or `--set` may write, and the place in the settings that it sets."""

import re
from typing import Any, NamedTuple

from hpca_mode.config.base import SettingsModel, flatten
from hpca_mode.config.settings import Settings

_SPATIAL, _BLOCKS, _POPULATION = ("conv", "local"), ("conv", "local", "dense"), ("population",)
_ALL = _BLOCKS + _POPULATION


class LayerKey(NamedTuple):
    """A key that sets one field in every layer of these kinds."""

    field: str
    kinds: tuple[str, ...]


def _same_names(section: str, kinds: tuple[str, ...], *names: str) -> dict[str, LayerKey]:
    return {f"{section}.{name}": LayerKey(name, kinds) for name in names}


LAYER_KEYS = {
    "rule": LayerKey("rule", _ALL),
    "activity": LayerKey("rule.activity", _ALL),
    "ordered": LayerKey("rule.ordered", _ALL),
    "hebbian.competition": LayerKey("rule.competition", _ALL),
    "hebbian.temperature": LayerKey("rule.temperature", _ALL),
    "hebbian.threshold_rate": LayerKey("rule.threshold_rate", _ALL),
    "hebbian.sparsity": LayerKey("rule.sparsity", _ALL),
    **_same_names("hebbian", _ALL, "rate", "step", "decay"),
    "hebbian.coupling": LayerKey("coupling", _SPATIAL),
    "network.shared": LayerKey("kind", _SPATIAL),
    **_same_names("network", _BLOCKS, "channels", "norm", "start", "response", "activation", "power"),
    **_same_names("network", _BLOCKS, "contrast", "keep", "bias", "whiten"),
    **_same_names("network", _SPATIAL, "kernel", "stride", "padding", "pool"),
    **_same_names("network", _SPATIAL, "lateral", "lateral_size", "excitation", "inhibition"),
    "network.taps": LayerKey("tap", _BLOCKS),
    **_same_names("patches", _BLOCKS, "whitening", "epsilon"),
    "local.units": LayerKey("channels", _POPULATION),
    "local.field": LayerKey("kernel", _POPULATION),
    "local.pool": LayerKey("group", _POPULATION),
    **_same_names("local", _POPULATION, "connectivity", "grid", "populations", "beta", "pool_epsilon"),
}
#: The keys of the condition as a whole.
CONDITION_KEYS = tuple(
    key
    for name, field in Settings.model_fields.items()
    if name not in ("layers", "learner", "control")
    for key in (flatten({name: field.default.model_dump()}) if isinstance(field.default, SettingsModel) else [name])
)
KEYS = (*CONDITION_KEYS, "layers", "learner", *LAYER_KEYS)
#: A key of one layer: its number, counted from 1, and the field.
ONE_LAYER = re.compile(r"layers\.([0-9]{1,3})\.(.+)")


def key_of(field: str, kind: str) -> str:
    """The key that sets this field in every layer of that kind, if there is one."""
    return next((key for key, place in LAYER_KEYS.items() if place.field == field and kind in place.kinds), field)


def at_layer(key: str, value: Any, layer: int, depth: int, bundled: bool) -> Any:
    """One value serves every layer; a list gives one each, and may be longer than the network.

    A list of ours, not the user's, gives way to any depth: its last value serves the further layers, and
    its last tap stays on the last layer.
    """
    if not isinstance(value, list | tuple):
        return value
    if bundled and key == "network.taps":
        if layer == depth - 1:
            return value[-1]
        return value[layer] if layer < len(value) - 1 else 0
    if not value or (1 < len(value) < depth and not bundled):
        raise ValueError(f"{key} has {len(value)} values for {depth} layers; give one, or one each")
    return value[min(layer, len(value) - 1)]
