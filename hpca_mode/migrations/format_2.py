"""The upgrade of formats 1 and 2, whose settings describe a network by one list per key, with a value per layer."""

from typing import Any

from hpca_mode.migrations import format_3

_DEFAULTS: dict[str, Any] = {
    "benchmark": "softhebb", "rule": "softhebb", "activity": "linear", "ordered": False, "preprocessing": "none",
    "zca_epsilon": 1e-3, "augmentation": "none", "noise_sd": 0.1,
    "data": {"image_size": None, "train_images": None, "test_images": None, "split": "test", "validation_share": 0.1},
    "network": {
        "channels": [96, 384, 1536], "kernel": [5, 3, 3], "power": [0.7, 1.4, 1.0], "pool": ["max4", "max4", "avg2"],
        "contrast": [0.0], "response": "dot", "start": "normal", "lateral": False, "lateral_size": [5],
        "excitation": [1.2], "inhibition": [1.4], "shared": True, "taps": None, "mirror": False, "standardise": False,
    },
    "local": {
        "connectivity": "local", "units": 20000, "field": 5, "grid": 18, "populations": "places", "beta": 1e-3,
        "pool": 16,
    },
    "hebbian": {
        "schedule": "successive", "epochs": 1, "batch_size": 10, "rate": [0.08, 0.005, 0.01], "step": "adaptive",
        "competition": "softmax", "temperature": [1.0, 0.65, 0.25], "threshold_rate": [0.5], "sparsity": [0.02],
        "images": "all", "augment": True,
    },
    "patches": {"images": 2000, "count": 100_000, "steps": 150, "whitening": "eigen", "epsilon": [1.0]},
}  # fmt: skip


def _values_for_layer(section: dict[str, Any], layer: int) -> dict[str, Any]:
    """Pick one layer's value from each list. The last value of a short list serves the further layers."""
    values = {}
    for key, value in section.items():
        values[key] = value[min(layer, len(value) - 1)] if isinstance(value, list) else value
    return values


def _convert_rule(settings: dict[str, Any], hebbian: dict[str, Any]) -> dict[str, Any]:
    """Return the rule with only the options that it reads. A user's rule, `file.py:name`, was always a function."""
    name = settings["rule"]
    activity = settings["activity"]
    options = {}
    if name == "hpca" and settings["benchmark"] == "local":
        name = "hpca-mean"
    if name == "hpca" or ":" in name:
        options["activity"] = activity
        if activity == "competitive":
            options["competition"] = hebbian["competition"]
        if activity == "sparse":
            options["sparsity"] = hebbian["sparsity"]
    if name == "hpca":
        options["ordered"] = settings["ordered"]
    if name == "softhebb" or options.get("competition") == "softmax":
        options["temperature"] = hebbian["temperature"]
    if name == "bcm":
        options["threshold_rate"] = hebbian["threshold_rate"]
    return format_3.RULE | {"name": name, "options": options}


def _learning_fields(settings: dict[str, Any], layer: int) -> dict[str, Any]:
    hebbian = _values_for_layer(settings["hebbian"], layer)
    fields = {"rule": _convert_rule(settings, hebbian), "rate": hebbian["rate"], "step": hebbian["step"]}
    if settings["rule"] == "none":
        return fields | {"rate": 0.0, "step": "scaled"}
    if hebbian["schedule"] == "patches":
        return fields | {"step": "unit", "decay": "linear"}
    return fields


def _convert_block(settings: dict[str, Any], layer: int) -> dict[str, Any]:
    network = _values_for_layer(settings["network"], layer)
    patches = _values_for_layer(settings["patches"], layer)
    block = format_3.BLOCK | _learning_fields(settings, layer)
    block |= {key: network[key] for key in ("channels", "kernel", "power", "pool", "contrast", "response", "start")}
    block |= {"kind": "conv" if network["shared"] else "local", "tap": network["taps"] or 0}
    if network["lateral"] and block["rule"]["options"].get("activity") != "linear":
        block |= {key: network[key] for key in ("lateral", "lateral_size", "excitation", "inhibition")}
    if settings["hebbian"]["schedule"] == "patches":
        block["whitening"] = patches["whitening"]
        if patches["whitening"] != "none":
            block["epsilon"] = patches["epsilon"]
    return block


def _convert_population(settings: dict[str, Any]) -> dict[str, Any]:
    local = settings["local"]
    renamed = {"channels": local["units"], "kernel": local["field"], "group": local["pool"]}
    unchanged = {key: local[key] for key in ("connectivity", "grid", "populations", "beta")}
    return format_3.POPULATION | _learning_fields(settings, 0) | renamed | unchanged


def to_format_3(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert settings of format 1 or 2 to format 3, which has a list of layers."""
    settings = format_3.with_defaults(stored, _DEFAULTS)
    upgraded = {}
    for key, default in format_3.CONDITION.items():
        value = settings.get(key, default)
        if isinstance(default, dict):
            value = {name: value.get(name, default[name]) for name in default}
        upgraded[key] = value
    if settings["benchmark"] == "local":
        hebbian = upgraded["hebbian"] | {"drop_last": True}
        return upgraded | {"layers": [_convert_population(settings)], "stratified": True, "hebbian": hebbian}
    depth = len(settings["network"]["channels"])
    return upgraded | {"layers": [_convert_block(settings, layer) for layer in range(depth)]}


def feature_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that these formats hashed to name a job."""
    return format_3.without_defaults({key: stored[key] for key in _DEFAULTS if key in stored}, _DEFAULTS)


def tensors_to_format_3(tensors: dict[str, Any], rule_names: list[str]) -> dict[str, Any]:
    """Rename a network's tensors as format 3 names them. `rule_names` holds the rule of each layer.

    A population layer used to be the whole network, so its names had no prefix. Every convolution had a threshold,
    which only BCM used.
    """
    upgraded = {}
    for name, tensor in tensors.items():
        if name.endswith(".threshold"):
            layer = int(name.split(".")[1])
            if rule_names[layer] == "bcm":
                upgraded[name.replace(".threshold", ".state.threshold")] = tensor
        elif name.startswith("layers."):
            upgraded[name] = tensor
        else:
            upgraded[f"layers.0.{name}"] = tensor
    return upgraded
