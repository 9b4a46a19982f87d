"""The settings of format 3: their defaults, and their upgrade to format 4."""

from typing import Any

#: The defaults of a rule, of each kind of layer, and of the condition as a whole.
RULE: dict[str, Any] = {"name": "none", "options": {}, "supervised": False, "responds": False, "views": 1}
BLOCK: dict[str, Any] = {
    "rule": RULE, "rate": 0.01, "step": "scaled", "decay": "none", "kind": "conv", "kernel": 3, "stride": 1,
    "padding": "reflect", "norm": "batch", "start": "uniform", "response": "dot", "lateral": False, "lateral_size": 5,
    "excitation": 1.2, "inhibition": 1.4, "activation": "triangle", "power": 1.0, "pool": "none", "contrast": 0.0,
    "tap": 0, "whitening": "eigen", "epsilon": 1.0, "coupling": 0.0, "keep": 1.0,
}  # fmt: skip
POPULATION: dict[str, Any] = {
    "rule": RULE, "rate": 0.01, "step": "plain", "decay": "none", "kind": "population", "kernel": 5,
    "connectivity": "local", "grid": 18, "populations": "places", "beta": 1e-3, "group": 16,
}  # fmt: skip
CONDITION: dict[str, Any] = {
    "benchmark": "softhebb", "control": None, "preprocessing": "none", "zca_epsilon": 1e-3, "augmentation": "none",
    "noise_sd": 0.1, "stratified": False,
    "data": {
        "image_size": None, "train_images": None, "test_images": None, "split": "test", "validation_share": 0.1,
        "order": "given",
    },
    "network": {"mirror": False, "standardise": False},
    "hebbian": {
        "schedule": "successive", "epochs": 1, "count": None, "batch_size": 10, "drop_last": False, "images": "all",
        "augment": True, "shift": 2,
    },
    "patches": {"images": 2000, "count": 100_000, "steps": 150},
    "readout": {
        "epochs": 50, "batch_size": 64, "rate": 1e-3, "schedule": "softhebb", "hidden": 0, "dropout": 0.5,
        "input_dropout": 0.0, "smoothing": None, "start": "default", "drop_last": False, "patience": 10,
        "sgd_rate": 0.01, "labels_per_class": None,
    },
}  # fmt: skip
#: The options that format 4 added to two rules, with the values that give their earlier behaviour.
_ADDED_OPTIONS: dict[str, dict[str, Any]] = {"oja": {"competition": "none"}, "foldiak": {"warm_up": 0}}


def with_defaults(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the stored settings with every missing key filled in, in nested sections too."""
    filled = defaults | stored
    for key, default in defaults.items():
        if isinstance(default, dict):
            filled[key] = with_defaults(stored.get(key, {}), default)
    return filled


def without_defaults(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return only the stored settings that differ from the defaults, in nested sections too."""
    changed = {}
    for key, value in stored.items():
        if isinstance(defaults.get(key), dict):
            section = without_defaults(value, defaults[key])
            if section:
                changed[key] = section
        elif key not in defaults or value != defaults[key]:
            changed[key] = value
    return changed


def _layer_defaults(layer: dict[str, Any]) -> dict[str, Any]:
    return POPULATION if layer["kind"] == "population" else BLOCK


def _layer_to_format_4(stored: dict[str, Any]) -> dict[str, Any]:
    layer = with_defaults(stored, _layer_defaults(stored))
    if layer["kind"] == "population":
        layer["pool_epsilon"] = 1e-5
    rule = layer["rule"]
    options = _ADDED_OPTIONS.get(rule["name"], {}) | rule["options"]
    return layer | {"rule": rule | {"options": options}}


def to_format_4(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert settings of format 3 to format 4, giving each new setting the value that keeps the old behaviour.

    In format 3, energy pooling had a fixed ε, the second view was always a shift, and the schedule `together` had
    SoftHebb's name. Oja's rule had no competition, and Földiák's no warm-up. The classes were always shuffled. ZCA
    whitened every direction, however few the images.
    """
    settings = with_defaults(stored, CONDITION)
    settings["layers"] = [_layer_to_format_4(layer) for layer in stored["layers"]]
    settings["learner"] = None
    schedule = settings["hebbian"]["schedule"].replace("consecutive", "together")
    settings["hebbian"] = settings["hebbian"] | {"schedule": schedule, "views": ["shift"], "order": "shuffled"}
    if settings["preprocessing"] == "zca":
        settings["zca_images"] = 0
    return settings


def feature_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that this format hashed to name a job. A matched control shares its condition's job."""
    settings = {key: value for key, value in stored.items() if key != "readout"}
    if settings.get("control") == "matched":
        settings["control"] = None
    layers = [without_defaults(layer, _layer_defaults(layer)) for layer in stored["layers"]]
    return without_defaults(settings, CONDITION) | {"layers": layers}
