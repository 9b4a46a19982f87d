"""Settings written back as the dotted keys that a user would write, for plans, reports and messages."""

import json
from typing import Any

from hpca_mode.config.base import flatten_sections
from hpca_mode.config.keys import LAYER_KEYS, key_for_field
from hpca_mode.config.layers import LayerSettings
from hpca_mode.config.settings import Settings

#: These keys show the depth of the network, so they are lists even where all layers agree.
_ALWAYS_LISTS = ("network.channels", "layers")


def _flatten_layer(layer: LayerSettings) -> dict[str, Any]:
    fields = layer.model_dump(mode="json")
    fields["rule"] = layer.rule.name
    for option, value in layer.rule.options.items():
        fields[f"rule.{option}"] = value

    flat: dict[str, Any] = {"layers": layer.kind}
    for field, value in fields.items():
        key = key_for_field(field, layer.kind)
        if key in LAYER_KEYS or key.startswith("rule."):
            flat[key] = value
    if "network.shared" in flat:
        flat["network.shared"] = layer.kind == "conv"
    return flat


def _flatten_network(settings: Settings) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    if settings.learner:
        flat["learner"] = settings.learner.name
        for option, value in settings.learner.options.items():
            flat[f"learner.{option}"] = value

    layers = [_flatten_layer(layer) for layer in settings.layers]
    for key in dict.fromkeys(key for layer in layers for key in layer):
        values = [layer.get(key) for layer in layers]
        layers_agree = all(value == values[0] for value in values)
        flat[key] = values[0] if layers_agree and key not in _ALWAYS_LISTS else values
    return flat


def flatten_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings by their dotted keys. A layer key has one value if all layers agree, and otherwise a list."""
    condition = flatten_sections(settings.model_dump(mode="json", exclude={"layers", "learner"}))
    return {"benchmark": settings.benchmark} | _flatten_network(settings) | condition


def diff_settings(first: Settings, second: Settings) -> dict[str, tuple[Any, Any]]:
    """Return each key whose values differ, with its value in `first` and its value in `second`.

    If the two have different rules or learners, the keys that only `second` has are left out.
    """
    first_values = flatten_settings(first)
    second_values = flatten_settings(second)
    same_method = all(first_values.get(key) == second_values.get(key) for key in ("rule", "learner"))
    keys = first_values | second_values if same_method else first_values

    differences = {}
    for key in keys:
        if first_values.get(key) != second_values.get(key):
            differences[key] = (first_values.get(key), second_values.get(key))
    return differences


def format_value(value: Any) -> str:
    """Format a setting's value as it would be written after `--set KEY=`, such as `[max4, avg2]` or `true`."""
    return json.dumps(value, ensure_ascii=False).replace('"', "")
