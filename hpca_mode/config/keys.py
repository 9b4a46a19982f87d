"""The keys that a study or `--set` may write, and the fields of the settings that they set.

There are three kinds. A condition key, such as `readout.epochs`, is the path of a field of `Settings`. A layer key,
such as `hebbian.rate`, sets one field in every layer. A numbered key, such as `layers.2.rate`, sets it in one layer.
"""

import re
from typing import NamedTuple

from pydantic.fields import FieldInfo

from hpca_mode.config.base import SettingsModel
from hpca_mode.config.settings import Settings

_SPATIAL = ("conv", "local")
_BLOCKS = ("conv", "local", "dense")
_POPULATION = ("population",)
_ALL = _BLOCKS + _POPULATION


class LayerKey(NamedTuple):
    """The field that a key sets, and the kinds of layer in which it sets it."""

    field: str
    kinds: tuple[str, ...]


LAYER_KEYS = {
    "rule": LayerKey("rule", _ALL),
    "activity": LayerKey("rule.activity", _ALL),
    "ordered": LayerKey("rule.ordered", _ALL),
    "hebbian.competition": LayerKey("rule.competition", _ALL),
    "hebbian.temperature": LayerKey("rule.temperature", _ALL),
    "hebbian.threshold_rate": LayerKey("rule.threshold_rate", _ALL),
    "hebbian.sparsity": LayerKey("rule.sparsity", _ALL),
    "hebbian.rate": LayerKey("rate", _ALL),
    "hebbian.step": LayerKey("step", _ALL),
    "hebbian.decay": LayerKey("decay", _ALL),
    "hebbian.coupling": LayerKey("coupling", _SPATIAL),
    "network.shared": LayerKey("kind", _SPATIAL),
    "network.channels": LayerKey("channels", _BLOCKS),
    "network.norm": LayerKey("norm", _BLOCKS),
    "network.start": LayerKey("start", _BLOCKS),
    "network.response": LayerKey("response", _BLOCKS),
    "network.activation": LayerKey("activation", _BLOCKS),
    "network.power": LayerKey("power", _BLOCKS),
    "network.contrast": LayerKey("contrast", _BLOCKS),
    "network.keep": LayerKey("keep", _BLOCKS),
    "network.bias": LayerKey("bias", _BLOCKS),
    "network.whiten": LayerKey("whiten", _BLOCKS),
    "network.kernel": LayerKey("kernel", _SPATIAL),
    "network.stride": LayerKey("stride", _SPATIAL),
    "network.padding": LayerKey("padding", _SPATIAL),
    "network.pool": LayerKey("pool", _SPATIAL),
    "network.lateral": LayerKey("lateral", _SPATIAL),
    "network.lateral_size": LayerKey("lateral_size", _SPATIAL),
    "network.excitation": LayerKey("excitation", _SPATIAL),
    "network.inhibition": LayerKey("inhibition", _SPATIAL),
    "network.taps": LayerKey("tap", _BLOCKS),
    "patches.whitening": LayerKey("whitening", _BLOCKS),
    "patches.epsilon": LayerKey("epsilon", _BLOCKS),
    "pairs.windows": LayerKey("pair_windows", _SPATIAL),
    "pairs.span": LayerKey("pair_span", _SPATIAL),
    "pairs.whitening": LayerKey("pair_whitening", _SPATIAL),
    "pairs.epsilon": LayerKey("pair_epsilon", _SPATIAL),
    "local.units": LayerKey("channels", _POPULATION),
    "local.field": LayerKey("kernel", _POPULATION),
    "local.pool": LayerKey("group", _POPULATION),
    "local.connectivity": LayerKey("connectivity", _POPULATION),
    "local.grid": LayerKey("grid", _POPULATION),
    "local.populations": LayerKey("populations", _POPULATION),
    "local.beta": LayerKey("beta", _POPULATION),
    "local.pool_epsilon": LayerKey("pool_epsilon", _POPULATION),
}


def list_fields(model: type[SettingsModel]) -> dict[str, FieldInfo]:
    """Return a model's fields by their dotted keys, with each nested section replaced by its own fields."""
    fields = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, SettingsModel):
            for inner_name, inner_field in type(field.default).model_fields.items():
                fields[f"{name}.{inner_name}"] = inner_field
        else:
            fields[name] = field
    return fields


CONDITION_KEYS = tuple(key for key in list_fields(Settings) if key not in ("layers", "learner", "control"))
#: Every fixed key. The options `rule.NAME` and `learner.NAME`, and the numbered keys, are valid too.
KEYS = (*CONDITION_KEYS, "layers", "learner", *LAYER_KEYS)
#: Matches a numbered key. Its groups are the layer's number, counted from 1, and the field.
NUMBERED_LAYER_KEY = re.compile(r"layers\.([0-9]{1,3})\.(.+)")


def key_for_field(field: str, kind: str) -> str:
    """Return the layer key that sets this field in layers of this kind, or the field's own name if there is none."""
    for key, target in LAYER_KEYS.items():
        if target.field == field and kind in target.kinds:
            return key
    return field
