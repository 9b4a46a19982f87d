"""The settings of format 3."""

from typing import Any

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
_ADDED_OPTIONS: dict[str, dict[str, Any]] = {"oja": {"competition": "none"}, "foldiak": {"warm_up": 0}}


def filled(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    sections = {key: filled(stored.get(key, {}), inner) for key, inner in defaults.items() if isinstance(inner, dict)}
    return defaults | stored | sections


def without_defaults(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    changed = {}
    for key, value in stored.items():
        if isinstance(defaults.get(key), dict):
            if section := without_defaults(value, defaults[key]):
                changed[key] = section
        elif key not in defaults or value != defaults[key]:
            changed[key] = value
    return changed


def _defaults_of(layer: dict[str, Any]) -> dict[str, Any]:
    return POPULATION if layer["kind"] == "population" else BLOCK


def to_format_4(stored: dict[str, Any]) -> dict[str, Any]:
    """Energy pooling had a fixed ε, the second view was always a shift, and `together` had SoftHebb's name.

    Oja's rule had no competition, and Földiák's no warm-up. The classes were always shuffled. ZCA whitened
    every direction, however few the images.
    """
    settings, layers = filled(stored, CONDITION), []
    for layer in stored["layers"]:
        added: dict[str, Any] = {"pool_epsilon": 1e-5} if layer["kind"] == "population" else {}
        layer = filled(layer, _defaults_of(layer)) | added
        options = _ADDED_OPTIONS.get(layer["rule"]["name"], {}) | layer["rule"]["options"]
        layers.append(layer | {"rule": layer["rule"] | {"options": options}})
    schedule = settings["hebbian"]["schedule"].replace("consecutive", "together")
    hebbian = settings["hebbian"] | {"schedule": schedule, "views": ["shift"], "order": "shuffled"}
    zca = {"zca_images": 0} if settings["preprocessing"] == "zca" else {}
    return settings | {"layers": layers, "learner": None, "hebbian": hebbian} | zca


def of_features(stored: dict[str, Any]) -> dict[str, Any]:
    """What this format named a job's checkpoints by. A matched control is filed under its condition."""
    settings = {key: value for key, value in stored.items() if key != "readout"}
    if settings.get("control") == "matched":
        settings["control"] = None
    layers = [without_defaults(layer, _defaults_of(layer)) for layer in stored["layers"]]
    return without_defaults(settings, CONDITION) | {"layers": layers}
