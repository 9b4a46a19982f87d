"""An ordered list of overrides → validated `Settings`, and the keys that had no effect."""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pydantic import ValidationError

from hpca_mode import learners
from hpca_mode.config.base import explain, faulty_key
from hpca_mode.config.changes import Changes
from hpca_mode.config.keys import CONDITION_KEYS, LAYER_KEYS, ONE_LAYER
from hpca_mode.config.layer_fields import LayerFields
from hpca_mode.config.overrides import Override, Overrides, in_order, preset
from hpca_mode.config.settings import MOST_LAYERS, Settings
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import Registry, builtin

if TYPE_CHECKING:
    from hpca_mode.learners.layer_list import LayerList


class Resolved(NamedTuple):
    settings: Settings
    #: The keys that change nothing in these settings, each with its source.
    unused: dict[str, Override]
    #: The keys whose values are the user's, under the names that `as_keys` gives them.
    written: set[str]


class _Network(NamedTuple):
    """The part of the tree that learns, with the keys that shaped it and those of them that the user wrote."""

    values: dict[str, Any]
    used: set[str]
    written: set[str]


def _after(overrides: Overrides, key: str) -> list[str]:
    keys = list(overrides)
    return keys[keys.index(key) + 1 :]


def _layer_entries(overrides: Overrides) -> list[dict[str, Any]]:
    """The layer list, cut or extended to the depth that a later list for `network.channels` asks for."""
    entries, origin = overrides["layers"].value, overrides["layers"].origin
    if not isinstance(entries, list | tuple) or not entries:
        raise HpcaError(f"{origin}: `layers` must be a list of layers, each like {{kind: conv, channels: 32}}")
    widths = overrides["network.channels"].value if "network.channels" in _after(overrides, "layers") else None
    depth = len(widths if widths and isinstance(widths, list | tuple) else entries)
    if depth > MOST_LAYERS:
        raise HpcaError(f"{origin}: {depth} layers are over the limit of {MOST_LAYERS}")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise HpcaError(f"{origin}, layer {number}: write a layer like {{kind: conv, channels: 32}}")
    return [entries[min(index, len(entries) - 1)] for index in range(depth)]


def _check_reach(overrides: Overrides, layers: list[LayerFields]) -> None:
    """Refuses a key of the user's that was written for this list of layers, and reaches none of them."""
    kinds, later = {layer.kind for layer in layers}, _after(overrides, "layers")
    for key, override in overrides.items():
        if override.ours or not (key in later or override.origin == overrides["layers"].origin):
            continue
        if key in LAYER_KEYS and not kinds & set(LAYER_KEYS[key].kinds):
            network = f"a network of {' and '.join(sorted(kinds))} layers"
            raise HpcaError(f"{override.origin}: {key} does not apply to {network}")
        if (match := ONE_LAYER.fullmatch(key)) and not 1 <= int(match[1]) <= len(layers):
            raise HpcaError(f"{override.origin}: {key} names no layer; they are numbered 1 to {len(layers)}")
    taps = overrides.get("network.taps")
    if taps and taps.value is not None and layers[-1].fields.get("tap", taps).value in (0, "0"):
        raise HpcaError(f"{taps.origin}: network.taps must read the last layer")


def _of_layers(overrides: Overrides, condition: dict[str, Any], library: Registry) -> _Network:
    entries = _layer_entries(overrides)
    fields = [LayerFields(overrides, entry, index, len(entries)) for index, entry in enumerate(entries)]
    _check_reach(overrides, fields)
    meanings = preset(condition.get("benchmark", "softhebb")).get("rule_names", {})
    rules = [meanings.get(layer.rule_name, layer.rule_name) for layer in fields]
    learner_name = learners.of_layers(rules, condition.get("hebbian", {}).get("schedule"))
    learner = cast(type["LayerList"], builtin("learners", learners.OF_LAYERS[learner_name]))
    built = [
        layer.build(rule, set(rules) - {rule}, learner, library) for layer, rule in zip(fields, rules, strict=True)
    ]
    used = {"layers"}.union(*(keys for _, keys in built))
    written = set[str]().union(*(layer.written for layer in fields))
    return _Network({"layers": [layer for layer, _ in built]}, used, written)


def _of_learner(overrides: Overrides, library: Registry) -> _Network:
    keys = [key for key in overrides if key.partition(".")[0] == "learner"]
    options = {key.removeprefix("learner."): overrides[key].value for key in keys if key != "learner"}
    try:
        return _Network({"learner": library.choose_learner(overrides["learner"].value, options)}, set(keys), set())
    except HpcaError as error:
        raise HpcaError(f"{overrides[keys[-1]].origin}: {error}") from error


def _names_a_learner(overrides: Overrides) -> bool:
    """Unless a later rule or list of layers takes its place."""
    if "learner" not in overrides or overrides["learner"].value is None:
        return False
    rivals = [overrides[key] for key in _after(overrides, "learner") if key in ("rule", "layers")]
    for rival in rivals:
        if rival.origin == overrides["learner"].origin:
            raise HpcaError(f"{rival.origin}: a learner is a whole model, so it takes no `{rival.key}`")
    return not rivals


def _unused_condition_keys(settings: Settings) -> set[str]:
    is_used = {
        "zca_epsilon": settings.preprocessing == "zca",
        "zca_images": settings.preprocessing == "zca",
        "noise_sd": settings.augmentation == "noise" or (settings.views > 1 and "noise" in settings.hebbian.views),
        "hebbian.augment": settings.augmentation != "none",
        "hebbian.images": settings.learning_images == settings.hebbian.images,
        "hebbian.views": settings.views > 1,
        "hebbian.shift": settings.views > 1 and "shift" in settings.hebbian.views,
        "data.validation_share": settings.data.split == "validation",
        "readout.patience": settings.readout.schedule == "switch",
        "readout.sgd_rate": settings.readout.schedule == "switch",
    }
    return {key for key, used in is_used.items() if not used}


def _with_papers_dropout(settings: Settings, overrides: Overrides) -> Settings:
    """The paper's FC and LC models drop only after a hidden layer."""
    ours = "readout.dropout" in overrides and overrides["readout.dropout"].ours
    if ours and settings.layers and settings.layers[-1].kind == "population" and not settings.readout.hidden:
        return settings.model_copy(update={"readout": settings.readout.model_copy(update={"dropout": 0.0})})
    return settings


def build(overrides: Overrides, library: Registry) -> Resolved:
    condition: dict[str, Any] = {}
    for key in CONDITION_KEYS:
        if key in overrides:
            section, _, name = key.rpartition(".")
            (condition.setdefault(section, {}) if section else condition)[name] = overrides[key].value
    if _names_a_learner(overrides):
        network = _of_learner(overrides, library)
    else:
        network = _of_layers(overrides, condition, library)
    latest = list(overrides.values())[-1]
    try:
        settings = _with_papers_dropout(Settings.model_validate(condition | network.values), overrides)
    except ValidationError as error:
        raise HpcaError(f"{overrides.get(faulty_key(error), latest).origin}: {explain(error, Settings)}") from error
    learner = library.network_class(settings)
    if fault := learner.fault_in(settings):
        raise HpcaError(f"{latest.origin}: {fault}")
    used = (network.used | set(CONDITION_KEYS)) - _unused_condition_keys(settings) - set(learner.unused_keys)
    if settings.layers and all(rule.name == "none" for rule in settings.rules):
        settings = settings.without_learning()
    written = network.written | {key for key, override in overrides.items() if not override.ours}
    return Resolved(settings, {key: override for key, override in overrides.items() if key not in used}, written)


def resolve(
    amendments: list[Changes], protocol: str = "cifar10", quick: bool = False, library: Registry | None = None
) -> Resolved:
    """Of a condition that is in no study."""
    return build(in_order(amendments, protocol, quick), library or Registry())
